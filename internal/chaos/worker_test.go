package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
	"github.com/lockstep-scheduler/lockstep/txsync/pgxsync"
)

const (
	partitions = 4
	lease      = 2 * time.Second
	retention  = 2 * time.Second
)

// A plan tells a worker process what to do.
type plan struct {
	Name     string
	Seed     uint64
	Load     int
	Dir      string
	Sample   time.Duration // how often to read the gauges, if at all
	Topology string
	Seeds    []string // the addresses that a client of the topology starts from
	Database string
	Routes   map[string]string // from a server's address to that of this worker's proxy
}

// dial reaches a server through its proxy, also one that Redis itself has named.
func (p plan) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	route, ok := p.Routes[addr]
	if !ok {
		return nil, fmt.Errorf("%s is not a server of this trial", addr)
	}
	return new(net.Dialer).DialContext(ctx, network, route)
}

func (p plan) redis() redis.UniversalClient {
	options := &redis.UniversalOptions{Addrs: p.Seeds, ContextTimeoutEnabled: true, IsClusterMode: p.Topology == "cluster"}
	if p.Routes != nil {
		options.Dialer = p.dial
	}
	if p.Topology == "sentinel" {
		options.MasterName = testenv.SentinelName
	}
	return redis.NewUniversalClient(options)
}

// A node is a worker process: it makes load, and runs the jobs of all.
type node struct {
	plan
	journal
	locker *locking.Locker
	client *jobs.Client
	db     *txsync.DB[pgx.Tx]
}

var startNode = testenv.Child("node", func(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	fmt.Println("started")
	n := &node{}
	if err := json.Unmarshal([]byte(args[0]), &n.plan); err != nil {
		return err
	}
	if err := n.connect(ctx); err != nil {
		return err
	}
	defer n.locker.Close()
	return n.run(ctx)
})

func (n *node) connect(ctx context.Context) (err error) {
	if n.journal, err = newJournal(n.Dir); err != nil {
		return err
	}
	log, err := zap.NewProduction(zap.IncreaseLevel(zap.ErrorLevel), zap.AddStacktrace(zap.FatalLevel))
	if err != nil {
		return err
	}
	n.locker, err = locking.New(n.redis(), locking.Config{Node: n.Name, Watchdog: lease, Partitions: partitions, Logger: log})
	if err != nil {
		return err
	}
	n.client = jobs.NewClient(n.locker)
	config, err := pgxpool.ParseConfig(n.Database)
	if err != nil {
		return err
	}
	config.MaxConns, config.ConnConfig.DialFunc = 8, n.dial
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	n.db, err = pgxsync.New(n.client, pool, txsync.Config{PruneAfter: 5 * retention})
	return err
}

func (n *node) run(ctx context.Context) error {
	// The crash limit is out of reach, so that no job has an excuse for not running.
	worker := jobs.NewWorker(n.client, jobs.WorkerConfig{Drain: lease / 10, KeepFor: retention, CrashLimit: 100})
	scheduler := cron.NewScheduler(n.client, cron.Config{})
	if err := errors.Join(n.handleJobs(worker), n.handleShop(worker), scheduler.Declare(schedules()...)); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return worker.Run(ctx) })
	group.Go(func() error { return scheduler.Run(ctx) })
	group.Go(func() error { return n.db.Maintain(ctx) })
	group.Go(func() error { n.makeLoad(ctx); return nil })
	for n.Sample > 0 && store.Sleep(ctx, n.Sample) {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		n.record(event{Kind: sampled, Name: n.Name + " heap bytes", Value: int64(memory.HeapAlloc)})
		n.record(event{Kind: sampled, Name: n.Name + " goroutines", Value: int64(runtime.NumGoroutine())})
	}
	return group.Wait()
}

// succeeded reports whether err is nil, and records it if no fault explains it.
func (n *node) succeeded(ctx context.Context, err error) bool {
	explained := errors.Is(err, locking.ErrBusy) || errors.Is(err, locking.ErrUnavailable) || errors.Is(err, locking.ErrLost)
	if err != nil && ctx.Err() == nil && !explained {
		n.record(event{Kind: surprise, Name: err.Error()})
	}
	return err == nil
}

// enoughFile is made in a trial's folder when the load is to end.
const enoughFile = "/enough"

func (n *node) hadEnough() bool {
	_, err := os.Stat(n.Dir + enoughFile)
	return err == nil
}
