package sale_test

import (
	"database/sql"
	"errors"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/examples/inventory/sale"
	"github.com/lockstep-scheduler/lockstep/examples/inventory/shop"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// run holds a sale on the shop's own handler, under some lock. It is on PostgreSQL, as SQLite has only one writer anyway.
func run(t *testing.T, lock locking.Spec[shop.Order], orders int) (*sale.Sale, *sql.DB) {
	db, err := sql.Open("pgx", sqlenv.Postgres(t))
	testenv.Check(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	_, err = db.ExecContext(t.Context(), shop.Schema)
	testenv.Check(t, err)

	var client *jobs.Client
	deduct := shop.Deduct
	deduct.Lock = lock
	node := fxtest.New(t, fx.NopLogger, app.Module, fx.Provide(shop.New), app.HandleBatchTx(deduct, 1, (*shop.Shop).Deduct), fx.Populate(&client),
		fx.Supply(db, zap.NewNop(), app.Config{
			RedisURL: testenv.SharedRedis(t).URL(), Locks: locking.Config{Namespace: testenv.Namespace(t), Partitions: testenv.Partitions()},
		}))
	defer node.RequireStart().RequireStop()
	s, err := sale.New(t.Context(), db, orders)
	testenv.Check(t, err)
	testenv.Check(t, s.Run(t.Context(), client))
	return s, db
}

func TestSameHandlerOversellsWithoutTheLock(t *testing.T) {
	t.Parallel()
	audit := func(lock locking.Spec[shop.Order]) sale.Audit {
		s, db := run(t, lock, 300)
		a, err := s.Audit(t.Context(), db)
		testenv.Check(t, err)
		return a
	}
	if a := audit(shop.Deduct.Lock); a.Err() != nil || a.Refused == 0 {
		t.Errorf("with the lock: %v\n%s", a.Err(), a)
	}
	if a := audit(locking.Spec[shop.Order]{}); a.Oversold == 0 || !errors.Is(a.Err(), sale.ErrFailed) {
		t.Errorf("without the lock: %v\n%s", a.Err(), a)
	}
}

func TestAuditCatchesEachKindOfFault(t *testing.T) {
	t.Parallel()
	s, db := run(t, shop.Deduct.Lock, 40)
	for _, fault := range []struct {
		sql   string
		count func(sale.Audit) int
	}{
		{"INSERT INTO reports VALUES (1e12, 0), (1e12, 0)", func(a sale.Audit) int { return a.ReportedTwice }},
		{"UPDATE stock SET quantity = quantity - 1", func(a sale.Audit) int { return a.LostUpdates }},
		{"UPDATE stock SET quantity = initial", func(a sale.Audit) int { return a.WrongAnswers }},
		{"INSERT INTO deductions SELECT * FROM deductions LIMIT 1", func(a sale.Audit) int { return a.DeductedTwice }},
	} {
		before, err := s.Audit(t.Context(), db)
		testenv.Check(t, err)
		_, err = db.ExecContext(t.Context(), fault.sql)
		testenv.Check(t, err)
		if after, err := s.Audit(t.Context(), db); err != nil || fault.count(before) != 0 || fault.count(after) == 0 || after.Err() == nil {
			t.Errorf("%s: %v\nbefore:\n%safter:\n%s", fault.sql, err, before, after)
		}
	}
}
