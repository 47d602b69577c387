// Package watchdog renews all the leases of a node in a few calls, and tells an
// owner that its lease is lost before Redis can grant the keys to anyone else.
package watchdog

import (
	"container/heap"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// The causes of a loss, besides [store.ErrClosed].
var (
	ErrLapsed  = errors.New("its lease could not be renewed in time")
	ErrExpired = errors.New("its fixed lease is over")
	ErrRefused = errors.New("it was revoked, or Redis no longer has it")
)

// renewalsPerCall keeps a script short.
const renewalsPerCall = 500

// topUpDelay is how soon a lease that begins short, as after a hand-over, gets its
// full length. Most holds that others wait for end sooner, and need no renewal.
const topUpDelay = 100 * time.Millisecond

// A Watchdog has one timer and no goroutine of its own. Its zero value is ready.
type Watchdog struct {
	mu     sync.Mutex
	leases leases
	timer  *time.Timer
	armed  time.Time // when the timer fires; zero if it does not
	closed bool
}

// Watch starts keeping a lease. It reports false if the watchdog is closed.
func (w *Watchdog) Watch(l *Lease) bool {
	now := time.Now()
	if l.plan(now); !l.Fixed && l.expires.Sub(now) < l.Length/2 && l.wake.Sub(now) > topUpDelay {
		l.wake = now.Add(topUpDelay)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return false
	}
	heap.Push(&w.leases, l)
	w.arm()
	return true
}

// Drop stops keeping a lease, and reports whether it had lasted until now.
func (w *Watchdog) Drop(l *Lease) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.place == 0 {
		return false
	}
	heap.Remove(&w.leases, l.place-1)
	return time.Until(l.expires) > 0
}

// Check returns why a lease has run out, or nil. It reads the clock, so it is
// right even in a process that has just been resumed.
func (w *Watchdog) Check(l *Lease) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Until(l.expires) > 0 {
		return nil
	}
	return l.overdue()
}

func (l *Lease) overdue() error {
	if l.Fixed {
		return ErrExpired
	}
	return ErrLapsed
}

// Hasten has a lease renewed within d.
func (w *Watchdog) Hasten(l *Lease, d time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if soon := time.Now().Add(d); l.place > 0 && !l.Fixed && soon.Before(l.wake) {
		l.wake = soon
		heap.Fix(&w.leases, l.place-1)
		w.arm()
	}
}

// Close loses every lease.
func (w *Watchdog) Close() {
	w.mu.Lock()
	w.closed = true
	var lost []*Lease
	for len(w.leases) > 0 {
		lost = append(lost, heap.Pop(&w.leases).(*Lease))
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.mu.Unlock()
	for _, l := range lost {
		l.Owner.Lost(store.ErrClosed)
	}
}

func (w *Watchdog) arm() {
	if len(w.leases) == 0 || !w.armed.IsZero() && !w.leases[0].wake.Before(w.armed) {
		return
	}
	w.armed = w.leases[0].wake
	if w.timer == nil {
		w.timer = time.AfterFunc(time.Until(w.armed), w.fire)
	} else {
		w.timer.Reset(time.Until(w.armed))
	}
}

type renewal struct {
	lease *Lease
	part  *Part
}

// fire loses the leases that have expired, and tries to renew those that are
// due or nearly so. It never waits for Redis.
func (w *Watchdog) fire() {
	var lost, due []*Lease
	w.mu.Lock()
	now := time.Now()
	for len(w.leases) > 0 {
		l := w.leases[0]
		if !now.Before(l.expires) {
			lost = append(lost, heap.Pop(&w.leases).(*Lease))
		} else if early := l.wake.Sub(now); l.wake.Before(l.expires) && early <= l.Length/30 {
			due = append(due, heap.Pop(&w.leases).(*Lease))
		} else {
			break
		}
	}
	renewals := map[*store.Partition][]renewal{}
	for _, l := range due {
		// The next try, should this one fail or hang.
		if l.wake = now.Add(min(l.Length/10, time.Second)); l.wake.After(l.expires) {
			l.wake = l.expires
		}
		heap.Push(&w.leases, l)
		for i := range l.Parts {
			part := &l.Parts[i]
			renewals[part.Partition] = append(renewals[part.Partition], renewal{l, part})
		}
	}
	w.armed = time.Time{}
	w.arm()
	w.mu.Unlock()
	for _, l := range lost {
		l.Owner.Lost(l.overdue())
	}
	for p, list := range renewals {
		if p != nil {
			go w.renew(p, list)
		}
	}
}

func (w *Watchdog) renew(p *store.Partition, renewals []renewal) {
	ctx, cancel := context.WithTimeout(context.Background(), store.Patience)
	defer cancel()
	for chunk := range slices.Chunk(renewals, renewalsPerCall) {
		ops := make([]store.Op, len(chunk))
		for i, r := range chunk {
			ops[i] = r.lease.Owner.Renewal(r.part)
		}
		sent := time.Now()
		replies, err := p.Once(ctx, ops)
		if err != nil {
			return
		}
		for _, l := range w.record(chunk, replies, sent) {
			l.Owner.Lost(ErrRefused)
		}
	}
}

// record takes in the replies to renewals, and returns the leases that they ended.
func (w *Watchdog) record(renewals []renewal, replies []string, sent time.Time) (lost []*Lease) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for i, r := range renewals {
		l := r.lease
		switch until := sent.Add(l.Length); {
		case l.place == 0 || !now.Before(l.expires) || store.Failed(replies[i]):
			continue
		case replies[i] == "lost":
			r.part.Until = time.Time{}
		case until.After(r.part.Until):
			r.part.Until = until
		}
		expires, wake := l.expires, l.wake
		if l.plan(now); !now.Before(l.expires) {
			lost = append(lost, heap.Remove(&w.leases, l.place-1).(*Lease))
			continue
		}
		if !l.expires.After(expires) && wake.Before(l.wake) {
			l.wake = wake // other parts are still to be renewed
		}
		heap.Fix(&w.leases, l.place-1)
	}
	w.arm()
	return lost
}
