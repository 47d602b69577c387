package workflow

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A Task is a job that takes an A, whatever its result. [Job] makes one.
type Task[A any] struct{ task *task }

// A task is a job's definition without its types.
type task struct {
	kind, queue string
	priority    int
	startWithin time.Duration
	invalid     error
	// locks is nil if the job has none. It gives none for arguments that are bad,
	// which the job's own worker then reports.
	locks func(args json.RawMessage) []store.Lock
}

// Job returns a job as a [Node] takes it.
func Job[A, R any](d jobs.Definition[A, R]) Task[A] {
	t := &task{kind: d.Name, queue: cmp.Or(d.Queue, jobs.DefaultQueue), priority: d.Priority, startWithin: d.StartWithin, invalid: d.Validate()}
	if !d.Lock.IsZero() || d.Rate.Limit > 0 {
		t.locks = func(text json.RawMessage) []store.Lock {
			defer func() { _ = recover() }()
			var args A
			if json.Unmarshal(text, &args) != nil {
				return nil
			}
			s, _ := d.Submission(args)
			return s.Locks
		}
	}
	return Task[A]{t}
}

// field returns the task as graphs.lua has it.
func (t *task) field() string {
	if t == nil {
		return store.None
	}
	lane, rank, _ := spec(jobs.Submission{Kind: t.kind, Queue: t.queue, Priority: t.priority}, nil)
	return store.Millis(t.startWithin) + "," + rank + "," + lane
}

// request returns what a job of the task that lives in a partition asks for there.
func (t *task) request(args json.RawMessage, home *store.Partition) string {
	if t.locks == nil {
		return ""
	}
	_, _, request := spec(jobs.Submission{Locks: t.locks(args)}, home)
	return request
}

// spec returns fields of a job's record, as package jobs writes them.
func spec(s jobs.Submission, home *store.Partition) (lane, rank, request string) {
	fields := strings.SplitN(s.Op(home)[2], " ", 5)
	return fields[0], fields[1], fields[4]
}
