package cron_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func tenants(count int, expr string) []cron.Schedule {
	schedules := make([]cron.Schedule, count)
	for i := range schedules {
		schedules[i] = cron.Schedule{Name: fmt.Sprint("tenant:", i), Expr: expr, Zone: "Europe/Berlin", Job: cron.Job(report, "")}
	}
	return schedules
}

func BenchmarkAmongSchedules(b *testing.B) {
	for _, count := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			n, ctx := newNode(b, testenv.NewRedis(b).Client(b), locking.Config{}, nil), b.Context()
			schedules := tenants(count, "30 2 * * *")
			testenv.Check(b, n.Set(ctx, schedules...))
			list := func(limit int) error {
				_, err := n.List(ctx, cron.Query{After: "tenant:1", Limit: limit})
				return err
			}
			for _, op := range []struct {
				name string
				do   func() error
			}{
				{"List100", func() error { return list(100) }},
				{"List1000", func() error { return list(1000) }},
				{"Set1", func() error { return n.Set(ctx, schedules[0]) }},
				{"Set1000", func() error { return n.Set(ctx, schedules[:1000]...) }},
				{"Trigger", func() error { _, err := n.Trigger(ctx, "tenant:1"); return err }},
			} {
				b.Run(op.name, func(b *testing.B) {
					for b.Loop() {
						testenv.Check(b, op.do())
					}
				})
			}
		})
	}
}

// BenchmarkBackfill times ticks that run one after another.
func BenchmarkBackfill(b *testing.B) {
	n, ran := newNode(b, testenv.SharedRedis(b).Client(b), locking.Config{}, nil), make(chan struct{}, 1000)
	n.work(b, new(runs), func(context.Context, *jobs.Job[string]) error {
		ran <- struct{}{}
		return nil
	})
	testenv.Check(b, n.Set(b.Context(), every("@hourly")))
	ticks := 0
	for b.Loop() {
		count, err := n.Backfill(b.Context(), "report", time.Now().Add(-500*time.Hour), time.Now())
		testenv.Check(b, err)
		for range count {
			<-ran
		}
		ticks += count
	}
	b.ReportMetric(float64(ticks)/b.Elapsed().Seconds(), "ticks/s")
}
