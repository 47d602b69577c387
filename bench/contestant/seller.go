package contestant

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
	"github.com/lockstep-scheduler/lockstep/txsync/pgxsync"
)

// Durable is a PostgreSQL whose commits wait for the disk.
var Durable = &sqlenv.Config{Durable: true, Args: []string{"--shared_buffers=512MB"}}

// An Order is for one unit of each of some SKUs.
type Order struct {
	N    int
	SKUs []int
}

// Kind names the job for River.
func (Order) Kind() string { return "order" }

// A Seller is a job system whose jobs commit exactly once.
type Seller struct {
	// Sell runs the orders that were loaded until ctx ends, and returns once their outcomes are stored.
	Sell func(context.Context, Till) error
	// Unfinished asks the store how many orders have not succeeded.
	Unfinished func(context.Context) (int, error)
}

// A Till does a seller's SQL.
type Till interface {
	// Deduct reads the stock and then writes it. Unless it locks the rows, the caller must keep others out.
	Deduct(ctx context.Context, tx pgx.Tx, orders []Order, lockRows bool) error
	Committed(orders int)
}

// A Loader enqueues orders with a seller.
type Loader func(context.Context, *harness.Cell, []Order) (Seller, error)

var deduct = jobs.Definition[Order, jobs.None]{Name: "order", Lock: locking.Spec[Order]{Key: "sku:#{SKUs}"}}

// LockstepSeller has the fence and the run-once record on, and takes up to some orders in one transaction.
func LockstepSeller(batchSize int) Loader {
	return func(ctx context.Context, c *harness.Cell, orders []Order) (Seller, error) {
		queue, err := Node{RedisAddr: c.RedisAddr}.Queue(PlainJob)
		if err != nil {
			return Seller{}, err
		}
		pool, err := openPool(ctx, c)
		if err != nil {
			return Seller{}, err
		}
		db, err := pgxsync.New(queue.client, pool, txsync.Config{})
		if err != nil {
			return Seller{}, err
		}
		_, err = deduct.EnqueueAll(ctx, queue.client, orders)
		return Seller{Unfinished: queue.Unfinished, Sell: func(ctx context.Context, till Till) error {
			defer pool.Close()
			worker := jobs.NewWorker(queue.client, jobs.WorkerConfig{})
			if err := txsync.HandleBatch(worker, db, deduct, batchSize, ringUp(till)); err != nil {
				return err
			}
			return worker.Run(ctx)
		}}, errors.Join(err, db.Check(ctx), warm(ctx, pool))
	}
}

func ringUp(till Till) func(context.Context, *txsync.Tx[pgx.Tx], []*jobs.Job[Order]) ([]jobs.Outcome[jobs.None], error) {
	return func(ctx context.Context, tx *txsync.Tx[pgx.Tx], batch []*jobs.Job[Order]) ([]jobs.Outcome[jobs.None], error) {
		orders := make([]Order, len(batch))
		for i, job := range batch {
			orders[i] = job.Args
		}
		tx.AfterCommit(func(context.Context) { till.Committed(len(orders)) })
		return make([]jobs.Outcome[jobs.None], len(batch)), till.Deduct(ctx, tx.SQL, orders, false)
	}
}

// RiverSeller locks the rows in sorted order, and completes the job in the same
// transaction. It does that first, which keeps it out of the time that the rows are locked.
func RiverSeller(workers int) Loader {
	return func(ctx context.Context, c *harness.Cell, orders []Order) (Seller, error) {
		q, err := newRiverQueue(ctx, c, 0)
		if err != nil {
			return Seller{}, err
		}
		return Seller{Unfinished: q.Unfinished, Sell: func(ctx context.Context, till Till) error {
			return riverWork(ctx, q, workers, func(ctx context.Context, job *river.Job[Order]) error {
				err := pgx.BeginFunc(ctx, q.pool, func(tx pgx.Tx) error {
					if _, err := river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job); err != nil {
						return err
					}
					return till.Deduct(ctx, tx, []Order{job.Args}, true)
				})
				if err == nil {
					till.Committed(1)
				}
				return err
			})
		}}, errors.Join(riverLoad(ctx, q, orders), warm(ctx, q.pool))
	}
}

func openPool(ctx context.Context, c *harness.Cell) (*pgxpool.Pool, error) {
	return pgxpool.New(ctx, c.PostgresURL+"&pool_max_conns=32")
}

// warm opens all of a pool's connections, which is slow beside a short sale.
func warm(ctx context.Context, pool *pgxpool.Pool) error {
	for range pool.Config().MaxConns {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return err
		}
		defer conn.Release()
	}
	return nil
}
