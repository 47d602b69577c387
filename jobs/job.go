// Package jobs runs typed jobs on Redis, each together with the locks that it declares.
//
// A [Definition] names a kind of job. A [Client] enqueues and awaits jobs, and
// a [Worker] runs them. A job that waits for its keys is parked in Redis, and
// costs no worker slot, connection or attempt.
package jobs

import (
	"iter"
	"time"
)

// None is the argument or result of a job that has none. Its value is nil.
type None *struct{}

// A Job is what a handler is given.
type Job[A any] struct {
	Delivery
	Args A
}

// A Delivery is what is known of a job besides its arguments.
type Delivery struct {
	ID    ID
	Kind  string // the definition's name
	Queue string
	// Attempt counts from 1. Lock waits, snoozes and shutdowns do not raise it.
	Attempt int
	// Tick is the scheduled time, for a job that a schedule made.
	Tick time.Time
	// Baggage is what came with the job from [Submission.Baggage].
	Baggage map[string]string
	// QueueWait and LockWait are how long this attempt waited for a worker, and for its keys.
	QueueWait, LockWait time.Duration

	output   string
	delegate []string
	others   []*attempt // of the batch that it heads
}

// Batch gives a [Middleware] this job, and then the others of its batch.
func (d *Delivery) Batch() iter.Seq[*Delivery] {
	return func(yield func(*Delivery) bool) {
		for i, more := 0, yield(d); more && i < len(d.others); i++ {
			more = yield(d.others[i].Delivery)
		}
	}
}

// SetOutput keeps text with this attempt's report, cut to its last 64 KiB.
func (d *Delivery) SetOutput(text string) { d.output = text[max(len(text)-maxOutput, 0):] }

// An Outcome is what came of one job of a batch.
type Outcome[R any] struct {
	Result R
	Err    error
}

// A State is where a job is in its life.
type State string

// The states of a job that has not ended.
const (
	Delayed State = "delayed" // not due yet, or backing off
	Queued  State = "queued"  // waits for a worker
	Parked  State = "parked"  // stands in line for its keys
	Running State = "running"
)

// The states that a job ends in.
const (
	Succeeded State = "succeeded"
	Rejected  State = "rejected"
	Cancelled State = "cancelled"
	Skipped   State = "skipped" // its keys were busy for longer than it would wait
	Expired   State = "expired" // it did not start in time
	Dead      State = "dead"    // it failed for good, and stays until retried or deleted
)

// Ended reports whether a job in this state runs no more.
func (s State) Ended() bool { return s != Delayed && s != Queued && s != Parked && s != Running }

const (
	maxPayload = 1 << 20 // of arguments or a result, as JSON
	maxOutput  = 64 << 10
	maxError   = 8 << 10
)
