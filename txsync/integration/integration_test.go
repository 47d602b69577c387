package integration

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
	"github.com/lockstep-scheduler/lockstep/txsync/pgxsync"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const errSoldOut = jobs.Rejection("sold out")

var (
	buy = jobs.Definition[string, jobs.None]{
		Name: "buy", Lock: locking.Spec[string]{Keys: func(sku string) []string { return []string{sku} }}, Attempts: 1,
	}
	ship = jobs.Definition[string, jobs.None]{Name: "ship"}
)

// Stock is GORM's model of the table.
type Stock struct {
	SKU      string `gorm:"primaryKey"`
	Quantity int
}

type shop struct {
	client *jobs.Client
	source string
	pool   *sql.DB
}

// newShop has 10 of the SKU "a".
func newShop(t *testing.T) shop {
	t.Parallel()
	locker, err := locking.New(testenv.SharedRedis(t).Client(t), locking.Config{Namespace: testenv.Namespace(t), Partitions: testenv.Partitions()})
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	s := shop{client: jobs.NewClient(locker), source: sqlenv.Postgres(t)}
	s.pool, err = sql.Open("pgx", s.source)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = s.pool.Close() })
	_, err = s.pool.Exec("CREATE TABLE stocks (sku text PRIMARY KEY, quantity integer NOT NULL); INSERT INTO stocks VALUES ('a', 10)")
	testenv.Check(t, err)
	return s
}

// sell runs 30 orders through a function that deducts one whatever is left, and returns what is then left.
func sell[T any](t *testing.T, s shop, db *txsync.DB[T], deduct func(context.Context, T, string) (int, error)) {
	worker := jobs.NewWorker(s.client, jobs.WorkerConfig{})
	testenv.Check(t, txsync.Handle(worker, db, buy, func(ctx context.Context, tx *txsync.Tx[T], job *jobs.Job[string]) (jobs.None, error) {
		left, err := deduct(ctx, tx.SQL, job.Args)
		if err == nil && left < 0 {
			err = errSoldOut
		}
		return nil, err
	}))
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	done := make(chan error)
	go func() { done <- worker.Run(ctx) }()
	defer func() {
		cancel()
		testenv.Check(t, <-done)
	}()
	var ids []jobs.ID
	for range 30 {
		id, err := buy.Enqueue(ctx, s.client, "a")
		testenv.Check(t, err)
		ids = append(ids, id)
	}
	sold, left := 0, 0
	for _, id := range ids {
		if _, err := buy.Await(ctx, s.client, id); !errors.Is(err, errSoldOut) {
			testenv.Check(t, err)
			sold++
		}
	}
	testenv.Check(t, s.pool.QueryRow("SELECT quantity FROM stocks").Scan(&left))
	if sold != 10 || left != 0 {
		t.Errorf("sold %d of 10, and %d are left", sold, left)
	}
}

func TestAQuerierRunsInTheTransaction(t *testing.T) {
	s := newShop(t)
	pool, err := pgxpool.New(t.Context(), s.source)
	testenv.Check(t, err)
	defer pool.Close()
	db, err := pgxsync.New(s.client, pool, txsync.Config{})
	testenv.Check(t, err)
	queries := New(pool)

	typed := txsync.Map(db, queries.WithTx)

	sell(t, s, typed, func(ctx context.Context, q *Queries, sku string) (int, error) {
		left, err := q.Quantity(ctx, sku)
		return left - 1, errors.Join(err, q.SetQuantity(ctx, sku, left-1))
	})
}

func (s shop) gorm(t *testing.T) (*gorm.DB, *txsync.DB[*gorm.DB]) {
	orm, err := gorm.Open(postgres.New(postgres.Config{Conn: s.pool}))
	testenv.Check(t, err)
	db, err := txsync.New(s.client, s.pool, txsync.Config{})
	testenv.Check(t, err)

	sessions := txsync.Map(db, func(tx *sql.Tx) *gorm.DB {
		session := orm.WithContext(context.Background()) // a copy
		session.Statement.ConnPool = tx
		return session
	})

	return orm, sessions
}

func TestGORMRunsInTheTransaction(t *testing.T) {
	s := newShop(t)
	_, db := s.gorm(t)
	sell(t, s, db, func(ctx context.Context, orm *gorm.DB, sku string) (int, error) {
		stock := Stock{SKU: sku}
		err := orm.WithContext(ctx).First(&stock).Error
		stock.Quantity--
		return stock.Quantity, errors.Join(err, orm.WithContext(ctx).Save(&stock).Error)
	})
}

func TestJobsFollowGORMsOwnTransactions(t *testing.T) {
	s := newShop(t)
	orm, db := s.gorm(t)
	var ids []jobs.ID
	order := func(orm *gorm.DB, to jobs.Enqueuer, sku string) error {
		id, err := ship.Enqueue(t.Context(), to, sku)
		ids = append(ids, id)
		return errors.Join(err, orm.Create(&Stock{SKU: sku}).Error)
	}
	testenv.Check(t, db.Run(t.Context(), func(_ context.Context, tx *txsync.Tx[*gorm.DB]) error {
		_ = tx.SQL.Transaction(func(nested *gorm.DB) error { return errors.Join(order(nested, tx, "undone"), errSoldOut) })
		return tx.SQL.Transaction(func(nested *gorm.DB) error { return order(nested, tx, "nested") })
	}))
	testenv.Check(t, orm.Transaction(func(own *gorm.DB) error { return order(own, db.Outbox(own.Statement.ConnPool), "own") }))

	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- db.Maintain(ctx) }()
	var sent []bool
	testenv.Eventually(t, "the relay", func() bool {
		sent, _ = s.client.Exist(ctx, ids)
		return len(sent) == 3 && sent[2]
	})
	cancel()
	var skus []string
	testenv.Check(t, errors.Join(<-done, orm.Model(&Stock{}).Order("sku").Pluck("sku", &skus).Error))
	if got := fmt.Sprint(sent, skus); got != "[false true true] [a nested own]" {
		t.Errorf("sent and stored: %s", got)
	}
}
