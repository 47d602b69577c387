// Package workflow runs graphs of jobs, sleeps and signals, and undoes the
// finished steps of a run that fails.
//
// A run is itself a job, of the workflow's name, that lasts until its last step
// or undo has ended. So it can be scheduled, made unique, enqueued in a
// transaction and awaited like any other.
package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// Queue is the queue of the runs themselves. Pausing it keeps new runs from beginning.
const Queue = "workflows"

// The rejections of a run that has been undone because its time ran out.
const (
	ErrTimeout  = jobs.Rejection("the run timed out")
	ErrNoSignal = jobs.Rejection("the signal did not come in time")
)

var (
	// ErrStuck means that an undo has failed, and the run waits for [Client.Retry].
	ErrStuck = errors.New("the run is stuck")
	// ErrNotFound means that no run has an ID, or that it has been trimmed.
	ErrNotFound = errors.New("no such run")
)

// A Definition declares a workflow, with input A and result R, both kept as JSON.
type Definition[A, R any] struct {
	Name string
	// Timeout bounds a run from when it has its keys. It is then undone. By default nothing does.
	Timeout time.Duration
	// Lock is what a run holds from start to end, undo included. It needs a
	// Timeout, and is held for twice that at most. It cannot have a Lease.
	Lock locking.Spec[A]
	// Unique refuses duplicates of a run.
	Unique jobs.Unique
	// Steps wires the graph from the run's input, and returns the step that has
	// its result. It only describes, and must give the same graph each time.
	// A run succeeds once every step has, whether or not the result needs it.
	Steps func(input Step[A]) Step[R]
}

// Validate checks the definition, its graph and the jobs in it.
func (d Definition[A, R]) Validate() error {
	_, err := d.graph()
	return err
}

func (d *Definition[A, R]) graph() (g *graph, err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("its Steps panicked: %v", value)
		}
		if err != nil {
			err = fmt.Errorf("workflow %q: %w", d.Name, err)
		}
	}()
	switch {
	case d.Steps == nil:
		return nil, errors.New("it has no Steps")
	case d.Timeout < 0:
		return nil, errors.New("its Timeout is negative")
	case !d.Lock.IsZero() && d.Timeout == 0:
		return nil, errors.New("a workflow that holds keys needs a Timeout, which bounds how long it can keep them")
	case d.Lock.Lease != 0:
		return nil, errors.New("its Lock cannot have a Lease: the Timeout bounds how long it keeps its keys")
	}
	if err := cmp.Or(jobs.CheckName("name", d.Name+internalSuffix), errors.Unwrap(d.job().Validate())); err != nil {
		return nil, err
	}
	g = newGraph(d.Name)
	result := d.Steps(Step[A]{g.input()})
	return g, g.close(result.link)
}

// job returns the definition of a run's own job.
func (d *Definition[A, R]) job() jobs.Definition[A, R] {
	return jobs.Definition[A, R]{Name: d.Name, Queue: Queue, Lock: d.Lock, Unique: d.Unique}
}

// Submission returns the job that starts a run, for a schedule or an outbox.
func (d Definition[A, R]) Submission(input A, options ...jobs.Option) (jobs.Submission, error) {
	if err := d.Validate(); err != nil {
		return jobs.Submission{}, err
	}
	return submission(d.job(), input, options)
}

func submission[A, R any](job jobs.Definition[A, R], input A, options []jobs.Option) (jobs.Submission, error) {
	s, err := job.Submission(input, options...)
	if err != nil {
		return jobs.Submission{}, fmt.Errorf("workflow %q: %w", job.Name, errors.Unwrap(err))
	}
	if s.Queue != Queue {
		return jobs.Submission{}, fmt.Errorf("workflow %q: a run cannot be put in queue %q: its steps' jobs have queues of their own", job.Name, s.Queue)
	}
	return s, nil
}

// Start starts a run and returns its ID; for a duplicate, the first run's. It is
// sent to a [*jobs.Client] at once, and to a transaction only if that commits.
func (d Definition[A, R]) Start(ctx context.Context, to jobs.Enqueuer, input A, options ...jobs.Option) (jobs.ID, error) {
	s, err := d.Submission(input, options...)
	if err != nil {
		return "", err
	}
	return submit(ctx, to, s)
}

func submit(ctx context.Context, to jobs.Enqueuer, s jobs.Submission) (jobs.ID, error) {
	ids, err := to.Submit(ctx, []jobs.Submission{s})
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// Await returns a run's result once it has ended. If it did not succeed it has
// been undone, and the error matches a step's [jobs.Rejection], [ErrTimeout],
// [ErrNoSignal], [jobs.ErrCancelled] or [jobs.ErrDead]; unless it matches [ErrStuck].
func (d Definition[A, R]) Await(ctx context.Context, client *jobs.Client, id jobs.ID) (R, error) {
	result, err := d.job().Await(ctx, client, id)
	if errors.Is(err, jobs.ErrNotFound) {
		return result, fmt.Errorf("%s %s: %w", d.Name, id, ErrNotFound)
	}
	if errors.Is(err, jobs.ErrDead) {
		run, unread := NewClient(client).summary(ctx, id)
		if unread != nil {
			return result, unread
		}
		if run.State == Stuck {
			return result, fmt.Errorf("%s %s: %w: %s", d.Name, id, ErrStuck, run.Error)
		}
	}
	return result, err
}
