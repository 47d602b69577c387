package contestant

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
)

// volatile never waits for the disk, as the benchmark's Redis does not.
var volatile = &sqlenv.Config{Args: []string{"--synchronous_commit=off", "--shared_buffers=512MB"}}

// River, on PostgreSQL.
var (
	River       = System{harness.Contestant{Name: "River", Postgres: volatile}, openRiver(unguarded, 0)}
	RiverLocked = System{harness.Contestant{Name: "River + rueidislock", Postgres: volatile}, openRiver(waiting, 0)}

	// RiverSnoozing frees the slot of a job whose key is busy. It is aside because that gives up the jobs' order.
	RiverSnoozing = System{harness.Contestant{Name: "River, snoozing when busy", Postgres: volatile, Aside: true, Once: true}, openRiver(snoozing, time.Millisecond)}
)

// Kind names the job for the peers.
func (Job) Kind() string { return "bench" }

type riverQueue struct {
	pool     *pgxpool.Pool
	producer *river.Client[pgx.Tx]
	guard    guard
	poll     time.Duration
}

// openRiver takes how often to look for jobs that no notification announces, or 0 for River's default.
func openRiver(newGuard func(*harness.Cell) (guard, error), poll time.Duration) func(context.Context, *harness.Cell) (Queue, error) {
	return func(ctx context.Context, c *harness.Cell) (Queue, error) {
		q, err := newRiverQueue(ctx, c, poll)
		if err == nil {
			q.guard, err = newGuard(c)
		}
		return q, err
	}
}

func newRiverQueue(ctx context.Context, c *harness.Cell, poll time.Duration) (q riverQueue, err error) {
	q.poll = poll
	if q.pool, err = openPool(ctx, c); err != nil {
		return q, err
	}
	migrator, err := rivermigrate.New(riverpgxv5.New(q.pool), &rivermigrate.Config{Logger: errorsOnly})
	if err != nil {
		return q, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return q, err
	}
	q.producer, err = q.newClient(river.Config{})
	return q, err
}

var errorsOnly = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))

func (q riverQueue) newClient(config river.Config) (*river.Client[pgx.Tx], error) {
	config.FetchCooldown = river.FetchCooldownMin // the default of 100 ms would cap the rate
	config.FetchPollInterval = q.poll
	config.Logger = errorsOnly
	return river.NewClient(riverpgxv5.New(q.pool), &config)
}

func (q riverQueue) Enqueue(ctx context.Context, job Job) error {
	_, err := q.producer.Insert(ctx, job, nil)
	return err
}

func (q riverQueue) Load(ctx context.Context, jobs []Job) error { return riverLoad(ctx, q, jobs) }

// riverLoad also updates the planner's statistics, as autovacuum would in time.
func riverLoad[A river.JobArgs](ctx context.Context, q riverQueue, jobs []A) error {
	rows := make([]river.InsertManyParams, len(jobs))
	for i, job := range jobs {
		rows[i].Args = job
	}
	if _, err := q.producer.InsertManyFast(ctx, rows); err != nil {
		return err
	}
	_, err := q.pool.Exec(ctx, "ANALYZE river_job")
	return err
}

func (q riverQueue) Work(ctx context.Context, slots int, handle func(Job)) error {
	return riverWork(ctx, q, slots, func(ctx context.Context, job *river.Job[Job]) error { return q.guard(ctx, job.Args, handle) })
}

func riverWork[A river.JobArgs](ctx context.Context, q riverQueue, slots int, work func(context.Context, *river.Job[A]) error) error {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(work))
	client, err := q.newClient(river.Config{Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: slots}}})
	if err != nil {
		return err
	}
	// Cancelling the context of Start would cancel running jobs.
	lasting := context.WithoutCancel(ctx)
	if err := client.Start(lasting); err != nil {
		return err
	}
	<-ctx.Done()
	return client.Stop(lasting)
}

func (q riverQueue) Unfinished(ctx context.Context) (n int, err error) {
	err = q.pool.QueryRow(ctx, "SELECT count(*) FROM river_job WHERE state <> 'completed'").Scan(&n)
	return n, err
}
