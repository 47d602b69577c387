package workload

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
)

var manySchedules = harness.Workload{
	ID: "C1", Title: "10,000 schedules due in the same second",
	Note: "Three nodes, each with its own connections, scheduler and 64 worker slots, share one process. " +
		"The time is from the tick to the start of the last handler.",
	Contestants: []harness.Contestant{{Name: harness.Subject, Run: fireSchedules}},
	Metrics: []harness.Metric{
		{Name: "last start", Unit: " ms", LowerIsBetter: true, Bound: 1000},
		{Name: "slowest script", Unit: " ms", LowerIsBetter: true, Bound: 10},
	},
	Limit: 30 * time.Second,
}

var tenantReport = jobs.Definition[int, jobs.None]{Name: "report"}

// starts are the times at which each schedule's jobs began.
type starts struct {
	mu    sync.Mutex
	times [][]time.Time
	left  int
	done  chan struct{}
}

func (s *starts) handle(_ context.Context, job *jobs.Job[int]) (jobs.None, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.times[job.Args] = append(s.times[job.Args], time.Now()); len(s.times[job.Args]) == 1 {
		if s.left--; s.left == 0 {
			close(s.done)
		}
	}
	return nil, nil
}

// last returns the latest start, or an error unless each schedule started once and not before the tick.
func (s *starts) last(tick time.Time) (time.Time, error) {
	for i, times := range s.times {
		if len(times) != 1 || times[0].Before(tick) {
			return time.Time{}, fmt.Errorf("schedule %d, due at %v, started at %v", i, tick, times)
		}
	}
	return slices.MaxFunc(slices.Concat(s.times...), time.Time.Compare), nil
}

func fireSchedules(ctx context.Context, c *harness.Cell) (harness.Sample, error) {
	count := c.Count(10_000)
	started := &starts{times: make([][]time.Time, count), left: count, done: make(chan struct{})}
	var nodes errgroup.Group
	running, stop := context.WithCancel(ctx)
	defer stop()
	var client *jobs.Client
	for range 3 {
		locker, err := contestant.Node{RedisAddr: c.RedisAddr}.Locker()
		if err != nil {
			return nil, err
		}
		client = jobs.NewClient(locker)
		worker, scheduler := jobs.NewWorker(client, jobs.WorkerConfig{}), cron.NewScheduler(client, cron.Config{})
		if err := jobs.Handle(worker, tenantReport, started.handle); err != nil {
			return nil, err
		}
		nodes.Go(func() error { return worker.Run(running) })
		nodes.Go(func() error { return scheduler.Run(running) })
	}

	tick := time.Now().Add(2*time.Second + c.Time(2*time.Second)).Truncate(time.Second)
	schedules := make([]cron.Schedule, count)
	for i := range schedules {
		schedules[i] = cron.Schedule{Name: fmt.Sprint("tenant:", i), Expr: tick.UTC().Format("5 4 15 * * *"), Job: cron.Job(tenantReport, i)}
	}
	if err := logSlowCommands(ctx, c); err != nil {
		return nil, err
	}
	if err := cron.NewClient(client).Set(ctx, schedules...); err != nil {
		return nil, err
	}
	if late := time.Since(tick); late > 0 {
		return nil, fmt.Errorf("the schedules were set %v after their tick", late)
	}
	time.Sleep(time.Until(tick) - warmUp)
	if _, err := c.Measure(ctx, func() error {
		_, err := receive(ctx, started.done)
		return err
	}); err != nil {
		return nil, err
	}
	time.Sleep(c.Time(time.Second)) // for any second job to show
	stop()
	if err := nodes.Wait(); err != nil {
		return nil, err
	}
	last, err := started.last(tick)
	if err != nil {
		return nil, err
	}
	slowest, err := slowestCommand(ctx, c)
	return harness.Sample{"last start": milliseconds(last.Sub(tick)), "slowest script": milliseconds(slowest)}, err
}
