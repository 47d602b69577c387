package contestant

import (
	"context"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

// A Job is the arguments of every job. All contestants store it as JSON.
type Job struct {
	N   int
	Key string `json:",omitempty"` // the key to hold, in a System that locks
	Pad string `json:",omitempty"`
}

// A Queue is one node's view of a cell's job queue.
type Queue interface {
	Enqueue(context.Context, Job) error
	// Load enqueues by the quickest way that keeps the jobs' order, give or take a few dozen places.
	Load(context.Context, []Job) error
	// Work runs jobs until ctx ends, and returns once their outcomes are stored.
	Work(ctx context.Context, slots int, handle func(Job)) error
	// Unfinished asks the store how many jobs have not succeeded.
	Unfinished(context.Context) (int, error)
}

// A System is a job queue, alone or with a lock that each job holds while it runs.
type System struct {
	harness.Contestant
	Open func(context.Context, *harness.Cell) (Queue, error)
}
