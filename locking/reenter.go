package locking

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// A turn lets one goroutine at a time re-enter a key from the same hold.
type turn chan struct{}

// A loan is a turn that has been taken. It lasts as long as the hold that took
// it, and any hold that re-enters the key from that one.
type loan struct {
	key   string
	turn  turn
	users atomic.Int32
}

func (l *loan) end() {
	if l.users.Add(-1) == 0 {
		<-l.turn
	}
}

// shareLoans adds a user to the loans by which a live hold has a key, and returns them.
func (h *Hold) shareLoans(key string) (loans []*loan) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, l := range h.borrowed {
		if l.key == key && !h.ended {
			l.users.Add(1)
			loans = append(loans, l)
		}
	}
	return loans
}

func (h *Hold) turnOf(key string) turn {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.turns[key] == nil {
		if h.turns == nil {
			h.turns = map[string]turn{}
		}
		h.turns[key] = make(turn, 1)
	}
	return h.turns[key]
}

// lender returns the hold from which h re-enters a key: the nearest that asked
// for it, or else the outermost retainer, which has or will have whatever is taken inside it.
func (h *Hold) lender(l *Locker, key string) (lender *Hold) {
	for outer := h.outer; outer != nil; outer = outer.outer {
		if outer.retainer == nil {
			if g, _ := outer.grantOf(l, key); g != nil {
				return outer
			}
		} else if outer.retainer.live() {
			lender = outer
		}
	}
	return lender
}

// reenter borrows the keys that the holds around h have, and returns the others.
func (h *Hold) reenter(ctx context.Context, l *Locker, deadline time.Time) (rest []store.Lock, err error) {
	for _, lock := range h.locks {
		lender := h.lender(l, lock.Key)
		if lender == nil {
			rest = append(rest, lock)
			continue
		}
		if _, mode := lender.grantOf(l, lock.Key); mode != store.Shared {
			if err := h.takeTurn(ctx, lender, lock.Key, deadline); err != nil {
				return nil, err
			}
		}
		g, mode := lender.grantOf(l, lock.Key)
		if g == nil || g.err() != nil {
			rest = append(rest, lock)
			continue
		}
		if !covers(mode, lock.Mode) {
			return nil, ErrUpgrade
		}
		if ok, _ := h.use(g); !ok {
			rest = append(rest, lock)
		}
		l.watchdog.Hasten(&g.lease, depthDelay)
	}
	return rest, nil
}

// covers reports whether whoever holds a key in one mode may act as in another.
func covers(held, wanted store.Mode) bool {
	return held == store.Exclusive || held == wanted || held.Permits() > 0 && held.Permits() <= wanted.Permits()
}

func (h *Hold) takeTurn(ctx context.Context, lender *Hold, key string, deadline time.Time) error {
	t := lender.turnOf(key)
	select {
	case t <- struct{}{}:
	default:
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		select {
		case t <- struct{}{}:
		case <-timer.C:
			return ErrBusy
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	taken := &loan{key: key, turn: t}
	taken.users.Store(1)
	h.borrowed = append(append(h.borrowed, taken), lender.shareLoans(key)...)
	return nil
}

// nesting returns how the request of h for new keys is marked: as nested if it
// or a hold around it has any, and with the pass of a workflow's step.
func (h *Hold) nesting(l *Locker) (nesting string) {
	for ; h != nil; h = h.outer {
		for _, g := range h.liveGrants() {
			if g.adopted != nil && g.adopted.Nesting != "" && g.locker == l {
				return g.adopted.Nesting
			}
			if len(g.locks) > 0 {
				nesting = store.Nested
			}
		}
	}
	return nesting
}
