package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/locking"
)

const maxBatch = 1000

// A handler is a definition and its function, with their types erased.
type handler struct {
	name, queue        string
	batch              int
	lease, atLeast     time.Duration
	fixed              bool
	wait               string // as parking.lua takes it
	timeout            time.Duration
	attempts           int
	backoff            func(int) time.Duration
	keepPlace          bool
	countInterruptions bool
	onFailure          *Definition[Failure, None]

	// decode sets an attempt's job, delivery and locks.
	decode func(a *attempt, args []byte) error
	// run sets the result or error of each attempt, unless it fails as a whole.
	run func(ctx context.Context, attempts []*attempt) error
}

// Handle has a worker run the jobs of a definition. The context of fn holds
// the job's keys. It may be called while the worker runs.
func Handle[A, R any](w *Worker, d Definition[A, R], fn func(context.Context, *Job[A]) (R, error)) error {
	return register(w, &d, 1, func(ctx context.Context, attempts []*attempt) error {
		result, err := fn(ctx, attempts[0].job.(*Job[A]))
		setOutcome(attempts[0], result, err)
		return nil
	})
}

// HandleBatch is [Handle] for up to size jobs at once, in order, under one hold
// on all their keys. It never waits to fill a batch. fn returns an outcome for
// each job. If it fails as a whole it is called again for each job alone, so it
// must then have had no effect.
func HandleBatch[A, R any](w *Worker, d Definition[A, R], size int, fn func(context.Context, []*Job[A]) ([]Outcome[R], error)) error {
	if size < 1 || size > maxBatch {
		return fmt.Errorf("job %q: a batch has 1 to %d jobs, not %d", d.Name, maxBatch, size)
	}
	return register(w, &d, size, func(ctx context.Context, attempts []*attempt) error {
		batch := make([]*Job[A], len(attempts))
		for i, a := range attempts {
			batch[i] = a.job.(*Job[A])
		}
		outcomes, err := fn(ctx, batch)
		if err != nil {
			return err
		}
		if len(outcomes) != len(attempts) {
			return fmt.Errorf("the handler gave %d outcomes for %d jobs", len(outcomes), len(attempts))
		}
		for i, outcome := range outcomes {
			setOutcome(attempts[i], outcome.Result, outcome.Err)
		}
		return nil
	})
}

func setOutcome[R any](a *attempt, result R, err error) {
	if a.err = err; err == nil {
		a.result, a.err = EncodeResult(result)
	}
}

// EncodeResult returns a result as it is stored, or the permanent failure of a job that returns it.
func EncodeResult[R any](result R) (json.RawMessage, error) {
	encoded, err := json.Marshal(result)
	if err == nil && len(encoded) > maxPayload {
		err = fmt.Errorf("%d bytes are over the limit of 1 MiB", len(encoded))
	}
	if err != nil {
		return nil, Permanent(fmt.Errorf("the result cannot be stored: %w", err))
	}
	return encoded, nil
}

func register[A, R any](w *Worker, d *Definition[A, R], size int, run func(context.Context, []*attempt) error) error {
	err := d.Validate()
	if d.OnFailure != nil {
		err = errors.Join(err, d.OnFailure.Validate())
	}
	if err != nil {
		return err
	}
	h := &handler{
		name: d.Name, queue: cmp.Or(d.Queue, DefaultQueue), batch: size, run: run,
		lease: cmp.Or(d.Lock.Lease, w.client.locker.Config().Watchdog), fixed: d.Lock.Lease != 0, atLeast: d.Lock.AtLeast,
		wait: store.Millis(d.Lock.Wait), timeout: d.Timeout, attempts: cmp.Or(d.Attempts, defaultAttempts),
		backoff: d.Backoff, keepPlace: d.KeepPlace, countInterruptions: d.CountInterruptions, onFailure: d.OnFailure,
	}
	if d.Lock.Wait == 0 || d.Lock.Wait == locking.Forever {
		h.wait = store.None
	}
	if h.backoff == nil {
		h.backoff = defaultBackoff
	}
	h.decode = func(a *attempt, args []byte) (err error) {
		job := &Job[A]{Delivery: *a.Delivery}
		a.job, a.Delivery = job, &job.Delivery
		if err := json.Unmarshal(args, &job.Args); err != nil {
			return fmt.Errorf("the arguments do not decode: %w", err)
		}
		a.locks, err = d.locks(job.Args)
		return err
	}
	return w.add(h)
}

// terms returns the handler's line for claims.claim.
func (h *handler) terms() string {
	return fmt.Sprintf("\n%s %s %s %s %d", h.name, store.Millis(h.lease), store.Millis(max(h.lease, h.atLeast)), h.wait, h.batch)
}
