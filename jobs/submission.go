package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// An Enqueuer takes jobs: a [*Client], or a transaction of package txsync.
type Enqueuer interface {
	// Submit returns an ID for each submission.
	Submit(ctx context.Context, submissions []Submission) ([]ID, error)
}

// A Submission is a job on its way to Redis, made by [Definition.Submission].
// It can be kept as JSON.
type Submission struct {
	ID       ID              `json:"id"`
	Kind     string          `json:"kind"`
	Queue    string          `json:"queue"`
	Priority int             `json:"priority,omitzero"`
	Args     json.RawMessage `json:"args"`
	// Locks is a hint. The worker works them out again from the arguments.
	Locks []store.Lock `json:"locks,omitzero"`
	// Unique has its key filled in.
	Unique      Unique            `json:"unique,omitzero"`
	At          time.Time         `json:"at,omitzero"`
	Delay       time.Duration     `json:"delay,omitzero"`
	StartWithin time.Duration     `json:"start_within,omitzero"`
	Tick        time.Time         `json:"tick,omitzero"`
	Baggage     map[string]string `json:"baggage,omitzero"`
	// Remember has Redis refuse the ID again, even once the job is gone, until [Client.Forget].
	Remember bool `json:"remember,omitzero"`

	// Parent and Nesting tie the job to a schedule or a run. They are for Lockstep's own packages.
	Parent  string `json:"parent,omitzero"`
	Nesting string `json:"nesting,omitzero"`
}

// An Option changes one call's jobs.
type Option func(*Submission)

// After has a job become due after d.
func After(d time.Duration) Option { return func(s *Submission) { s.Delay = d } }

// At has a job become due at t, by Redis's clock.
func At(t time.Time) Option { return func(s *Submission) { s.At = t } }

// StartWithin has a job expire unless it starts within d of becoming due.
func StartWithin(d time.Duration) Option {
	return func(s *Submission) { s.StartWithin = max(d, time.Millisecond) }
}

// Priority overrides the definition's priority.
func Priority(priority int) Option { return func(s *Submission) { s.Priority = priority } }

// InQueue overrides the definition's queue.
func InQueue(queue string) Option { return func(s *Submission) { s.Queue = queue } }

// WithID chooses the job's ID. While Redis has a job with that ID, enqueueing it again does nothing.
func WithID(id ID) Option { return func(s *Submission) { s.ID = id } }

// complete checks the submission, and gives it an ID that puts it beside its
// unique key, or else beside its first lock.
func (s *Submission) complete() error {
	switch {
	case len(s.Args) > maxPayload:
		return fmt.Errorf("the arguments are %d bytes, over the limit of 1 MiB", len(s.Args))
	case len(s.ID) > maxID:
		return fmt.Errorf("the ID is longer than the limit of %d bytes", maxID)
	case s.ID != "" && s.Unique.Key != "":
		return errors.New("a unique job cannot have a chosen ID")
	case len(s.Unique.Key) > store.MaxKeyBytes:
		return errors.New("the unique key is longer than the limit of 1 KiB")
	}
	if s.ID == "" {
		key := s.Unique.Key
		if key == "" && len(s.Locks) > 0 {
			key = s.Locks[0].Key
		}
		s.ID = NewID(key)
	}
	return cmp.Or(CheckName("queue", s.Queue), checkPriority(s.Priority))
}

// extras is what travels with a job besides its arguments.
type extras struct {
	Tick    time.Time         `json:"tick,omitzero"`
	Baggage map[string]string `json:"baggage,omitzero"`
	stepping
}

// stepping is what the Lua of workflows tells the job of a step.
type stepping struct {
	Settles ID       `json:"settles,omitzero"` // the job that this one asks about, in place of running
	Feeds   []string `json:"feeds,omitzero"`   // the kinds with keys that take its result
}

// Op returns the operation that adds the job in a partition: its name, then the
// ID, spec, body and terms of intake.lua. It is for Lockstep's own packages.
func (s *Submission) Op(home *store.Partition) store.Op {
	unique, terms, extra := store.None, "", []byte(nil)
	if s.Unique.Key != "" {
		scope := "f"
		if s.Unique.UntilStarted {
			scope = "s"
		} else if s.Unique.For > 0 {
			scope = store.Millis(s.Unique.For)
		}
		unique = scope + ":" + s.Kind + "/" + store.Escape(s.Unique.Key)
	}
	if s.Remember || s.Unique.Key != "" || s.Delay > 0 || s.StartWithin > 0 || !s.At.IsZero() {
		at := max(s.At.Add(time.Millisecond-1).UnixMilli(), 0)
		terms = strconv.FormatInt(at, 10) + " " + store.Millis(s.Delay) + " " + store.Millis(s.StartWithin) + " " + flag(s.Remember)
	}
	if !s.Tick.IsZero() || len(s.Baggage) > 0 {
		extra, _ = json.Marshal(extras{Tick: s.Tick, Baggage: s.Baggage}) // strings and a time
	}
	spec := s.Queue + "/" + s.Kind + " " + strconv.Itoa(middleRank-s.Priority) + " " + cmp.Or(s.Parent, store.None) +
		" " + unique + " " + homeRequest(home, s.Nesting, s.Locks)
	return store.Op{"intake.enqueue", s.ID.field(), spec, string(extra) + "\t" + string(s.Args), terms}
}

// middleRank keeps every rank at three digits, so that ranks sort as text.
const middleRank = 500

// spanning ends the request of a job that has keys in other partitions too.
const spanning = " +"

// homeRequest returns the request that a job's own partition stores for it.
func homeRequest(home *store.Partition, nesting string, locks []store.Lock) string {
	for i, lock := range locks {
		if home.Has(lock.Key) {
			continue
		}
		own := locks[:i:i]
		for _, lock := range locks[i+1:] {
			if home.Has(lock.Key) {
				own = append(own, lock)
			}
		}
		return store.Encode(nesting, own) + spanning
	}
	return store.Encode(nesting, locks)
}

func flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}
