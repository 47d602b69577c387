package locking

import (
	"context"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/watchdog"
)

// An Adoption describes keys that Redis granted together with a job. Like the
// rest of this file, it is for Lockstep's own packages.
type Adoption struct {
	Name    string
	Locks   []store.Lock // sorted by key
	Nesting string
	Parts   []watchdog.Part
	Lease   time.Duration
	Fixed   bool
	AtLeast time.Duration
	Waited  time.Duration
	Owner   Adopter
}

// An Adopter renews and frees the keys of an [Adoption].
type Adopter interface {
	// Renewal returns the operation that renews a part, given a plain hold's.
	Renewal(part *watchdog.Part, plain store.Op) store.Op
	// Ended is called when nothing uses the keys any more. They are to be kept
	// for keep, or left to lapse if they were abandoned.
	Ended(keep time.Duration, abandoned bool)
}

// Adopt returns a hold on keys that were granted with a job, and the function
// that cancels its context. It is for Lockstep's own packages.
func (l *Locker) Adopt(ctx context.Context, a *Adoption) (*Hold, context.CancelCauseFunc) {
	h := newHold(ctx, a.Locks)
	g := &grant{locker: l, name: a.Name, locks: a.Locks, since: time.Now(), atLeast: a.AtLeast, adopted: a}
	g.lease = watchdog.Lease{Parts: a.Parts, Length: a.Lease, Fixed: a.Fixed}
	if len(a.Locks) > 0 {
		l.observe(Granted, a.Name, g.since.Add(-a.Waited))
	}
	h.grants = append(h.grants, g)
	g.start(h)
	return h, h.cancel
}

// Store returns the locker's access to Redis. It is for Lockstep's own packages.
func (l *Locker) Store() *store.Store { return l.store }

// Config returns the locker's configuration, with the defaults for times filled in.
func (l *Locker) Config() Config { return l.config }

// Locks returns the request's keys and modes. It is for Lockstep's own packages.
func (r Request) Locks() []store.Lock { return r.locks }
