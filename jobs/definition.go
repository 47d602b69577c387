package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
	"unicode"

	"github.com/lockstep-scheduler/lockstep/internal/keytemplate"
	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// DefaultQueue is the queue of a definition that names none.
const DefaultQueue = "default"

const (
	defaultAttempts = 10
	maxPriority     = 100
	ratePrefix      = "lockstep:rate:"
	maxName         = 200
)

// A Definition declares a kind of job, with arguments A and result R, both kept
// as JSON. It is all that a producer needs.
type Definition[A, R any] struct {
	Name  string
	Queue string
	// Priority is from -100 to 100. Within a queue, higher goes first.
	Priority int

	// Lock is what the job must hold to run. It waits for ever unless the spec
	// has a Wait, after which it is skipped. A fixed lease is also its timeout.
	Lock locking.Spec[A]
	// Rate limits how often jobs start. They wait for it parked, as for a lock.
	Rate Rate
	// Unique refuses duplicates of a job.
	Unique Unique

	// StartWithin is the default for the option [StartWithin].
	StartWithin time.Duration
	// Timeout bounds each attempt. By default nothing does.
	Timeout time.Duration
	// Attempts is how often the job may fail before it is dead. The default is 10.
	Attempts int
	// Backoff gives the delay after a failed attempt, counted from 1. The default
	// doubles from a second up to an hour, less a random part of up to half.
	Backoff func(attempt int) time.Duration
	// KeepPlace keeps later jobs for the same keys behind one that backs off.
	KeepPlace bool
	// CountInterruptions has a crash, a shutdown or a lost hold cost an attempt,
	// for work that is not safe to repeat when half done.
	CountInterruptions bool
	// OnFailure is enqueued when the job is dead, even if it died with its process.
	// In a namespace with several partitions it cannot be Unique.
	OnFailure *Definition[Failure, None]
}

// A Rate lets Limit jobs start in any period of Per, across all nodes.
type Rate struct {
	// Key is a template. Jobs of any kind that give the same key share the
	// limit. By default all the jobs of this kind do.
	Key   string
	Limit int
	Per   time.Duration
}

// Unique makes a job's duplicates return its ID in place of being enqueued. By
// default that lasts until the job has ended.
type Unique struct {
	// Key is a template. Jobs of this kind that give the same key are duplicates.
	Key string
	// UntilStarted accepts a duplicate as soon as the job runs.
	UntilStarted bool
	// For refuses duplicates for this long from the enqueue, even once the job
	// has succeeded or been rejected.
	For time.Duration
}

// Validate checks the definition, and its templates against A.
func (d Definition[A, R]) Validate() error {
	if err := d.check(); err != nil {
		return fmt.Errorf("job %q: %w", d.Name, err)
	}
	return nil
}

func (d *Definition[A, R]) check() error {
	if err := cmp.Or(CheckName("name", d.Name), CheckName("queue", cmp.Or(d.Queue, DefaultQueue)), checkPriority(d.Priority)); err != nil {
		return err
	}
	switch {
	case d.Attempts < 0 || d.Timeout < 0 || d.StartWithin < 0 || d.Unique.For < 0:
		return errors.New("attempts and times cannot be negative")
	case d.Rate != Rate{} && (d.Rate.Limit < 1 || d.Rate.Per < time.Millisecond):
		return errors.New("a rate needs a Limit of at least 1 and a Per of at least 1ms")
	case d.Unique != Unique{} && d.Unique.Key == "":
		return errors.New("uniqueness needs a Key")
	case d.Unique.UntilStarted && d.Unique.For != 0:
		return errors.New("uniqueness has both UntilStarted and For")
	case d.OnFailure != nil && d.OnFailure.Name == d.Name:
		return errors.New("a job cannot follow its own failure")
	}
	for _, template := range []string{d.Rate.Key, d.Unique.Key} {
		if template != "" {
			if _, err := keytemplate.Cached[A](template); err != nil {
				return err
			}
		}
	}
	if spec := &d.Lock; !spec.IsZero() || spec.Shared || spec.Permits != 0 || spec.Lease != 0 || spec.AtLeast != 0 {
		return spec.Validate()
	}
	return nil
}

// CheckName returns why a name cannot be that of a job, a queue, a schedule or a workflow.
func CheckName(what, name string) error {
	odd := func(r rune) bool { return r == '/' || r == '%' || unicode.IsSpace(r) || unicode.IsControl(r) }
	if name == "" || name == store.None || len(name) > maxName || strings.ContainsFunc(name, odd) {
		return fmt.Errorf("the %s %.220q must be 1 to %d bytes, with no spaces, / or %%", what, name, maxName)
	}
	return nil
}

func checkPriority(priority int) error {
	if priority < -maxPriority || priority > maxPriority {
		return fmt.Errorf("priority %d is outside -%d to %d", priority, maxPriority, maxPriority)
	}
	return nil
}

var defaultBackoff = Doubling(time.Second, time.Hour)

// Doubling returns a backoff that doubles from first up to longest, less a random part of up to half.
func Doubling(first, longest time.Duration) func(attempt int) time.Duration {
	return func(attempt int) time.Duration {
		delay := max(longest, 0)
		if doublings := max(attempt-1, 0); first <= delay>>doublings {
			delay = max(first, 0) << doublings
		}
		return delay - rand.N(delay/2+1)
	}
}

// locks returns all that a job waits for, sorted.
func (d *Definition[A, R]) locks(args A) (locks []store.Lock, err error) {
	if !d.Lock.IsZero() {
		request, err := d.Lock.Request(args)
		if err != nil {
			return nil, err
		}
		locks = request.Locks()
	}
	if d.Rate.Limit > 0 {
		keys := []string{d.Name}
		if d.Rate.Key != "" {
			if keys, err = fill(d.Rate.Key, args); err != nil {
				return nil, err
			}
		}
		for _, key := range keys {
			locks = append(locks, store.Lock{Key: ratePrefix + key, Mode: store.Rate(d.Rate.Limit, d.Rate.Per)})
		}
	}
	return store.Normalize(locks)
}

func fill[A any](text string, args A) ([]string, error) {
	template, err := keytemplate.Cached[A](text)
	if err != nil {
		return nil, err
	}
	return template.Keys(args)
}
