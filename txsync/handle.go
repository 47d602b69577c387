package txsync

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// Handle has a worker run the jobs of a definition, each in a transaction whose
// effects happen once: delivered again, a job finishes from its run-once record.
// Any error rolls back what fn wrote. A [jobs.Rejection] is recorded as well.
func Handle[T, A, R any](w *jobs.Worker, db *DB[T], d jobs.Definition[A, R], fn func(context.Context, *Tx[T], *jobs.Job[A]) (R, error)) error {
	one := func(ctx context.Context, tx *Tx[T], batch []*jobs.Job[A]) ([]jobs.Outcome[R], error) {
		result, err := fn(ctx, tx, batch[0])
		return []jobs.Outcome[R]{{Result: result, Err: err}}, nil
	}
	return HandleBatch(w, db, d, 1, one)
}

// HandleBatch is [Handle] for up to size jobs in one transaction. fn returns an
// outcome for each job, and is given none that has already committed.
//
// Only a call in which every job succeeds is committed. If some do not, it is
// rolled back, and fn is called again with the rest. If that fails too, or fn
// fails as a whole, each job is run alone. So it is if several jobs fail in a
// call that has written, since one may have failed over what another wrote.
func HandleBatch[T, A, R any](w *jobs.Worker, db *DB[T], d jobs.Definition[A, R], size int,
	fn func(context.Context, *Tx[T], []*jobs.Job[A]) ([]jobs.Outcome[R], error),
) error {
	w.Settle(d.Name, func(ctx context.Context, id jobs.ID) (json.RawMessage, bool, error) {
		return db.settle(ctx, d.Name, id)
	})
	return jobs.HandleBatch(w, d, size, func(ctx context.Context, batch []*jobs.Job[A]) ([]jobs.Outcome[R], error) {
		b := delivery[T, A, R]{db: db, fn: fn, batch: batch, outcomes: make([]jobs.Outcome[R], len(batch))}
		err := b.try(ctx)
		again := func(cause error) bool { return errors.Is(err, cause) && !mustRequeue(err) && ctx.Err() == nil }
		if again(errUnwatched) {
			clear(b.outcomes)
			b.watched = true
			err = b.try(ctx)
		}
		if again(errSomeFailed) {
			b.watched = false
			err = b.try(ctx)
		}
		if mustRequeue(err) {
			err = jobs.Requeue(err)
		}
		return b.outcomes, err
	})
}

var (
	errSomeFailed = errors.New("not every job succeeded")
	errUnwatched  = errors.New("several jobs failed, in a call that may have written")
	errEntangled  = errors.New("several jobs failed, perhaps because of each other")
)

func mustRequeue(err error) bool {
	return errors.Is(err, ErrFenced) || errors.Is(err, ErrConflict) || errors.Is(err, ErrUnknown)
}

// A delivery is a batch on its way through at most three transactions.
type delivery[T, A, R any] struct {
	db       *DB[T]
	fn       func(context.Context, *Tx[T], []*jobs.Job[A]) ([]jobs.Outcome[R], error)
	batch    []*jobs.Job[A]
	outcomes []jobs.Outcome[R]
	watched  bool // the writes are counted before the handler is called
}

// try runs one transaction for the jobs that have not failed.
func (b *delivery[T, A, R]) try(ctx context.Context) error {
	ids, claimed := make([]string, len(b.batch)), []string(nil)
	for i, job := range b.batch {
		if err := b.outcomes[i].Err; err == nil || encodeRejection(err) != nil {
			ids[i] = b.db.recordID(job.Kind, job.ID)
			claimed = append(claimed, ids[i])
		}
	}
	if len(claimed) == 0 {
		return nil
	}
	c := b.db.newClaim(claimed...)
	return b.db.run(ctx, b.db.config.Isolation, c, func(ctx context.Context, t *transaction) error {
		var fresh []int
		for i, id := range ids {
			switch outcome, found := c.found[id]; {
			case found:
				b.outcomes[i] = replay[R](outcome)
			case b.outcomes[i].Err == nil:
				fresh = append(fresh, i)
			case id != "":
				c.set(id, encodeRejection(b.outcomes[i].Err))
			}
		}
		if len(fresh) == 0 {
			return nil
		}
		return b.call(ctx, t, ids, fresh)
	})
}

// call runs the handler on some of the jobs.
func (b *delivery[T, A, R]) call(ctx context.Context, t *transaction, ids []string, fresh []int) error {
	batch := make([]*jobs.Job[A], len(fresh))
	for n, i := range fresh {
		batch[n] = b.batch[i]
	}
	var before int64
	if b.watched {
		var err error
		if before, err = t.countWrites(ctx); err != nil {
			return err
		}
	}
	outcomes, err := b.fn(ctx, b.db.tx(t), batch)
	if err != nil && len(b.batch) > 1 {
		return err
	}
	if err != nil {
		outcomes = []jobs.Outcome[R]{{Err: err}}
	}
	if len(outcomes) != len(batch) {
		return fmt.Errorf("the handler gave %d outcomes for %d jobs", len(outcomes), len(batch))
	}
	var failures []error
	misled := false // the handler has taken a job for a success that is none
	for n, i := range fresh {
		outcome := outcomes[n]
		if outcome.Err == nil {
			var result []byte
			result, outcome.Err = jobs.EncodeResult(outcome.Result)
			t.claim.set(ids[i], append([]byte{succeeded}, result...))
			misled = misled || outcome.Err != nil
		}
		if err := t.classify(outcome.Err); mustRequeue(err) {
			return err
		}
		if b.outcomes[i] = outcome; outcome.Err != nil {
			failures = append(failures, outcome.Err)
		}
	}
	switch {
	case len(failures) == 0:
		return nil
	case len(b.batch) == 1 && encodeRejection(failures[0]) == nil:
		return failures[0]
	case len(failures) == 1:
		return errSomeFailed
	case misled:
		return errEntangled
	case t.writesAddUp && !b.watched:
		return errUnwatched
	}
	// Failures after the first stand only if no job can have left a write or an aborted transaction to the next.
	if after, err := t.countWrites(ctx); err != nil || after != before {
		return errEntangled
	}
	return errSomeFailed
}

// countWrites returns a number that rises when the handler writes.
func (t *transaction) countWrites(ctx context.Context) (total int64, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err = t.Do(ctx, t.query().each(t.writes, func(row backend.Row) error {
		var name string
		var n int64
		err := row.Scan(&name, &n)
		total += n
		return err
	}))
	return total, err
}
