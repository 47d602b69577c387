// Package backend is what txsync needs of a SQL library, and implements it for database/sql.
package backend

import (
	"context"
	"database/sql"
	"errors"
)

// ErrUnknown marks a commit to which the server gave no answer.
var ErrUnknown = errors.New("the outcome of the commit is unknown")

// Begin starts a transaction, which ctx does not end. The server may not hear
// of it before the first Do.
type Begin func(ctx context.Context, level sql.IsolationLevel) (Tx, error)

// A Tx is an open transaction. It ends with one call of Commit or Rollback.
type Tx interface {
	// Handle returns what users run their own statements on.
	Handle() any
	// Do runs statements in order, in as few round trips as it can.
	Do(ctx context.Context, statements ...Statement) error
	// Commit runs some last statements and commits. After an error that is not
	// [ErrUnknown], nothing was committed.
	Commit(ctx context.Context, last ...Statement) error
	// Rollback returns once the transaction can no longer commit.
	Rollback(ctx context.Context)
	// Abort gives up the transaction's row locks while its user may still be at work.
	Abort()
}

// A Statement is SQL with its arguments, and at most one way to read its answer.
type Statement struct {
	SQL  string
	Args []any
	// Row is called for each row.
	Row func(Row) error
	// Result is called with the result. Only database/sql does so.
	Result func(sql.Result) error
	// Undo puts back a setting of the connection after the transaction. Only database/sql runs it.
	Undo string
}

// A Row is one row of an answer.
type Row interface {
	Scan(into ...any) error
}

// Rows is an answer, from any library.
type Rows interface {
	Row
	Next() bool
	Err() error
}

// Read hands each row to the statement.
func (s Statement) Read(rows Rows) error {
	for rows.Next() {
		if err := s.Row(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
