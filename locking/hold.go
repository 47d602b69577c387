package locking

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// depthDelay is how soon operators see that a hold has been re-entered.
const depthDelay = 250 * time.Millisecond

// A Hold is a granted request. It lasts until it is released or lost.
type Hold struct {
	ctx      holdContext
	cancel   context.CancelCauseFunc
	outer    *Hold        // the hold in the context that this one was asked with
	locks    []store.Lock // as asked for
	retainer *Retainer    // set if the hold stands for one
	borrowed []*loan      // given back at the end
	freeing  []*ballot    // the quorum locks that its end has released

	mu     sync.Mutex
	grants []*grant
	turns  map[string]turn
	ended  bool

	oneGrant [1]*grant
}

type holdKey struct{}

type holdContext struct {
	context.Context
	hold *Hold
}

func (c *holdContext) Value(key any) any {
	if key == (holdKey{}) {
		return c.hold
	}
	return c.Context.Value(key)
}

// FromContext returns the innermost hold of a context, or nil.
func FromContext(ctx context.Context) *Hold {
	h, _ := ctx.Value(holdKey{}).(*Hold)
	return h
}

func newHold(ctx context.Context, locks []store.Lock) *Hold {
	h := &Hold{outer: FromContext(ctx), locks: locks}
	h.grants = h.oneGrant[:0]
	h.ctx.hold = h
	h.ctx.Context, h.cancel = context.WithCancelCause(ctx)
	return h
}

// Context carries the hold, so that requests made with it re-enter. It ends with
// the context that the hold was asked with, on release, and with the cause
// [ErrLost] before anyone else can be granted the keys.
func (h *Hold) Context() context.Context { return &h.ctx }

// Keys returns the keys that were asked for, sorted.
func (h *Hold) Keys() []string { return keysOf(h.locks) }

// Token returns the fencing token of a key that this hold, or one around it,
// has. A key's token rises with each grant. It is 0 for other keys and quorum locks.
func (h *Hold) Token(key string) int64 {
	for ; h != nil; h = h.outer {
		if g, _ := h.grantOf(nil, key); g != nil {
			return g.part(key).Token
		}
	}
	return 0
}

// grantOf returns the grant by which a live hold has a key of a locker, or of any if that is nil.
func (h *Hold) grantOf(l *Locker, key string) (*grant, store.Mode) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, asked := modeOf(h.locks, key); h.ended || h.retainer == nil && !asked {
		return nil, ""
	}
	for _, g := range h.grants {
		if mode, ok := modeOf(g.locks, key); ok && (l == nil || g.locker == l) {
			return g, mode
		}
	}
	return nil, ""
}

// liveGrants returns the grants that the hold uses, or none once it has ended.
func (h *Hold) liveGrants() []*grant {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ended {
		return nil
	}
	return h.grants
}

// use has the hold keep a grant, and reports whether it does and whether that is new.
func (h *Hold) use(g *grant) (ok, added bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if slices.Contains(h.grants, g) {
		return true, false
	}
	if h.ended || !g.enter(h) {
		return false, false
	}
	h.grants = append(h.grants, g)
	return true, true
}

// Err returns nil while the hold stands, and then [ErrLost] or [ErrNotHeld].
// It reads the clock, so it is right even just after the process was paused.
func (h *Hold) Err() error {
	h.mu.Lock()
	grants, ended := h.grants, h.ended
	h.mu.Unlock()
	if ended {
		return fmt.Errorf("%s: %w", describe(h.Keys()), ErrNotHeld)
	}
	for _, g := range grants {
		if err := g.err(); err != nil {
			return err
		}
	}
	return nil
}

// Release ends the hold. Its keys are freed once no inner hold or transaction
// has them. It returns [ErrLost] if the hold had not lasted until now.
// The release goes ahead even if ctx has ended, and after [ErrUnavailable] it is tried again in the background.
func (h *Hold) Release(ctx context.Context) error {
	var room [1]store.Call
	calls, err := h.end(room[:0])
	if ctx.Err() != nil {
		ctx = context.Background()
	}
	if err != nil {
		return err
	}
	for _, call := range calls {
		if _, err := call.Wait(ctx); err != nil {
			for _, g := range h.grants {
				g.releaseAgain()
			}
			return fmt.Errorf("release %s: %w", describe(h.Keys()), err)
		}
	}
	for _, b := range h.freeing {
		if err := b.quorum.await(ctx, b.freed, b.releases); err != nil {
			return fmt.Errorf("release %s: %w", describe(h.Keys()), err)
		}
	}
	return nil
}

// end ends the hold without waiting for Redis, and returns what Err did before.
func (h *Hold) end(calls []store.Call) ([]store.Call, error) {
	err := h.Err()
	h.mu.Lock()
	grants, ended := h.grants, h.ended
	h.ended = true
	h.mu.Unlock()
	if ended {
		return nil, h.Err()
	}
	h.cancel(nil)
	for _, g := range grants {
		calls = g.leave(h, calls)
	}
	for _, loan := range h.borrowed {
		loan.end()
	}
	if len(h.borrowed) > 0 {
		for _, g := range grants {
			g.locker.watchdog.Hasten(&g.lease, depthDelay)
		}
	}
	return calls, err
}
