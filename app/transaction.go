package app

import (
	"context"
	"database/sql"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

// HandleTx is [Handle] in a SQL transaction; see [txsync.Handle]. For a *sql.Tx,
// fx must provide a *sql.DB, and for any other handle a *txsync.DB of it.
func HandleTx[S, T, A, R any](d jobs.Definition[A, R], method func(S, context.Context, *txsync.Tx[T], *jobs.Job[A]) (R, error)) fx.Option {
	return declareTx(d, func(receiver S, db *txsync.DB[T], w *jobs.Worker, d jobs.Definition[A, R]) error {
		return txsync.Handle(w, db, d, func(ctx context.Context, tx *txsync.Tx[T], job *jobs.Job[A]) (R, error) {
			return method(receiver, ctx, tx, job)
		})
	})
}

// HandleBatchTx is [HandleTx] for up to size jobs in one transaction. See [txsync.HandleBatch].
func HandleBatchTx[S, T, A, R any](d jobs.Definition[A, R], size int,
	method func(S, context.Context, *txsync.Tx[T], []*jobs.Job[A]) ([]jobs.Outcome[R], error),
) fx.Option {
	return declareTx(d, func(receiver S, db *txsync.DB[T], w *jobs.Worker, d jobs.Definition[A, R]) error {
		return txsync.HandleBatch(w, db, d, size, func(ctx context.Context, tx *txsync.Tx[T], batch []*jobs.Job[A]) ([]jobs.Outcome[R], error) {
			return method(receiver, ctx, tx, batch)
		})
	})
}

// Database has the node check a *txsync.DB[T] at the start, relay its outbox and
// prune its tables. [Module]'s own, and one that a handler uses, need no such call.
func Database[T any]() fx.Option {
	return fx.Invoke(func(db *txsync.DB[T], l *loops) { l.maintain(db) })
}

type txParts[S, T any] struct {
	fx.In
	DB       *txsync.DB[T]
	Receiver S
	Loops    *loops
}

func declareTx[S, T, A, R any](d jobs.Definition[A, R], register func(S, *txsync.DB[T], *jobs.Worker, jobs.Definition[A, R]) error) fx.Option {
	return declare(func(parts txParts[S, T]) declaration {
		parts.Loops.maintain(parts.DB)
		return func(p *plan) error {
			return handle(p, d, func(w *jobs.Worker, d jobs.Definition[A, R]) error { return register(parts.Receiver, parts.DB, w, d) })
		}
	})
}

func newDatabase(settings Config, pool *sql.DB, client *jobs.Client, l *loops) (*txsync.DB[*sql.Tx], error) {
	db, err := txsync.New(client, pool, settings.SQL)
	if err == nil {
		l.maintain(db)
	}
	return db, err
}

// A database is a [txsync.DB] with any handle.
type database interface {
	Check(context.Context) error
	Maintain(context.Context) error
}

func (l *loops) maintain(db database) {
	if !l.maintained[db] {
		l.maintained[db] = true
		l.lifecycle.Append(fx.StartHook(db.Check))
		l.add(db.Maintain)
	}
}
