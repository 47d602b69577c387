package txsync_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

type Order struct{ SKU string }

const ErrSoldOut = jobs.Rejection("sold out")

var (
	Deduct = jobs.Definition[Order, int]{Name: "deduct", Lock: locking.Spec[Order]{Key: "sku:#{SKU}"}}
	Ship   = jobs.Definition[Order, jobs.None]{Name: "ship"}
)

func deductOne(ctx context.Context, tx *txsync.Tx[*sql.Tx], job *jobs.Job[Order]) (left int, err error) {
	if err := tx.SQL.QueryRowContext(ctx, "SELECT quantity FROM stock WHERE sku = $1", job.Args.SKU).Scan(&left); err != nil {
		return 0, err
	}
	if left == 0 {
		return 0, ErrSoldOut
	}
	if _, err := tx.SQL.ExecContext(ctx, "UPDATE stock SET quantity = $1 WHERE sku = $2", left-1, job.Args.SKU); err != nil {
		return 0, err
	}
	_, err = Ship.Enqueue(ctx, tx, job.Args) // sent only if this commits
	return left - 1, err
}

func deductAll(ctx context.Context, tx *txsync.Tx[*sql.Tx], batch []*jobs.Job[Order]) ([]jobs.Outcome[int], error) {
	stock, outcomes, refused := map[string]int{}, make([]jobs.Outcome[int], len(batch)), false
	for i, job := range batch {
		left, read := stock[job.Args.SKU]
		if !read {
			if err := tx.SQL.QueryRowContext(ctx, "SELECT quantity FROM stock WHERE sku = $1", job.Args.SKU).Scan(&left); err != nil {
				return nil, err
			}
		}
		if left == 0 {
			outcomes[i].Err, refused = ErrSoldOut, true
		} else {
			left--
		}
		stock[job.Args.SKU], outcomes[i].Result = left, left
	}
	if refused {
		return outcomes, nil // the call is rolled back, and made again with the rest
	}
	for sku, left := range stock {
		if _, err := tx.SQL.ExecContext(ctx, "UPDATE stock SET quantity = $1 WHERE sku = $2", left, sku); err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// withShop runs an example on a SQLite file that has two of the SKU "tea".
func withShop(example func(ctx context.Context, client *jobs.Client, pool *sql.DB, db *txsync.DB[*sql.Tx])) {
	server, err := miniredis.Run()
	must(err)
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	locker, err := locking.New(rdb, locking.Config{})
	must(err)
	defer locker.Close()
	dir, err := os.MkdirTemp("", "shop")
	must(err)
	defer os.RemoveAll(dir)
	pool, err := sql.Open("sqlite", "file:"+filepath.Join(dir, "db")+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)")
	must(err)
	defer pool.Close()
	_, err = pool.Exec("CREATE TABLE stock (sku text, quantity integer); INSERT INTO stock VALUES ('tea', 2)")
	must(err)
	client := jobs.NewClient(locker)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	db, err := txsync.New(client, pool, txsync.Config{}) // a *sql.DB; pgxsync.New takes a *pgxpool.Pool
	must(err)
	must(db.Check(ctx))                    // makes the tables
	go func() { must(db.Maintain(ctx)) }() // the outbox relay and pruning

	example(ctx, client, pool, db)
}

func orderThree(ctx context.Context, worker *jobs.Worker) {
	ids, err := Deduct.EnqueueAll(ctx, worker.Client(), []Order{{"tea"}, {"tea"}, {"tea"}})
	must(err)
	running, stop := context.WithCancel(ctx)
	done := async(func() error { return worker.Run(running) })
	for _, id := range ids {
		left, err := Deduct.Await(ctx, worker.Client(), id)
		fmt.Println(left, errors.Is(err, ErrSoldOut))
	}
	stop()
	must(<-done)
}

func ExampleHandle() {
	withShop(func(ctx context.Context, client *jobs.Client, _ *sql.DB, db *txsync.DB[*sql.Tx]) {
		worker := jobs.NewWorker(client, jobs.WorkerConfig{})
		must(txsync.Handle(worker, db, Deduct, deductOne))
		orderThree(ctx, worker)
	})
	// Output:
	// 1 false
	// 0 false
	// 0 true
}

func ExampleHandleBatch() {
	withShop(func(ctx context.Context, client *jobs.Client, _ *sql.DB, db *txsync.DB[*sql.Tx]) {
		worker := jobs.NewWorker(client, jobs.WorkerConfig{})
		must(txsync.HandleBatch(worker, db, Deduct, 200, deductAll))
		orderThree(ctx, worker)
	})
	// Output:
	// 1 false
	// 0 false
	// 0 true
}

func ExampleDB_Run() {
	withShop(func(ctx context.Context, client *jobs.Client, _ *sql.DB, db *txsync.DB[*sql.Tx]) {
		locker := client.Locker()
		err := db.Run(ctx, func(ctx context.Context, tx *txsync.Tx[*sql.Tx]) error {
			tx.AfterCommit(func(context.Context) { fmt.Println("restocked") })
			return locker.Do(ctx, locking.Exclusive("sku:tea"), func(ctx context.Context) error {
				_, err := tx.SQL.ExecContext(ctx, "UPDATE stock SET quantity = quantity + 10 WHERE sku = 'tea'")
				return err
			}) // the key stays held until the commit
		})
		must(err)
	})
	// Output: restocked
}

func ExampleDB_Outbox() {
	withShop(func(ctx context.Context, _ *jobs.Client, pool *sql.DB, db *txsync.DB[*sql.Tx]) {
		own, err := pool.BeginTx(ctx, nil)
		must(err)
		_, err = Ship.Enqueue(ctx, db.Outbox(own), Order{SKU: "tea"}) // for a pgx.Tx: pgxsync.Outbox(db, own)
		must(err)
		must(own.Commit())
	})
	// Output:
}
