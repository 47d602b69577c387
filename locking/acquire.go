package locking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// Acquire waits for the keys of a request and returns a hold, which the caller
// must release. Keys that ctx already holds are re-entered without asking Redis.
//
// It fails with [ErrBusy], [ErrUpgrade], [ErrUnavailable] or the cause of ctx,
// and then leaves nothing held or waiting.
func (l *Locker) Acquire(ctx context.Context, request Request) (*Hold, error) {
	locks, err := store.Normalize(request.locks)
	if err == nil && len(locks) == 0 {
		err = errors.New("the request has no keys")
	}
	if err = cmp.Or(err, checkTimes(request.lease, request.atLeast)); err != nil {
		return nil, fmt.Errorf("acquire: %w", err)
	}
	began := time.Now()
	h := newHold(ctx, locks)
	if err = l.fill(ctx, h, &request, began); err == nil {
		return h, nil
	}
	_, _ = h.end(nil)
	if err == ErrBusy { //nolint:errorlint // a cause of ctx that wraps it is someone else's
		l.observe(Busy, request.name, began)
		return nil, &BusyError{Keys: h.Keys(), Message: request.message, Waited: time.Since(began)}
	}
	l.observe(Failed, request.name, began)
	if own := ctx.Err(); own != nil && !errors.Is(err, own) {
		err = fmt.Errorf("%w: %w", own, err)
	}
	return nil, fmt.Errorf("acquire %s: %w", describe(h.Keys()), err)
}

// fill gives a new hold its keys.
func (l *Locker) fill(ctx context.Context, h *Hold, request *Request, began time.Time) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	deadline := began.Add(min(cmp.Or(request.wait, l.config.Wait), longestLease))
	locks, nesting := h.locks, ""
	if h.outer != nil {
		if locks, err = h.reenter(ctx, l, deadline); err != nil {
			return err
		}
		nesting = h.nesting(l)
	}
	if len(locks) > 0 {
		g := &grant{locker: l, name: request.name, locks: locks, atLeast: request.atLeast}
		g.lease.Length, g.lease.Fixed = cmp.Or(request.lease, l.config.Watchdog), request.lease != 0
		if err := g.obtain(ctx, nesting, deadline); err != nil {
			return err
		}
		g.since = time.Now()
		l.observe(Granted, request.name, began)
		h.mu.Lock()
		h.grants = append(h.grants, g)
		h.mu.Unlock()
		g.start(h)
	}
	return h.retain(ctx)
}
