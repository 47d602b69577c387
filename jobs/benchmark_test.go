package jobs_test

import (
	"context"
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

var backlog = flag.Int("backlog", 1_000_000, "the number of jobs that BenchmarkInspection stores")

// BenchmarkInspection times what an operator asks, with a fifth of the backlog in each of five states.
func BenchmarkInspection(b *testing.B) {
	r, ctx, each := rigOn(b, testenv.NewRedis(b).Client(b), locking.Config{}), b.Context(), *backlog/5
	r.hold("hot")
	r.work(jobs.WorkerConfig{KeepCount: *backlog}, func(_ context.Context, j *job) (int, error) {
		if j.Kind == "bad" {
			return 0, jobs.Permanent(fmt.Errorf("order %d is unknown", j.Args.N))
		}
		return 0, nil
	}, plain("good"), plain("bad"), locked("blocked"))
	r.addMany(plain("good"), each, nil, jobs.At(time.Now().Add(time.Hour)))
	r.addMany(plain("good"), each, nil, jobs.InQueue("idle"))
	var last jobs.ID
	for state, d := range map[jobs.State]definition{jobs.Succeeded: plain("good"), jobs.Dead: plain("bad"), jobs.Parked: locked("blocked")} {
		if ids := r.addMany(d, each, always("hot")); state == jobs.Parked {
			last = ids[each-1]
		}
		r.count(state, each)
	}
	run := func(name string, ask func() error) {
		b.Run(name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				began := time.Now()
				testenv.Check(b, ask())
				slowest = max(slowest, time.Since(began))
			}
			b.ReportMetric(slowest.Seconds()*1000, "max-ms")
		})
	}
	pages := func(filter jobs.Filter) func() error {
		var page jobs.Page
		return func() (err error) {
			page, err = r.List(ctx, filter, page.Next, 50)
			return err
		}
	}
	for _, state := range []jobs.State{jobs.Parked, jobs.Queued, jobs.Delayed, jobs.Dead, jobs.Succeeded} {
		run("List/"+string(state), pages(jobs.Filter{State: state}))
	}
	run("Search", pages(jobs.Filter{Text: "nowhere"}))
	run("Queues", func() error { _, err := r.Queues(ctx); return err })
	run("Why", func() error { _, err := r.Why(ctx, last); return err })
	run("DeadGroups", func() error { _, err := r.DeadGroups(ctx, jobs.Filter{}); return err })
	b.Run("Delete10000", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			r.addMany(plain("good"), 10_000, nil, jobs.InQueue("doomed"))
			b.StartTimer()
			if tally, err := r.DeleteAll(ctx, jobs.Filter{Queue: "doomed"}, jobs.Bulk{}); tally.Changed != 10_000 {
				b.Fatal(tally, err)
			}
		}
	})
}
