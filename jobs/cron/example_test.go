package cron_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

var Invoice = jobs.Definition[string, jobs.None]{Name: "invoice"}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// connect stands for a client of the application's Redis.
func connect() (client *jobs.Client, disconnect func()) {
	engine, err := embedded.InMemory()
	must(err)
	locker, err := locking.New(engine.Client(), locking.Config{})
	must(err)
	return jobs.NewClient(locker), func() {
		locker.Close()
		must(engine.Close())
	}
}

func ExampleScheduler() {
	client, disconnect := connect()
	defer disconnect()
	ctx, stop := context.WithCancel(context.Background())
	worker := jobs.NewWorker(client, jobs.WorkerConfig{})
	must(jobs.Handle(worker, Invoice, func(_ context.Context, job *jobs.Job[string]) (jobs.None, error) {
		if ctx.Err() == nil {
			fmt.Println(job.Args, "on a whole second:", job.Tick.Nanosecond() == 0)
		}
		stop()
		return nil, nil
	}))

	scheduler := cron.NewScheduler(client, cron.Config{})
	err := scheduler.Declare(cron.Schedule{Expr: "@every 1s", Job: cron.Job(Invoice, "acme")})
	if err != nil {
		log.Fatal(err)
	}
	var node errgroup.Group
	node.Go(func() error { return scheduler.Run(ctx) })
	node.Go(func() error { return worker.Run(ctx) })

	must(node.Wait())
	// Output: acme on a whole second: true
}

func ExampleClient() {
	client, disconnect := connect()
	defer disconnect()
	ctx := context.Background()

	schedules := cron.NewClient(client)
	err := schedules.Set(ctx, cron.Schedule{
		Name:   "invoice:acme",
		Expr:   "0 6 L * *",
		Zone:   "Europe/Berlin",
		Job:    cron.Job(Invoice, "acme", jobs.StartWithin(time.Hour)),
		Missed: cron.MissedAll,
	})
	must(err)

	from, to := time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2025, 4, 1, 0, 0, 0, 0, time.UTC)
	n, err := schedules.Backfill(ctx, "invoice:acme", from, to)
	must(err)
	page, err := schedules.List(ctx, cron.Query{Prefix: "invoice:"})
	must(err)
	fmt.Println(n, "ticks;", page.Schedules[0].Waiting, "wait behind", page.Schedules[0].Last.Time)
	// Output: 3 ticks; 2 wait behind 2025-01-31 05:00:00 +0000 UTC
}

func ExampleNext() {
	from := time.Date(2026, 3, 7, 0, 0, 0, 0, time.UTC)
	ticks, err := cron.Next("30 2 * * *", "America/New_York", from, 3)
	must(err)
	for _, tick := range ticks {
		fmt.Println(tick.Format(time.RFC3339))
	}
	// Output:
	// 2026-03-07T02:30:00-05:00
	// 2026-03-08T03:00:00-04:00
	// 2026-03-09T02:30:00-04:00
}
