package formats

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

var samples = must(filepath.Glob("testdata/format*"))

func TestWorkStoredInRedisIsFinished(t *testing.T) {
	eachSample(t, func(t *testing.T, sample string) *redis.Client {
		return restored(t, sample).Client(t)
	})
}

func TestStoredHoldLastsForItsLease(t *testing.T) {
	t.Parallel()
	for _, sample := range samples {
		clock := testenv.NewClock(t, restored(t, sample))
		locker := must(locking.New(clock.Client(t), locking.Config{Namespace: "sample", Wait: locking.NoWait}))
		t.Cleanup(locker.Close)
		testenv.Check(t, clock.Advance(time.Until(written)+year/2))
		if _, err := locker.Acquire(t.Context(), locking.Exclusive("vault")); !errors.Is(err, locking.ErrBusy) {
			t.Errorf("%s: asking for a held key gave %v", sample, err)
		}
		testenv.Check(t, clock.Advance(year))
		must(locker.Acquire(t.Context(), locking.Exclusive("vault")))
	}
}

func restored(t *testing.T, sample string) *testenv.Redis {
	server := testenv.NewRedis(t)
	restoreRedis(t, server.Client(t), string(must(os.ReadFile(filepath.Join(sample, "redis.txt")))))
	return server
}

func TestWorkStoredInADataFolderIsFinished(t *testing.T) {
	eachSample(t, func(t *testing.T, sample string) *redis.Client {
		folder := t.TempDir()
		testenv.Check(t, os.CopyFS(folder, os.DirFS(filepath.Join(sample, "embedded"))))
		engine := must(embedded.Start(folder))
		t.Cleanup(func() { testenv.Check(t, engine.Close()) })
		return engine.Client()
	})
}

func eachSample(t *testing.T, open func(*testing.T, string) *redis.Client) {
	t.Parallel()
	for _, sample := range samples {
		t.Run(filepath.Base(sample), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			pool := openSQLite(t, string(must(os.ReadFile(filepath.Join(sample, "sqlite.sql")))))
			n := newNode(t, open(t, sample), pool, locking.Config{Node: "new"})
			n.checkWhatWasLeft(ctx, t)
			n.finish(ctx, t)
			if sales := column(t, pool, "SELECT item FROM sales ORDER BY id"); !slices.Equal(sales, []string{"committed", "unsent"}) {
				t.Errorf("the sales are %q", sales)
			}
		})
	}
}

func (n *node) checkWhatWasLeft(ctx context.Context, t *testing.T) {
	for _, state := range jobs.States() {
		if job, err := n.client.Job(ctx, jobs.ID(state)); job.State != state || string(job.Args) != `"`+string(state)+`"` {
			t.Errorf("the %s job is %+v, %v", state, job, err)
		}
	}
	if reports := must(n.client.Job(ctx, "dead")).Reports; len(reports) != 1 || reports[0].Error != "broken" || reports[0].Output != "line 1\nline 2" {
		t.Errorf("the dead job's reports are %+v", reports)
	}
	for id, want := range map[jobs.ID]error{
		"rejected": errSoldOut, "dead": jobs.ErrDead, "cancelled": jobs.ErrCancelled, "skipped": jobs.ErrSkipped, "expired": jobs.ErrExpired,
	} {
		if _, err := work.Await(ctx, n.client, id); !errors.Is(err, want) {
			t.Errorf("the %s job gave %v", id, err)
		}
	}
}

func (n *node) finish(ctx context.Context, t *testing.T) {
	expect := func(d jobs.Definition[string, string], id jobs.ID, want string) {
		t.Helper()
		if got, err := d.Await(ctx, n.client, id); got != want {
			t.Errorf("job %s gave %q, %v; want %q", id, got, err, want)
		}
	}
	original := must(n.client.List(ctx, jobs.Filter{Kind: single.Name}, "", 1)).Jobs[0].ID
	if id := must(single.Enqueue(ctx, n.client, "one")); id != original {
		t.Errorf("a duplicate of %s became %s", original, id)
	}
	testenv.Check(t, errors.Join(n.client.Retry(ctx, "dead"), n.worker.SetQueues(map[string]int{"later": 1})))
	run(t, n.worker.Run, n.db.Maintain, cron.NewScheduler(n.client, cron.Config{}).Run)

	expect(work, "succeeded", "succeeded by old")
	expect(single, original, "one by new")
	for _, id := range []jobs.ID{"delayed", "queued", "parked", "running", "dead"} {
		expect(work, id, string(id)+" by new")
	}

	var ticks []cron.Tick
	testenv.Eventually(t, "the latest missed tick", func() bool {
		ticks = slices.DeleteFunc(must(cron.NewClient(n.client).History(ctx, "yearly")), func(tick cron.Tick) bool { return tick.Outcome != cron.TickRan })
		return len(ticks) > 0
	})
	if expect(work, ticks[0].Job, "tick by new"); ticks[0].Time.Format("01-02 15:04") != "12-31 23:00" {
		t.Errorf("New Year in Berlin came at %v", ticks[0].Time)
	}

	testenv.Check(t, paid.Send(ctx, n.client, "run", "paid"))
	if got, err := order.Await(ctx, n.client, "run"); got != "packed by old, paid by new" {
		t.Errorf("the run gave %q, %v", got, err)
	}

	testenv.Eventually(t, "the outbox's relay", func() bool { return must(n.client.Exist(ctx, []jobs.ID{"unsent"}))[0] })
	for id, want := range map[jobs.ID]int{"committed": 1, "unsent": 2} {
		if got, err := sell.Await(ctx, n.client, id); got != want {
			t.Errorf("the %s sale gave %d, %v", id, got, err)
		}
	}
}
