package jobs

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// The outcomes of an attempt after which the job runs again. The others are the states that end a job.
const (
	Failed      = "failed"
	Snoozed     = "snoozed"
	Interrupted = "interrupted" // by a shutdown, a lost hold or [Requeue]
	Crashed     = "crashed"     // its lease lapsed
)

// A Report says what came of an attempt, or how a job ended without one.
type Report struct {
	Outcome   string        `json:"outcome"`
	Attempt   int           `json:"attempt,omitzero"`
	Node      string        `json:"node,omitzero"`
	Started   time.Time     `json:"started,omitzero"`
	QueueWait time.Duration `json:"queue_wait_ns"`
	LockWait  time.Duration `json:"lock_wait_ns"`
	RunTime   time.Duration `json:"run_time_ns"`
	// Result is the handler's, or the text of its [Rejection].
	Result json.RawMessage `json:"result,omitzero"`
	Error  string          `json:"error,omitzero"`
	Output string          `json:"output,omitzero"`
}

// encode returns one line: the numbers, then the result, error and output as JSON, apart by tabs.
func (r *Report) encode() string {
	var room [192]byte
	line := append(room[:0], r.Outcome...)
	line = strconv.AppendInt(append(line, ' '), int64(r.Attempt), 10)
	line = append(append(line, ' '), r.Node...)
	for _, n := range [...]int64{r.Started.UnixMilli(), r.QueueWait.Microseconds(), r.LockWait.Microseconds(), r.RunTime.Microseconds()} {
		line = strconv.AppendInt(append(line, ' '), n, 10)
	}
	line = append(append(line, '\t'), r.Result...)
	if r.Error != "" || r.Output != "" {
		for _, text := range []string{r.Error, r.Output} {
			quoted, _ := json.Marshal(text) // a string
			line = append(append(line, '\t'), quoted...)
		}
	}
	return string(line)
}

func parseReport(line string) (r Report) {
	parts := store.Fields{Rest: line}
	f := store.Fields{Rest: parts.Until('\t')}
	r.Outcome, r.Attempt, r.Node, r.Started = f.Next(), int(f.Int()), f.Next(), f.Time()
	for _, d := range []*time.Duration{&r.QueueWait, &r.LockWait, &r.RunTime} {
		*d = time.Duration(f.Int()) * time.Microsecond
	}
	if result := parts.Until('\t'); result != "" {
		r.Result = json.RawMessage(result)
	}
	for _, text := range []*string{&r.Error, &r.Output} {
		if quoted := parts.Until('\t'); quoted != "" {
			_ = json.Unmarshal([]byte(quoted), text) // encode wrote it
		}
	}
	return r
}

func (r *Report) final() bool { return r.Outcome == string(Succeeded) || r.Err() != nil }

// Err returns the error of a job that ended with this report without success.
func (r *Report) Err() error {
	switch State(r.Outcome) {
	case Rejected:
		var rejection Rejection
		_ = json.Unmarshal(r.Result, &rejection) // the worker wrote it
		return &rejected{rejection, r.Error}
	case Dead:
		return fmt.Errorf("%w: %s", ErrDead, r.Error)
	case Cancelled:
		return ErrCancelled
	case Skipped:
		return ErrSkipped
	case Expired:
		return ErrExpired
	}
	return nil
}

// rejected is a rejection with the words that the handler wrapped it in.
type rejected struct {
	Rejection
	message string
}

func (e *rejected) Error() string { return e.message }
func (e *rejected) Unwrap() error { return e.Rejection }
