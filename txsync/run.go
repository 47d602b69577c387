package txsync

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// An Option changes one call of [DB.Run].
type Option func(*options)

type options struct {
	isolation sql.IsolationLevel
	savepoint bool
}

// Isolation overrides [Config.Isolation].
func Isolation(level sql.IsolationLevel) Option { return func(o *options) { o.isolation = level } }

// Savepoint has a nested Run that fails undo only its own work, so that the outer one can go on.
func Savepoint() Option { return func(o *options) { o.savepoint = true } }

// Run runs fn in a transaction, and commits unless fn fails or panics, ctx ends
// or a hold is lost. The holds in ctx, and those taken with fn's context, are
// fenced, and are not freed before the transaction has ended.
//
// Inside another Run on the same database it joins that transaction, which then
// cannot commit if fn fails; see [Savepoint].
//
// After any error but [ErrUnknown], nothing was committed.
func (db *DB[T]) Run(ctx context.Context, fn func(context.Context, *Tx[T]) error, opts ...Option) error {
	var o options
	for _, option := range opts {
		option(&o)
	}
	if err := checkIsolation(cmp.Or(o.isolation, db.config.Isolation)); err != nil {
		return err
	}
	work := func(ctx context.Context, t *transaction) error { return fn(ctx, db.tx(t)) }
	if t, _ := ctx.Value(contextKey{db.database}).(*transaction); t != nil {
		return t.nest(ctx, o, work)
	}
	return db.run(ctx, cmp.Or(o.isolation, db.config.Isolation), nil, work)
}

func (db *DB[T]) tx(t *transaction) *Tx[T] { return &Tx[T]{SQL: db.handle(t.Tx), t: t} }

type contextKey struct{ db *database }

// A transaction is the state of an outermost Run.
type transaction struct {
	session
	db       *database
	level    sql.IsolationLevel
	retainer *locking.Retainer
	claim    *claim // nil outside jobs
	early    fence  // raised at the beginning

	mu         sync.Mutex // also keeps this package's statements apart
	late       fence      // raised since
	broken     error      // a fence or savepoint failed: there is no way to commit
	failed     error      // a nested Run failed: only a savepoint around it can mend that
	ended      bool
	unknown    bool // the commit got no answer
	savepoints int
	callbacks  []callback
	outbox     []letter
}

func (db *database) run(ctx context.Context, level sql.IsolationLevel, c *claim, work func(context.Context, *transaction) error) (err error) {
	t := &transaction{db: db, level: level, claim: c, early: fence{}}
	if t.retainer, err = locking.Retain(ctx, t.took); err != nil {
		return err
	}
	inner := context.WithValue(t.retainer.Context(), contextKey{db}, t)
	if t.session, err = db.open(inner, level); err != nil {
		err = explain(inner, fmt.Errorf("begin: %w", err))
		_ = t.retainer.Release(ctx) // the holds around it report their own loss
		return err
	}
	stop := t.abortOnLoss(inner)
	err = errAbandoned // stands if work does not return
	defer func() {
		stop()
		err = t.follow(context.WithoutCancel(ctx), t.end(inner, err))
	}()
	if !db.config.NoFence {
		t.early.add(t.retainer.Held())
	}
	if err := t.enter(inner, slices.Concat(t.first, t.mark), t.early, c); err != nil {
		return err
	}
	return work(inner, t)
}

// abortOnLoss lets a successor in even if the work ignores its context. Once stop has returned, no abort is under way.
func (t *transaction) abortOnLoss(ctx context.Context) (stop func()) {
	done := make(chan struct{})
	prevent := context.AfterFunc(ctx, func() {
		defer close(done)
		if errors.Is(context.Cause(ctx), locking.ErrLost) {
			t.Abort()
			t.leave()
		}
	})
	return func() {
		if !prevent() {
			<-done
		}
	}
}

// took fences keys that were taken inside the transaction.
func (t *transaction) took(ctx context.Context, held []locking.Held) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.ended:
		return errEnded
	case t.broken != nil:
	case t.level != sql.LevelReadCommitted:
		t.broken = ErrLateKey
	case !t.db.config.NoFence:
		added := fence{}.add(held)
		if t.late == nil {
			t.late = fence{}
		}
		maps.Copy(t.late, added)
		t.broken = t.enter(ctx, nil, added, nil)
	}
	return t.broken
}

// end commits, or rolls back if the work failed or may not commit.
func (t *transaction) end(ctx context.Context, err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.leave()
	t.ended = true
	if err = also(err, t.broken); err == nil {
		err = t.failed
	}
	if err == nil && len(t.late) > 0 {
		// A savepoint of the user's own may have undone these.
		err = t.enter(ctx, nil, t.late, nil)
	}
	// The clock is read last, so that the end of a lease shows even just after a pause.
	if err = also(err, t.retainer.Err()); err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return finish(ctx, t.Tx, explain(ctx, t.classify(err)))
	}
	err = finish(ctx, t.Tx, nil, t.last()...)
	t.unknown = errors.Is(err, ErrUnknown)
	return t.classify(err)
}

// last returns the statements that go with the commit.
func (t *transaction) last() []backend.Statement {
	last := slices.Concat(t.intact, t.checkOutbox())
	if t.claim != nil {
		last = append(last, t.claim.writes(t.dialect)...)
	}
	return last
}

// follow frees the keys of a transaction that has ended with err, sends its jobs and runs its callbacks.
func (t *transaction) follow(ctx context.Context, err error) error {
	if t.unknown && !t.over(ctx) {
		t.retainer.Abandon()
		return fmt.Errorf("%w (it may yet happen, so any keys stay taken until their leases end)", err)
	}
	_ = t.retainer.Release(ctx) // the outcome stands, and a failed release heals by itself
	if t.unknown {
		return fmt.Errorf("%w (the transaction has ended, so its keys can be freed)", err)
	}
	if err == nil {
		t.post(ctx)
	}
	call(ctx, t.callbacks, err == nil)
	return err
}

// over reports whether a transaction whose commit got no answer has ended on the server, by waiting for its rows.
func (t *transaction) over(ctx context.Context) bool {
	f := fence{}
	maps.Copy(f, t.early)
	maps.Copy(f, t.late)
	if len(f) == 0 && t.claim == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, t.db.config.FenceWait)
	defer cancel()
	errOver := errors.New("over") // has the probe rolled back
	err := t.db.chore(ctx, func(ctx context.Context, s session) error {
		_, _, err := t.db.lock(ctx, s, nil, f, t.claim)
		return cmp.Or(err, errOver)
	})
	return errors.Is(err, errOver)
}

// explain adds why ctx has ended to an error that does not say so.
func explain(ctx context.Context, err error) error { return also(err, context.Cause(ctx)) }

// also returns an error that matches both.
func also(err, cause error) error {
	switch {
	case cause == nil || errors.Is(err, cause):
		return err
	case err == nil:
		return cause
	}
	return fmt.Errorf("%w: %w", cause, err)
}
