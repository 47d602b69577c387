package workflow

import (
	"encoding/json"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A State is where a run is in its life.
type State string

// The states of a run. In the last six it has ended, and in all but Succeeded it has been undone.
const (
	Waiting   State = "waiting" // for its time, its keys or a worker
	Running   State = "running"
	Undoing   State = "undoing"
	Stuck     State = "stuck" // it has something left to undo, and stays until retried or deleted
	Succeeded State = "succeeded"
	Rejected  State = "rejected"
	TimedOut  State = "timed_out" // the run, or a wait for a signal
	Cancelled State = "cancelled"
	Failed    State = "failed"  // a step has died; it stays until retried or deleted
	Skipped   State = "skipped" // it never began: its keys were busy, or it did not start in time
)

// States returns all the states of a run.
func States() []State {
	return []State{Waiting, Running, Undoing, Stuck, Succeeded, Rejected, TimedOut, Cancelled, Failed, Skipped}
}

// A Summary is a run as a list shows it. Its times are by Redis's clock.
type Summary struct {
	ID       jobs.ID   `json:"id"`
	Workflow string    `json:"workflow"`
	State    State     `json:"state"`
	Enqueued time.Time `json:"enqueued"`
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
	// Done of Total steps have succeeded, undone or not. A list's items do not count.
	Done  int `json:"done"`
	Total int `json:"total"`
	// Retries counts how often it has started over.
	Retries int `json:"retries,omitzero"`
	// Preview is the start of its input.
	Preview string `json:"preview,omitzero"`
	// Error says why it failed, or which undo did.
	Error string `json:"error,omitzero"`
}

// A Run is all that Redis has of a run.
type Run struct {
	Summary
	Input  json.RawMessage `json:"input"`
	Result json.RawMessage `json:"result,omitzero"`
	// Keys are those that it holds from start to end, or waits for.
	Keys []string `json:"keys,omitzero"`
	// Steps has each step after those that it follows. It is empty until the run begins.
	Steps []StepInfo `json:"steps"`
}

// A Kind is what a step does.
type Kind string

// The kinds of step.
const (
	JobStep    Kind = "job"
	EachStep   Kind = "each"
	JoinStep   Kind = "join" // or a Map
	AllStep    Kind = "all"
	SleepStep  Kind = "sleep"
	SignalStep Kind = "signal"
)

// A StepState is where a step, or its undo, is in its life. One whose job was
// skipped or has expired has that [jobs.State].
type StepState string

// The states of a step. An undo is running, settling, succeeded or failed.
const (
	StepPending   StepState = "pending"
	StepRunning   StepState = "running"  // its job is enqueued, or it sleeps or waits
	StepSettling  StepState = "settling" // its job has ended badly, and is asked whether it had committed
	StepSucceeded StepState = "succeeded"
	StepRejected  StepState = "rejected"
	StepTimedOut  StepState = "timed_out"
	StepCancelled StepState = "cancelled"
	StepFailed    StepState = "failed"
)

// A StepInfo is a step of a run.
type StepInfo struct {
	Name string `json:"name"`
	Kind Kind   `json:"kind"`
	// After names the steps that it follows: the edges of the graph.
	After []string  `json:"after"`
	State StepState `json:"state"`
	// Job is the name of the job that it runs. JobID leads to that job's attempts and result.
	Job   string  `json:"job,omitzero"`
	JobID jobs.ID `json:"job_id,omitzero"`
	// Signal is what it waits for, and Signalled whether the run has it.
	Signal    string `json:"signal,omitzero"`
	Signalled bool   `json:"signalled,omitzero"`
	// Wait is how long it sleeps, or may wait for its signal.
	Wait    time.Duration `json:"wait_ns,omitzero"`
	Started time.Time     `json:"started,omitzero"`
	Ended   time.Time     `json:"ended,omitzero"`
	Undo    *UndoInfo     `json:"undo,omitzero"`
	// Items are the jobs of an [Each], once its list is known.
	Items []StepInfo `json:"items,omitzero"`
}

// An UndoInfo is the undo of a step. Its state is empty until it begins.
type UndoInfo struct {
	Job   string    `json:"job"`
	JobID jobs.ID   `json:"job_id,omitzero"`
	State StepState `json:"state,omitzero"`
}
