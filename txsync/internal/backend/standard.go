package backend

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"
)

// undoWait is how long a connection may take to get its setting back, before it is closed instead.
const undoWait = 5 * time.Second

type standardTx struct {
	conn     *sql.Conn
	tx       *sql.Tx
	cancel   context.CancelFunc
	rollback sync.Once
	undo     string
	over     bool // the server has confirmed the commit or rollback
}

// Standard begins transactions on database/sql. Their handle is a *sql.Tx.
func Standard(db *sql.DB) Begin {
	return func(ctx context.Context, level sql.IsolationLevel) (Tx, error) {
		for tries := 1; ; tries++ {
			// As DB.BeginTx does, pass over pooled connections that have died.
			if tx, err := begin(ctx, db, level); tries == 3 || !errors.Is(err, driver.ErrBadConn) {
				return tx, err
			}
		}
	}
}

func begin(ctx context.Context, db *sql.DB, level sql.IsolationLevel) (Tx, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	// database/sql would roll back in the background when ctx ends, and nobody could wait for that.
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	tx, err := conn.BeginTx(lasting, &sql.TxOptions{Isolation: level})
	if stop() && err == nil {
		return &standardTx{conn: conn, tx: tx, cancel: cancel}, nil
	}
	cancel()
	_ = conn.Close()
	return nil, cmp.Or(context.Cause(ctx), err)
}

func (t *standardTx) Handle() any { return t.tx }

func (t *standardTx) Do(ctx context.Context, statements ...Statement) error {
	for _, s := range statements {
		if err := t.do(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (t *standardTx) do(ctx context.Context, s Statement) error {
	if s.Undo != "" {
		t.undo = s.Undo
	}
	if s.Row == nil {
		result, err := t.tx.ExecContext(ctx, s.SQL, s.Args...)
		if err != nil || s.Result == nil {
			return err
		}
		return s.Result(result)
	}
	rows, err := t.tx.QueryContext(ctx, s.SQL, s.Args...) //nolint:rowserrcheck // Read checks
	if err != nil {
		return err
	}
	defer rows.Close()
	return s.Read(rows)
}

func (t *standardTx) Commit(ctx context.Context, last ...Statement) error {
	if err := t.Do(ctx, last...); err != nil {
		t.Rollback(ctx)
		return err
	}
	var err error
	if !t.end(ctx, func() { err = t.commit(ctx) }) {
		return fmt.Errorf("%w: %w", ErrUnknown, context.Cause(ctx))
	}
	return err
}

// commit tells a refusal from a lost answer by whether the connection has survived, which works with any driver.
func (t *standardTx) commit(ctx context.Context) error {
	err := t.tx.Commit()
	if t.over = err == nil; t.over || errors.Is(err, sql.ErrTxDone) {
		return err
	}
	_, _ = t.conn.ExecContext(ctx, "ROLLBACK") // SQLite keeps a transaction open after a refused commit
	if _, dead := t.conn.ExecContext(ctx, "SELECT 1"); dead != nil {
		return fmt.Errorf("%w: %w", ErrUnknown, err)
	}
	return err
}

func (t *standardTx) Rollback(ctx context.Context) { t.end(ctx, t.Abort) }

func (t *standardTx) Abort() { t.rollback.Do(func() { t.over = t.tx.Rollback() == nil }) }

// restore gives the connection back as it was, or else has the pool close it. Undoing
// may commit, so it is only done where no transaction can be open.
func (t *standardTx) restore() {
	defer t.conn.Close()
	if t.over {
		ctx, cancel := context.WithTimeout(context.Background(), undoWait)
		defer cancel()
		if _, err := t.conn.ExecContext(ctx, t.undo); err == nil {
			return
		}
	}
	_ = t.conn.Raw(func(any) error { return driver.ErrBadConn })
}

// end reports whether a call that takes no context returned before ctx ended. The connection is given back after it.
func (t *standardTx) end(ctx context.Context, call func()) bool {
	defer t.cancel()
	done := make(chan struct{})
	go func() {
		if call(); t.undo == "" {
			_ = t.conn.Close()
			close(done)
			return
		}
		close(done) // no key need wait for the rest
		t.restore()
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}
