// Package pgxsync runs package txsync on a native pgx pool. The beginning of a
// transaction, its fence and its run-once record then take one round trip, and so do
// its outcome and its commit.
package pgxsync

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// New is [txsync.New] for a pgx pool, which stays the caller's.
func New(client *jobs.Client, pool *pgxpool.Pool, config txsync.Config) (*txsync.DB[pgx.Tx], error) {
	if pool == nil {
		return nil, errors.New("pgxsync: the pool is nil")
	}
	return txsync.On[pgx.Tx](client, func(ctx context.Context, level sql.IsolationLevel) (backend.Tx, error) {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		return newTransaction(conn, level), nil
	}, config)
}

// Outbox is [txsync.DB.Outbox] for a pgx transaction that the caller has begun.
func Outbox[T any](db *txsync.DB[T], tx pgx.Tx) jobs.Enqueuer { return db.Outbox(execer{tx}) }

type execer struct{ tx pgx.Tx }

func (e execer) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	tag, err := e.tx.Exec(ctx, query, args...)
	return driver.RowsAffected(tag.RowsAffected()), err
}
