package locking

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/watchdog"
)

const (
	// waiterLease is how long a dead waiter can hold up a line.
	waiterLease = 5 * time.Second
	// pollEvery is the most that a missed wake-up costs.
	pollEvery = time.Second
	// pauseAfterError keeps a waiter from spinning on a client that fails at once.
	pauseAfterError = 100 * time.Millisecond
	// outageGrace is how long past its wait a request gives a Redis that is known to be failing.
	outageGrace = 500 * time.Millisecond
)

// A waiter gets a grant from Redis.
//
// With its keys in one partition, it stands in their lines and is handed them.
// Otherwise it stands in line in each partition under one ticket, and when told
// that its turn has come it takes all its parts or gives back those it got.
// So it never waits while it holds, and cannot deadlock.
type waiter struct {
	*grant
	deadline time.Time
	patience time.Duration // the waiter's own lease
	terms    string
	ticket   string

	blocked  *watchdog.Part
	standing string        // the waiter's deadline in Redis, which names its last poll
	retry    time.Duration // when the way may be free without anyone saying so
	inFlight []store.Call  // not waited for to the end
	queued   bool          // whether Redis may have anything of the waiter's

	heard     []chan string // by part
	listeners []*store.Listener
}

// obtain fills in the parts of the grant's lease, or leaves nothing in Redis.
func (g *grant) obtain(ctx context.Context, nesting string, deadline time.Time) error {
	if q := g.locker.quorum; q != nil {
		return q.obtain(ctx, g, deadline)
	}
	s := g.locker.store
	partitions, err := s.Open(ctx)
	if err != nil {
		return err
	}
	var room [1]store.Share
	g.lease.Parts = g.onePart[:0]
	for _, share := range partitions.Split(room[:0], g.locks) {
		part := watchdog.Part{Partition: share.Partition, ID: s.NewID(), Request: store.Encode(nesting, share.Locks)}
		g.lease.Parts = append(g.lease.Parts, part)
	}
	w := waiter{grant: g, deadline: deadline, patience: min(waiterLease, max(g.locker.config.Watchdog, 100*time.Millisecond))}
	role := "direct"
	if time.Until(deadline) <= 0 {
		role = "none"
	} else if len(g.lease.Parts) > 1 {
		role = "part"
	}
	w.queued = role != "none"
	w.terms = store.Millis(max(g.lease.Length, g.atLeast)) + " " + role + " " + store.Millis(w.patience) + " " + label(g.name)
	if slices.ContainsFunc(g.lease.Parts, func(part watchdog.Part) bool { return part.Partition.Failing() }) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, max(time.Until(deadline), 0)+outageGrace, ErrUnavailable)
		defer cancel()
	}
	err = w.run(ctx)
	if w.stopListening(); err != nil {
		w.withdraw(ctx)
	}
	return err
}

func (w *waiter) stopListening() {
	for _, listener := range w.listeners {
		listener.Stop()
	}
	w.heard, w.listeners = nil, nil
}

// rename goes on under new IDs, with the same ticket. A yield that got no answer
// may yet arrive, and would free whatever its ID had been granted by then.
func (w *waiter) rename() {
	w.stopListening()
	old := slices.Clone(w.lease.Parts)
	for i := range w.lease.Parts {
		w.lease.Parts[i].ID = w.locker.store.NewID()
	}
	w.releaseLater(old, time.Time{})
}

func (w *waiter) run(ctx context.Context) error {
	for {
		err := w.ask(ctx)
		switch {
		case err == nil && w.blocked == nil && w.usable():
			return nil
		case err != nil && (w.standing == "" || ctx.Err() != nil || !errors.Is(err, ErrUnavailable) || time.Until(w.deadline) <= 0):
			return err
		case time.Until(w.deadline) <= 0 && w.blocked == nil:
			return ErrUnavailable // the grant came too late to use
		case time.Until(w.deadline) <= 0:
			return ErrBusy
		case w.blocked == nil:
			if err != nil && !store.Sleep(ctx, pauseAfterError) {
				return context.Cause(ctx)
			}
			continue
		}
		if handed, err := w.sleep(ctx); handed || err != nil {
			return err
		}
	}
}

