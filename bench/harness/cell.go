package harness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// A Cell is what a contestant works with. Its process ends with it, so a
// contestant need not close its clients.
type Cell struct {
	// RedisAddr is an empty Redis, behind the workload's delay.
	RedisAddr string
	// PostgresURL is an empty database, behind the workload's delay, if the contestant asked for one.
	PostgresURL string
	// Admin reaches the same Redis with no delay, for checks and statistics.
	Admin *redis.Client

	order    order
	deferred []func()
}

// An order tells a new process which cell to run.
type order struct {
	Workload, Contestant string
	PostgresURL          string
	Limit                time.Duration
	Options              Options
}

// An outcome is a cell's answer.
type outcome struct {
	Sample Sample
	Error  string
}

var (
	served      []Workload
	cellCommand = Role("cell", func(ctx context.Context, o order) error {
		sample, err := serveCell(ctx, o)
		if err != nil {
			return json.NewEncoder(os.Stdout).Encode(outcome{Error: err.Error()})
		}
		return json.NewEncoder(os.Stdout).Encode(outcome{Sample: sample})
	})
)

func serveCell(ctx context.Context, o order) (Sample, error) {
	runtime.MemProfileRate = 0 // Measure turns it on
	w := served[slices.IndexFunc(served, func(w Workload) bool { return w.ID == o.Workload })]
	contestant := w.Contestants[slices.IndexFunc(w.Contestants, func(c Contestant) bool { return c.Name == o.Contestant })]

	c := &Cell{order: o}
	defer func() {
		for _, stop := range slices.Backward(c.deferred) {
			stop()
		}
	}()
	if err := c.connect(w.Delay); err != nil {
		return nil, err
	}
	// Not a deadline, from which some peers would derive their leases.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(o.Limit, func() { cancel(fmt.Errorf("stalled: not done after %v", o.Limit)) }).Stop()
	sample, err := contestant.Run(ctx, c)
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return sample, err
}

func (c *Cell) connect(delay time.Duration) error {
	server, err := testenv.StartRedis()
	if err != nil {
		return err
	}
	c.Defer(server.Stop)
	c.Admin = redis.NewClient(RedisOptions(server.Addr))
	if c.RedisAddr, err = c.delayed(server.Addr, delay); err != nil || c.order.PostgresURL == "" {
		return err
	}
	database, err := url.Parse(c.order.PostgresURL)
	if err != nil {
		return err
	}
	database.Host, err = c.delayed(database.Host, delay)
	c.PostgresURL = database.String()
	return err
}

// Defer has stop called when the cell ends. It suits further servers that a workload starts.
func (c *Cell) Defer(stop func()) { c.deferred = append(c.deferred, stop) }

// Count applies the run's scale to a number of jobs or holds.
func (c *Cell) Count(n int) int { return max(1, int(float64(n)*c.order.Options.Scale)) }

// Time applies the run's scale to a duration.
func (c *Cell) Time(d time.Duration) time.Duration {
	return time.Duration(float64(d) * c.order.Options.Scale)
}

// Logf prints a detail if the run shows statistics.
func (c *Cell) Logf(format string, args ...any) {
	if c.order.Options.Stats {
		fmt.Fprintf(os.Stderr, "    "+format+"\n", args...)
	}
}

// RedisOptions returns go-redis's defaults, less a handshake that only managed servers answer.
func RedisOptions(addr string) *redis.Options {
	return &redis.Options{Addr: addr, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}}
}
