package txsync_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync"
	"github.com/lockstep-scheduler/lockstep/txsync/pgxsync"
)

var durable = testenv.Shared(func() (*sqlenv.Server, error) { return sqlenv.StartPostgres(sqlenv.Config{Durable: true}) })

func deduct(ctx context.Context, tx pgx.Tx, lock string, orders []int) error {
	var left int
	if err := tx.QueryRow(ctx, "SELECT quantity FROM stock WHERE sku = 1"+lock).Scan(&left); err != nil {
		return err
	}
	_, updated := tx.Exec(ctx, "UPDATE stock SET quantity = $1 WHERE sku = 1", left-len(orders))
	_, inserted := tx.Exec(ctx, "INSERT INTO notes SELECT unnest($1::int[])", orders)
	return errors.Join(updated, inserted)
}

// BenchmarkHotSKU times an order for one SKU on PostgreSQL with fsync. The row
// lock is the floor of any SQL queue: it has no jobs to fetch or complete.
func BenchmarkHotSKU(b *testing.B) {
	sale := func(name string, run func(*testing.B, *env, *pgxpool.Pool)) {
		b.Run(name, func(b *testing.B) {
			e := newEnv(b, "pgx", durable(b).Database(b))
			pool, err := pgxpool.New(e.ctx, e.source+"&pool_max_conns=16")
			e.check(err)
			b.Cleanup(pool.Close)
			b.ResetTimer()
			run(b, e, pool)
			b.StopTimer()
			e.equal("stock and notes", []int{e.stock(1), e.count("notes")}, []int{-b.N, b.N})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "orders/s")
		})
	}
	sale("row lock", func(b *testing.B, e *env, pool *pgxpool.Pool) {
		var next atomic.Int64
		var workers sync.WaitGroup
		for range 16 {
			workers.Go(func() {
				for n := int(next.Add(1)); n <= b.N; n = int(next.Add(1)) {
					e.is(pgx.BeginFunc(e.ctx, pool, func(tx pgx.Tx) error { return deduct(e.ctx, tx, " FOR UPDATE", []int{n}) }), nil)
				}
			})
		}
		workers.Wait()
	})
	for _, size := range []int{1, 200} {
		sale(fmt.Sprint("batches of ", size), func(b *testing.B, e *env, pool *pgxpool.Pool) {
			db, err := pgxsync.New(e.client, pool, txsync.Config{})
			e.check(err)
			e.check(db.Check(e.ctx))
			worker := e.worker()
			e.check(txsync.HandleBatch(worker, db, buy, size, func(ctx context.Context, tx *txsync.Tx[pgx.Tx], batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
				orders := make([]int, len(batch))
				for i, job := range batch {
					orders[i] = job.Args
				}
				return make([]jobs.Outcome[int], len(batch)), deduct(ctx, tx.SQL, "", orders)
			}))
			ids := e.order(buy, b.N)
			b.ResetTimer()
			e.background(worker.Run)
			e.answers(ids[b.N-1:])
		})
	}
}
