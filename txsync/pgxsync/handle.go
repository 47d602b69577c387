package pgxsync

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

var errManaged = errors.New("txsync ends this transaction: return nil to commit, or an error to roll back")

// A handle is the user's pgx.Tx. pgx does not notice a COMMIT in a pipeline, so the
// handle itself refuses statements once the connection may be someone else's.
type handle struct {
	pgx.Tx
	ended atomic.Bool
	lent  bool // savepoints or large objects refer to pgx's own Tx
}

func (h *handle) close(ctx context.Context) {
	if h.ended.Store(true); h.lent {
		_ = h.Tx.Commit(ctx) // an empty statement
	}
}

func (h *handle) Commit(context.Context) error   { return errManaged }
func (h *handle) Rollback(context.Context) error { return errManaged }

func (h *handle) Begin(ctx context.Context) (pgx.Tx, error) {
	if h.ended.Load() {
		return nil, pgx.ErrTxClosed
	}
	h.lent = true
	return h.Tx.Begin(ctx)
}

func (h *handle) LargeObjects() pgx.LargeObjects {
	h.lent = true
	return h.Tx.LargeObjects()
}

func (h *handle) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	if h.ended.Load() {
		return 0, pgx.ErrTxClosed
	}
	return h.Tx.CopyFrom(ctx, table, columns, rows)
}

func (h *handle) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if h.ended.Load() {
		return nil, pgx.ErrTxClosed
	}
	return h.Tx.Prepare(ctx, name, sql)
}

func (h *handle) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	if h.ended.Load() {
		return closed(batch)
	}
	return h.Tx.SendBatch(ctx, batch)
}

func (h *handle) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	if h.ended.Load() {
		return pgconn.CommandTag{}, pgx.ErrTxClosed
	}
	return h.Tx.Exec(ctx, sql, args...)
}

func (h *handle) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	if h.ended.Load() {
		return closed(&pgx.Batch{}).Query()
	}
	return h.Tx.Query(ctx, sql, args...)
}

func (h *handle) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	if h.ended.Load() {
		return closed(&pgx.Batch{}).QueryRow()
	}
	return h.Tx.QueryRow(ctx, sql, args...)
}

func closed(batch *pgx.Batch) pgx.BatchResults { return pgx.FailedBatchResults(batch, pgx.ErrTxClosed) }
