package pgxsync

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// A transaction sends BEGIN and COMMIT in one pipeline with the statements beside them.
type transaction struct {
	pooled *pgxpool.Conn
	socket net.Conn
	begin  pgx.TxOptions
	handle handle // has no Tx before the first statements are sent
}

func newTransaction(conn *pgxpool.Conn, level sql.IsolationLevel) *transaction {
	t := &transaction{pooled: conn, socket: conn.Conn().PgConn().Conn(), begin: pgx.TxOptions{CommitQuery: ";"}}
	if level != sql.LevelDefault {
		t.begin.IsoLevel = pgx.TxIsoLevel(level.String())
	}
	return t
}

func (t *transaction) Handle() any { return &t.handle }

func (t *transaction) Do(ctx context.Context, statements ...backend.Statement) error {
	batch := &pgx.Batch{}
	if t.handle.Tx == nil {
		batch.BeginTx(t.begin)
	}
	for _, s := range statements {
		if queued := batch.Queue(s.SQL, s.Args...); s.Row != nil {
			queued.Query(func(rows pgx.Rows) error { return s.Read(rows) })
		}
	}
	if batch.Len() == 0 {
		return nil
	}
	results := t.pooled.SendBatch(ctx, batch)
	if t.handle.Tx == nil {
		t.handle.Tx = results.Tx()
	}
	return results.Close()
}

func (t *transaction) Commit(ctx context.Context, last ...backend.Statement) error {
	defer t.Rollback(ctx)
	conn := t.pooled.Conn().PgConn()
	switch {
	case conn.IsClosed():
		return errors.New("the connection was lost before the commit")
	case conn.TxStatus() == 'E':
		return pgx.ErrTxCommitRollback
	case conn.TxStatus() == 'I' && t.handle.Tx != nil:
		return pgx.ErrTxClosed
	}
	err := t.Do(ctx, append(last, backend.Statement{SQL: "COMMIT"})...)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); err == nil || ok && refusal.SeverityUnlocalized == "ERROR" {
		return err
	}
	return fmt.Errorf("%w: %w", backend.ErrUnknown, err)
}

// Rollback leaves a connection that it cannot clean to the pool, which closes it.
func (t *transaction) Rollback(ctx context.Context) {
	if t.pooled.Conn().PgConn().TxStatus() != 'I' {
		_, _ = t.pooled.Exec(ctx, "ROLLBACK")
	}
	t.handle.close(ctx)
	t.pooled.Release()
}

// Abort closes the socket, since nothing else in pgx is safe beside the handle's user.
func (t *transaction) Abort() { _ = t.socket.Close() }
