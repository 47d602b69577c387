package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

var locks = []contestant.Lock{contestant.LockstepLock, contestant.Redsync, contestant.Redislock, contestant.Rueidislock}

var loneLock = harness.Workload{
	ID: "L1", Title: "Lock and unlock, one goroutine",
	Contestants: lockers(ownKeys(1), locks...),
	Metrics:     []harness.Metric{{Name: rate, Unit: "/s", Target: 0.8}},
}

var parallelLocks = harness.Workload{
	ID: "L2", Title: "Lock and unlock, 256 goroutines, a key each",
	Note:        "go-redis calls auto-pipelining experimental, so it has a row of its own.",
	Contestants: lockers(ownKeys(256), append(slices.Clone(locks), contestant.RedislockPipelined)...),
	Metrics: []harness.Metric{
		{Name: rate, Unit: "/s", Target: 2},
		{Name: rate, Unit: "/s", Target: 1, Against: contestant.RedislockPipelined.Name},
	},
}

var hotLock = harness.Workload{
	ID: "L3", Title: "One key, 64 goroutines on 4 clients",
	Note:        "Each hold does 100 µs of work. Jain's index is 1 if all goroutines get equally many turns.",
	Contestants: lockers(oneKey, contestant.LockstepLock, contestant.Redsync, contestant.Redislock, contestant.RueidislockContended),
	Metrics: []harness.Metric{
		{Name: rate, Unit: "/s", Target: 1},
		{Name: "p99 wait", Unit: " ms", LowerIsBetter: true, Target: 5},
		{Name: "longest wait", Unit: " ms", LowerIsBetter: true},
		{Name: "Jain's index", Bound: 0.99},
	},
}

var errOverlap = errors.New("two holders had one key at once")

func keyName(i int) string { return "key:" + strconv.Itoa(i) }

func ownKeys(goroutines int) func(context.Context, *harness.Cell, contestant.Lock) (harness.Sample, error) {
	return func(ctx context.Context, c *harness.Cell, lock contestant.Lock) (harness.Sample, error) {
		acquire, err := lock.Open(c)
		if err != nil {
			return nil, err
		}
		// With one context for all, contestants that derive from it would queue on its mutex.
		keys, contexts := make([]string, goroutines), make([]context.Context, goroutines)
		for i := range keys {
			own, cancel := context.WithCancel(ctx)
			defer cancel()
			keys[i], contexts[i] = keyName(i), own
		}
		perSecond, err := throughput(ctx, c, goroutines, func(i int) error {
			release, err := acquire(contexts[i], keys[i])
			if err != nil {
				return err
			}
			return release()
		})
		if err != nil {
			return nil, err
		}
		other, err := lock.Open(c)
		if err != nil {
			return nil, err
		}
		return harness.Sample{rate: perSecond}, checkExclusion(ctx, other, acquire, keys)
	}
}

// checkExclusion fails unless a second node can take all the keys, and the first then cannot.
func checkExclusion(ctx context.Context, second, first contestant.Locker, keys []string) error {
	free, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := forEach(len(keys), func(i int) error {
		_, err := second(free, keys[i])
		return err
	}); err != nil {
		return fmt.Errorf("a released key is not free: %w", err)
	}
	busy, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	if _, err := first(busy, keys[0]); err == nil {
		return errOverlap
	}
	return nil
}

func oneKey(ctx context.Context, c *harness.Cell, lock contestant.Lock) (_ harness.Sample, err error) {
	const goroutines, work = 64, 100 * time.Microsecond
	var nodes [4]contestant.Locker
	for i := range nodes {
		if nodes[i], err = lock.Open(c); err != nil {
			return nil, err
		}
	}
	var (
		held  atomic.Bool
		waits [goroutines][]time.Duration
	)
	turn := func(i int) error {
		asked := time.Now()
		release, err := nodes[i%len(nodes)](ctx, "hot")
		if err != nil {
			return err
		}
		granted := time.Now()
		waits[i] = append(waits[i], granted.Sub(asked))
		alone := !held.Swap(true)
		for time.Since(granted) < work { // a sleep this short would last a millisecond
		}
		held.Store(false)
		if err := release(); err != nil || alone {
			return err
		}
		return errOverlap
	}
	if _, err := repeat(goroutines, c.Time(warmUp), turn); err != nil {
		return nil, err
	}
	clear(waits[:])
	used, err := c.Measure(ctx, func() error {
		_, err := repeat(goroutines, c.Time(time.Second), turn)
		return err
	})
	if err != nil {
		return nil, err
	}
	all := slices.Concat(waits[:]...)
	var squares float64
	for _, own := range waits {
		squares += float64(len(own)) * float64(len(own))
	}
	turns := float64(len(all))
	return harness.Sample{
		rate:           turns / used.Wall.Seconds(),
		"p99 wait":     milliseconds(harness.Quantile(all, 0.99)),
		"longest wait": milliseconds(slices.Max(all)),
		"Jain's index": turns * turns / (goroutines * squares),
	}, nil
}
