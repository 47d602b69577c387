package formats

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	year       = 365 * 24 * time.Hour
	errSoldOut = jobs.Rejection("sold out")
)

// The application of a sample. The tags put each job's key in the partition of its chosen ID.
var (
	work   = jobs.Definition[string, string]{Name: "work", Lock: locking.Spec[string]{Key: "item:{#{it}}"}}
	hasty  = jobs.Definition[string, string]{Name: "hasty", Lock: locking.Spec[string]{Key: "item:{#{it}}", Wait: locking.NoWait}}
	single = jobs.Definition[string, string]{Name: "single", Unique: jobs.Unique{Key: "#{it}"}}
	sell   = jobs.Definition[string, int]{Name: "sell", Lock: locking.Spec[string]{Key: "item:{#{it}}"}}
	paid   = workflow.Signal[string]{Name: "paid"}
	order  = workflow.Definition[string, string]{Name: "order", Steps: func(item workflow.Step[string]) workflow.Step[string] {
		packed := workflow.Then(item, work)
		return workflow.Then(workflow.Join(packed, workflow.Wait(packed, paid, 0), func(a, b string) string { return a + ", " + b }), work)
	}}
)

type node struct {
	locker *locking.Locker
	client *jobs.Client
	worker *jobs.Worker
	db     *txsync.DB[*sql.Tx]
}

// newNode returns a node whose results name it, so that work done twice shows.
func newNode(t *testing.T, rdb redis.UniversalClient, pool *sql.DB, config locking.Config, middleware ...jobs.Middleware) *node {
	config.Namespace = "sample"
	locker, err := locking.New(rdb, config)
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	n := &node{locker: locker, client: jobs.NewClient(locker)}
	n.worker = jobs.NewWorker(n.client, jobs.WorkerConfig{KeepFor: 100 * year, Middleware: middleware})
	n.db, err = txsync.New(n.client, pool, txsync.Config{})
	testenv.Check(t, err)
	sign := func(_ context.Context, job *jobs.Job[string]) (string, error) {
		return job.Args + " by " + config.Node, nil
	}
	testenv.Check(t, errors.Join(
		n.db.Check(t.Context()),
		jobs.Handle(n.worker, work, sign), jobs.Handle(n.worker, hasty, sign), jobs.Handle(n.worker, single, sign),
		workflow.Register(n.worker, order),
		txsync.Handle(n.worker, n.db, sell, func(ctx context.Context, tx *txsync.Tx[*sql.Tx], job *jobs.Job[string]) (sale int, _ error) {
			err := tx.SQL.QueryRowContext(ctx, "INSERT INTO sales (item) VALUES (?) RETURNING id", job.Args).Scan(&sale)
			return sale, err
		}),
	))
	return n
}

// run runs loops until the test ends.
func run(t *testing.T, loops ...func(context.Context) error) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, loop := range loops {
		running.Go(func() {
			if err := loop(t.Context()); err != nil && t.Context().Err() == nil {
				t.Error(err)
			}
		})
	}
}

func openSQLite(t *testing.T, script string) *sql.DB {
	pool, err := sql.Open("sqlite", "file:"+filepath.Join(t.TempDir(), "sample.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	testenv.Check(t, err)
	t.Cleanup(func() { pool.Close() })
	must(pool.ExecContext(t.Context(), script))
	return pool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
