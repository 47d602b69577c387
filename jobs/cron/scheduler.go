package cron

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// Config configures a [Scheduler]. Its zero value is ready for use.
type Config struct {
	// Observe, if set, is told what came of the ticks that this node fires. It
	// must be quick, and safe for concurrent use.
	Observe func(schedule string, tick Tick)
}

// A Scheduler fires the ticks of all the schedules in a namespace, together with
// those on other nodes. There is no leader.
type Scheduler struct {
	client   *jobs.Client
	config   Config
	declared atomic.Pointer[declarations]
	running  atomic.Bool
}

// Declarations are a node's schedules. They are replaced, never changed.
type declarations struct {
	schedules map[string]*Schedule
	replaced  chan struct{}
}

// NewScheduler returns a scheduler that declares nothing.
func NewScheduler(client *jobs.Client, config Config) *Scheduler {
	s := &Scheduler{client: client, config: config}
	s.declared.Store(&declarations{replaced: make(chan struct{})})
	return s
}

// Declare replaces this node's schedules, or none of them if any is bad. It may
// be called at any time, and leaves it to [Scheduler.Run] to tell Redis.
//
// A schedule keeps its next tick unless its expression or zone changes. Where
// live nodes disagree, the latest declaration counts. A schedule that no live
// node declares stops ticking.
func (s *Scheduler) Declare(schedules ...Schedule) error {
	all, err := completeAll(schedules)
	if err != nil {
		return err
	}
	close(s.declared.Swap(&declarations{all, make(chan struct{})}).replaced)
	return nil
}

func completeAll(schedules []Schedule) (map[string]*Schedule, error) {
	all := make(map[string]*Schedule, len(schedules))
	for _, schedule := range schedules {
		schedule, err := schedule.complete()
		if err != nil {
			return nil, err
		}
		if all[schedule.Name] != nil {
			return nil, fmt.Errorf("two schedules are named %q: give each a Name of its own", schedule.Name)
		}
		all[schedule.Name] = &schedule
	}
	return all, nil
}

// Run fires ticks until ctx ends, and then returns nil. While Redis is away it
// waits. It fails at once if Redis is unfit, or when the locker is closed.
func (s *Scheduler) Run(ctx context.Context) error {
	if !s.running.CompareAndSwap(false, true) {
		return errors.New("the scheduler is already running")
	}
	defer s.running.Store(false)
	locker := s.client.Locker()
	partitions, err := locker.Store().OpenPatiently(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	node, errs := locker.Store().NewID(), make([]error, len(partitions))
	var tickers sync.WaitGroup
	for i, p := range partitions {
		t := &ticker{Scheduler: s, partition: p, node: node, lease: max(locker.Config().Watchdog, minLease)}
		tickers.Go(func() { errs[i] = t.run(ctx) })
	}
	tickers.Wait()
	if errors.Is(errors.Join(errs...), store.ErrClosed) {
		return store.ErrClosed
	}
	return nil
}
