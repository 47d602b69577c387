package formats

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

var (
	update  = flag.Bool("update", false, "write the current format's sample anew")
	current = filepath.Join("testdata", fmt.Sprint("format", store.Format))
	written = time.Date(2020, time.June, 1, 12, 0, 0, 0, time.UTC)
)

// TestWriteSample stops a node in the middle of everything. It does so in 2020, so
// that the sample's leases have lapsed and its delays are over whenever it is opened.
func TestWriteSample(t *testing.T) {
	if !*update {
		must(os.Stat(current))
		return
	}
	ctx, server := t.Context(), testenv.NewRedis(t)
	clock := testenv.NewClock(t, server)
	testenv.Check(t, clock.Advance(time.Until(written)))
	pool, committed := openSQLite(t, "CREATE TABLE sales (id integer PRIMARY KEY, item text)"), make(chan struct{})
	n := newNode(t, clock.Client(t), pool, locking.Config{Node: "old", Partitions: 4}, misbehave(ctx, committed))
	run(t, n.worker.Run, cron.NewScheduler(n.client, cron.Config{}).Run)

	must(n.locker.Acquire(ctx, locking.Exclusive("item:{parked}", "item:{skipped}").Named("lapsing")))
	must(n.locker.Acquire(ctx, must(locking.Spec[string]{Key: "vault", Lease: year}.Request(""))))
	options := map[jobs.State][]jobs.Option{
		jobs.Delayed: {jobs.After(time.Hour)}, jobs.Cancelled: {jobs.After(time.Hour)},
		jobs.Queued: {jobs.InQueue("later")}, jobs.Expired: {jobs.InQueue("later"), jobs.StartWithin(time.Millisecond)},
	}
	for _, state := range jobs.States() {
		d, id := work, jobs.ID(state)
		if state == jobs.Skipped {
			d = hasty
		}
		must(d.Enqueue(ctx, n.client, string(state), append(options[state], jobs.WithID(id))...))
		if state == jobs.Cancelled {
			testenv.Check(t, n.client.Cancel(ctx, id))
		}
		testenv.Eventually(t, "a job that is "+string(state), func() bool { return must(n.client.Job(ctx, id)).State == state })
	}
	must(single.Enqueue(ctx, n.client, "one", jobs.InQueue("later")))
	testenv.Check(t, cron.NewClient(n.client).Set(ctx, cron.Schedule{Name: "yearly", Expr: "@yearly", Zone: "Europe/Berlin", Job: cron.Job(work, "tick")}))
	rdb, newYear := server.Client(t), time.Date(2020, time.December, 31, 23, 0, 0, 0, time.UTC)
	testenv.Eventually(t, "the next tick", func() bool { return strings.Contains(dumpRedis(t, rdb), fmt.Sprint(newYear.UnixMilli())) })

	must(order.Start(ctx, n.client, "packed", jobs.WithID("run")))
	testenv.Eventually(t, "the run's first step", func() bool {
		page := must(n.client.List(ctx, jobs.Filter{State: jobs.Succeeded, Kind: work.Name}, "", 10))
		return len(page.Jobs) == 2 && must(workflow.NewClient(n.client).Show(ctx, "run")).State == workflow.Running
	})

	must(sell.Enqueue(ctx, n.client, "committed", jobs.WithID("committed")))
	testenv.Receive(t, committed)
	tx := must(pool.BeginTx(ctx, nil))
	must(sell.Enqueue(ctx, n.db.Outbox(tx), "unsent", jobs.WithID("unsent")))
	testenv.Check(t, tx.Commit())
	for _, table := range []string{"fences", "records", "outbox"} {
		must(pool.ExecContext(ctx, "UPDATE lockstep_"+table+" SET touched = 0")) // SQLite's clock cannot be set back
	}

	keys, folder := dumpRedis(t, rdb), t.TempDir()
	engine := must(embedded.Start(folder))
	restoreRedis(t, engine.Client(), keys)
	testenv.Check(t, errors.Join(
		engine.Close(),
		os.MkdirAll(filepath.Join(current, "embedded"), 0o750),
		os.WriteFile(filepath.Join(current, "redis.txt"), []byte(keys), 0o600),
		os.WriteFile(filepath.Join(current, "sqlite.sql"), []byte(dumpSQLite(t, pool)), 0o600),
		os.WriteFile(filepath.Join(current, "embedded", "journal"), must(os.ReadFile(filepath.Join(folder, "journal"))), 0o600),
	))
}

// misbehave gives jobs the fates that their IDs name.
func misbehave(test context.Context, committed chan struct{}) jobs.Middleware {
	return func(ctx context.Context, job *jobs.Delivery, next func(context.Context) error) error {
		switch job.ID {
		case "rejected":
			return errSoldOut
		case "dead":
			job.SetOutput("line 1\nline 2")
			return jobs.Permanent(errors.New("broken"))
		case "committed": // but Redis is never told
			if err := next(ctx); err != nil {
				return err
			}
			close(committed)
			fallthrough
		case "running":
			<-test.Done()
			return nil
		}
		return next(ctx)
	}
}
