package txsync

import (
	"context"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A Tx is an open transaction. Jobs enqueued on it are sent if and only if it commits.
type Tx[T any] struct {
	// SQL runs the transaction's statements. It is not to be committed or rolled back by hand.
	SQL T

	t *transaction
}

var _ jobs.Enqueuer = (*Tx[struct{}])(nil)

// AfterCommit has fn called once the outermost transaction has committed and let
// go of its keys. It is not called after a crash or [ErrUnknown]: enqueue a job
// for what must happen.
func (tx *Tx[T]) AfterCommit(fn func(context.Context)) { tx.t.after(callback{true, fn}) }

// AfterRollback has fn called once the work so far is undone, with the transaction or with a savepoint.
func (tx *Tx[T]) AfterRollback(fn func(context.Context)) { tx.t.after(callback{false, fn}) }

// Savepoint runs fn, and undoes its writes and jobs if it fails. The transaction can then go on.
func (tx *Tx[T]) Savepoint(ctx context.Context, fn func(context.Context) error) error {
	return tx.t.nest(ctx, options{savepoint: true}, func(ctx context.Context, _ *transaction) error { return fn(ctx) })
}

// Submit implements [jobs.Enqueuer]. A unique job that turns out to be a
// duplicate is dropped when it is sent, and its ID then names no job.
func (tx *Tx[T]) Submit(ctx context.Context, submissions []jobs.Submission) ([]jobs.ID, error) {
	return tx.t.submit(ctx, submissions)
}

type callback struct {
	onCommit bool
	fn       func(context.Context)
}

func (t *transaction) after(c callback) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		panic("txsync: a callback was added to a transaction that has ended")
	}
	t.callbacks = append(t.callbacks, c)
}

func call(ctx context.Context, callbacks []callback, committed bool) {
	for _, c := range callbacks {
		if c.onCommit == committed {
			c.fn(ctx)
		}
	}
}