// ask tries for every part, and sets blocked to the first that it did not get.
func (w *waiter) ask(ctx context.Context) error {
	parts := w.lease.Parts
	w.blocked = nil
	for _, heard := range w.heard {
		select {
		case <-heard:
		default:
		}
	}
	// The first reply brings the ticket; the rest are then asked for together.
	for from := 0; from < len(parts); {
		to := len(parts)
		if w.ticket == "" {
			to = 1
		}
		if err := w.askFor(ctx, parts[from:to]); err != nil {
			return err
		}
		from = to
	}
	if w.blocked == nil || len(parts) == 1 || time.Until(w.deadline) <= 0 {
		return nil
	}
	var calls []store.Call
	for i := range parts {
		if part := &parts[i]; part.Token != 0 {
			part.Token = 0
			calls = append(calls, part.Partition.Send("holds.yield", part.ID, part.Request, w.ticket, store.Millis(w.patience), label(w.name)))
		}
	}
	for i := range calls {
		if _, err := w.await(ctx, calls[i:]); err != nil {
			if ctx.Err() == nil {
				w.rename()
			}
			return err
		}
	}
	return nil
}

func (w *waiter) askFor(ctx context.Context, parts []watchdog.Part) error {
	var room [1]store.Call
	calls, sent := room[:0], time.Now()
	for i := range parts {
		calls = append(calls, parts[i].Partition.Send("holds.acquire", parts[i].ID, parts[i].Request, w.ticket, w.terms))
	}
	for i := range parts {
		reply, err := w.await(ctx, calls[i:])
		if err != nil {
			return err
		}
		part, fields := &parts[i], store.Fields{Rest: reply}
		if token := fields.Next(); token != "wait" {
			part.Token, _ = strconv.ParseInt(token, 10, 64)
			part.Until, w.queued = sent.Add(w.lease.Length), true
			if w.ticket == "" {
				w.ticket = token
			}
			continue
		}
		part.Token, part.Until = 0, sent.Add(w.patience)
		w.ticket = fields.Next()
		if w.blocked == nil {
			w.blocked, w.standing, w.retry = part, fields.Next(), fields.Duration()
		}
	}
	return nil
}

// await waits for the first of some calls, and remembers them all if it fails.
func (w *waiter) await(ctx context.Context, calls []store.Call) (string, error) {
	reply, err := calls[0].Wait(ctx)
	if err != nil {
		w.inFlight, w.queued = append(w.inFlight[:0], calls...), true
	}
	return reply, err
}

func (w *waiter) usable() bool {
	for i := range w.lease.Parts {
		if !watchdog.Usable(w.lease.Parts[i].Until, w.lease.Length) {
			return false
		}
	}
	return true
}

// sleep waits until it is time to ask again, and reports whether the keys were handed over instead.
func (w *waiter) sleep(ctx context.Context) (handed bool, err error) {
	parts := w.lease.Parts
	for i := len(w.heard); i < len(parts); i++ {
		heard := make(chan string, 1)
		w.heard = append(w.heard, heard)
		w.listeners = append(w.listeners, w.locker.store.Listen(parts[i].ID, func(text string) {
			select {
			case heard <- text:
			default: // an earlier message makes the waiter ask anyway
			}
		}))
	}
	blocked := 0
	for &parts[blocked] != w.blocked {
		blocked++
	}
	timer := time.NewTimer(min(w.retry+time.Millisecond, pollEvery, w.patience/4, time.Until(w.deadline)))
	defer timer.Stop()
	select {
	case message := <-w.heard[blocked]:
		return w.accept(message), nil
	case <-timer.C:
		return false, nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}

// accept takes a hand-over as it is, on the waiter's short lease, unless it is
// from before the last poll or needs a write of the waiter's own.
func (w *waiter) accept(message string) bool {
	part, fields := w.blocked, store.Fields{Rest: message}
	token := fields.Int()
	if token == 0 || fields.Next() != w.standing || w.lease.Fixed || w.atLeast > 0 || part.Partition.Replicas() > 0 ||
		time.Until(part.Until) < w.patience/2 || !w.usable() {
		return false
	}
	part.Token = token
	return true
}

// withdraw leaves the lines and gives back what was granted, after any call that could undo that.
func (w *waiter) withdraw(ctx context.Context) {
	if !w.queued {
		return
	}
	parts, inFlight := w.lease.Parts, w.inFlight
	leave := func(ctx context.Context) {
		calls := make([]store.Call, len(parts))
		for i := range parts {
			calls[i] = release(&parts[i], 0)
		}
		for _, call := range calls {
			_, _ = call.Wait(ctx) // failing that, the lease ends the wait
		}
	}
	if len(inFlight) == 0 {
		leave(ctx)
		return
	}
	w.locker.store.Go(func(ctx context.Context) {
		for _, call := range inFlight {
			<-call.Done()
		}
		leave(ctx)
	})
}
