package workload

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

var plainJobs = harness.Workload{
	ID: "J2", Title: "Drain 20,000 empty jobs, 256 slots",
	Contestants: systems(emptyJobs(20_000, 0), contestant.Lockstep, contestant.Asynq, contestant.River),
	Metrics:     []harness.Metric{{Name: rate, Unit: "/s", Target: 3}},
}

var lockedJobs = harness.Workload{
	ID: "J3", Title: "Drain 20,000 jobs that lock 10,000 keys",
	Contestants: systems(emptyJobs(20_000, 10_000), contestant.LockstepLocked, contestant.AsynqLocked, contestant.RiverLocked),
	Metrics:     []harness.Metric{{Name: rate, Unit: "/s", Target: 4}},
}

func delayedLockedJobs() harness.Workload {
	w := delayed(lockedJobs)
	w.Note += " asynq fetches one job a round trip, so it gets only 500."
	w.Contestants = slices.Concat(
		systems(emptyJobs(20_000, 10_000), contestant.LockstepLocked, contestant.RiverLocked),
		systems(emptyJobs(500, 10_000), contestant.AsynqLocked),
	)
	return w
}

var hotKey = harness.Workload{
	ID: "J4", Title: "2,000 jobs queued behind 1,000 on a hot key",
	Note: "Each job takes 2 ms; there are 64 slots. A peer's handler waits for its key. " +
		"Snoozing frees the slot but gives up the jobs' order, so it has rows of its own, from one round.",
	Contestants: systems(behindHotKey, contestant.LockstepLocked, contestant.AsynqLocked, contestant.RiverLocked, contestant.RiverSnoozing),
	Limit:       30 * time.Second,
	Metrics: []harness.Metric{
		{Name: "p99 finish of the 2,000", Unit: " ms", LowerIsBetter: true, Target: 20},
		{Name: "all done", Unit: " ms", LowerIsBetter: true, Target: 1},
		{Name: "p99 finish of the 2,000", Unit: " ms", LowerIsBetter: true, Against: contestant.RiverSnoozing.Name},
		{Name: "all done", Unit: " ms", LowerIsBetter: true, Against: contestant.RiverSnoozing.Name},
	},
}

// emptyJobs times from the first job's end to the last one's, which leaves out a worker's start and stop.
func emptyJobs(count, keys int) func(context.Context, *harness.Cell, contestant.System) (harness.Sample, error) {
	return func(ctx context.Context, c *harness.Cell, system contestant.System) (harness.Sample, error) {
		jobs := make([]contestant.Job, 1+c.Count(count))
		for i := range jobs {
			jobs[i].N = i
			if keys > 0 {
				jobs[i].Key = keyName(i % keys)
			}
		}
		finished, err := drain(ctx, c, system, jobs, 256, 0)
		if err != nil {
			return nil, err
		}
		return harness.Sample{rate: finishRate(finished)}, nil
	}
}

func finishRate(finished []time.Duration) float64 {
	return float64(len(finished)-1) / (slices.Max(finished) - slices.Min(finished)).Seconds()
}

func behindHotKey(ctx context.Context, c *harness.Cell, system contestant.System) (harness.Sample, error) {
	hot := c.Count(1000)
	jobs := make([]contestant.Job, 3*hot)
	for i := range jobs {
		jobs[i] = contestant.Job{N: i, Key: keyName(i)}
		if i < hot {
			jobs[i].Key = "hot"
		}
	}
	finished, err := drain(ctx, c, system, jobs, 64, 2*time.Millisecond)
	if err != nil {
		return nil, err
	}
	return harness.Sample{
		"p99 finish of the 2,000": milliseconds(harness.Quantile(finished[hot:], 0.99)),
		"all done":                milliseconds(slices.Max(finished)),
	}, nil
}

// drain loads the jobs, starts a worker, and returns how long after that each job finished.
func drain(ctx context.Context, c *harness.Cell, system contestant.System, jobs []contestant.Job, slots int, work time.Duration) ([]time.Duration, error) {
	queue, err := system.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := queue.Load(ctx, jobs); err != nil {
		return nil, err
	}
	ledger := newLedger(jobs)
	if _, err := c.Measure(ctx, func() error {
		ledger.start = time.Now()
		return whileWorking(ctx, queue, slots, func(job contestant.Job) { ledger.run(job, work) }, ledger.await)
	}); err != nil {
		return nil, err
	}
	c.Logf("%d jobs", len(jobs))
	if err := checkUnfinished(ctx, queue, 0); err != nil {
		return nil, err
	}
	return ledger.close()
}

// whileWorking runs a worker for as long as body takes.
func whileWorking(ctx context.Context, queue contestant.Queue, slots int, handle func(contestant.Job), body func(context.Context) error) error {
	return alongside(ctx, func(ctx context.Context) error { return queue.Work(ctx, slots, handle) }, body)
}

// alongside runs work, whose context ends when body has returned.
func alongside(ctx context.Context, work, body func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	working, stop := context.WithCancel(ctx)
	group.Go(func() error { return work(working) })
	group.Go(func() error {
		defer stop()
		return body(ctx)
	})
	return group.Wait()
}

func checkUnfinished(ctx context.Context, queue contestant.Queue, want int) error {
	got, err := queue.Unfinished(ctx)
	if err == nil && got != want {
		return fmt.Errorf("the store has %d unfinished jobs, not %d", got, want)
	}
	return err
}
