package app_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

func stocked(t *testing.T) *sql.DB {
	pool, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_txlock=immediate")
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, pool.Close()) })
	_, err = pool.Exec("CREATE TABLE stock (sku TEXT, quantity INTEGER); INSERT INTO stock VALUES ('tea', 3)")
	testenv.Check(t, err)
	return pool
}

func TestTransactionalHandlersNeedOnlyAPool(t *testing.T) {
	t.Parallel()
	for name, handler := range map[string]fx.Option{
		"one": app.HandleTx(Deduct, (*Shop).Deduct),
		"batch": app.HandleBatchTx(Deduct, 10, func(s *Shop, ctx context.Context, tx *txsync.Tx[*sql.Tx], batch []*jobs.Job[Order]) ([]jobs.Outcome[int], error) {
			outcomes := make([]jobs.Outcome[int], len(batch))
			for i, job := range batch {
				outcomes[i].Result, outcomes[i].Err = s.Deduct(ctx, tx, job)
			}
			return outcomes, nil
		}),
	} {
		client := start(t, settings(t, ""), fx.Supply(stocked(t), NewShop(zap.NewNop())), handler)
		if _, err := call(t, client, Deduct, Order{"tea", 4}); !errors.Is(err, jobs.Rejection("sold out")) {
			t.Errorf("%s: too large an order gave %v", name, err)
		}
		if left, err := call(t, client, Deduct, Order{"tea", 1}); left != 2 || err != nil {
			t.Errorf("%s: %d are left, %v", name, left, err)
		}
	}
}

func TestNodeRelaysTheOutbox(t *testing.T) {
	t.Parallel()
	type queries struct{ *sql.Tx }
	pool := stocked(t)
	handler, seen := watch[int]("double")
	var db *txsync.DB[queries]
	start(t, settings(t, ""), handler, app.Database[queries](), fx.Populate(&db), fx.Provide(func(client *jobs.Client) (*txsync.DB[queries], error) {
		db, err := txsync.New(client, pool, txsync.Config{})
		return txsync.Map(db, func(tx *sql.Tx) queries { return queries{tx} }), err
	}))
	tx, err := pool.Begin()
	testenv.Check(t, err)
	_, err = double.Enqueue(t.Context(), db.Outbox(tx), 9)
	testenv.Check(t, errors.Join(err, tx.Commit()))
	if job := testenv.Receive(t, seen); job.Args != 9 {
		t.Errorf("got %+v", job)
	}
}
