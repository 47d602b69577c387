package jobs

import (
	"errors"
	"fmt"
	"time"
)

// A Rejection is a final, ordinary "no", such as sold out. A job that returns
// one is neither retried nor dead, and errors.Is matches it in whoever awaits the job.
type Rejection string

func (r Rejection) Error() string { return string(r) }

// Permanent has the job that returns it be dead at once, with no retry.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanent{err}
}

// Snooze has the job that returns it run again after d. It costs no attempt.
func Snooze(d time.Duration) error { return &snooze{d} }

// RetryAfter has the job that returns it fail with err, and wait d in place of its backoff.
func RetryAfter(d time.Duration, err error) error { return &retryAfter{err, d} }

// Requeue sends the job that returns it back in line with its ticket, because
// of err. It costs no attempt, so it is only for causes that pass by themselves.
func Requeue(err error) error { return &requeue{err} }

type (
	permanent  struct{ error }
	requeue    struct{ error }
	snooze     struct{ delay time.Duration }
	retryAfter struct {
		error
		delay time.Duration
	}
)

func (e *permanent) Unwrap() error  { return e.error }
func (e *requeue) Unwrap() error    { return e.error }
func (e *retryAfter) Unwrap() error { return e.error }
func (e *snooze) Error() string     { return fmt.Sprintf("snoozed for %v", e.delay) }

// The causes with which a handler's context is cancelled, besides locking.ErrLost.
var (
	ErrCancelled = errors.New("the job was cancelled")
	ErrTimeout   = errors.New("the job timed out")
	ErrShutdown  = errors.New("the worker is shutting down")
)

// The errors of enqueueing and awaiting, besides [ErrCancelled] and a [Rejection].
var (
	ErrDead     = errors.New("the job is dead")
	ErrSkipped  = errors.New("the job was skipped: its keys were busy")
	ErrExpired  = errors.New("the job did not start in time")
	ErrNotFound = errors.New("no such job")
	ErrFull     = errors.New("redis is out of memory")
)

// A Failure tells a follow-up job about a job that is dead.
type Failure struct {
	ID       ID     `json:"id"`
	Job      string `json:"job"` // the definition's name
	Error    string `json:"error"`
	Output   string `json:"output"`
	Attempts int    `json:"attempts"`
}

// IsFailure reports whether a handler's error is more than a [Rejection], [Snooze] or [Requeue].
func IsFailure(err error) bool {
	_, forGood := errors.AsType[*permanent](err)
	_, rejection := errors.AsType[Rejection](err)
	_, snoozed := errors.AsType[*snooze](err)
	_, back := errors.AsType[*requeue](err)
	return forGood || err != nil && !rejection && !snoozed && !back
}
