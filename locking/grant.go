package locking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/watchdog"
)

// A grant is what Redis has granted to one request. Holds use it: the one that
// asked, those that re-enter, and retainers. Its keys are freed when the last ends.
type grant struct {
	locker  *Locker
	name    string
	locks   []store.Lock // sorted by key
	since   time.Time
	atLeast time.Duration
	lease   watchdog.Lease
	adopted *Adoption // set if a job owns the lease
	ballot  *ballot   // set for a quorum lock

	mu        sync.Mutex
	users     []*Hold
	lost      error
	abandoned bool // the keys are left to lapse

	// Room for the usual case, which then costs no allocation.
	onePart [1]watchdog.Part
	oneUser [1]*Hold
}

// modeOf finds a key among sorted locks.
func modeOf(locks []store.Lock, key string) (store.Mode, bool) {
	i, ok := slices.BinarySearchFunc(locks, key, func(l store.Lock, key string) int { return cmp.Compare(l.Key, key) })
	if !ok {
		return "", false
	}
	return locks[i].Mode, true
}

// part returns the part of the lease that has a key.
func (g *grant) part(key string) *watchdog.Part {
	parts := g.lease.Parts
	for i := 1; i < len(parts) && g.ballot == nil; i++ {
		if parts[i].Partition.Has(key) {
			return &parts[i]
		}
	}
	return &parts[0]
}

// start has the watchdog keep the grant for its first user.
func (g *grant) start(h *Hold) {
	g.users = append(g.oneUser[:0], h)
	g.lease.Owner = g
	if !g.locker.watchdog.Watch(&g.lease) {
		g.Lost(ErrClosed)
	}
}

// enter adds a user, unless the grant has ended or is lost.
func (g *grant) enter(h *Hold) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.users) == 0 || g.lost != nil {
		return false
	}
	g.users = append(g.users, h)
	return true
}

// leave removes a user. After the last, it frees the keys and returns the calls that do so.
func (g *grant) leave(h *Hold, calls []store.Call) []store.Call {
	g.mu.Lock()
	g.users = slices.DeleteFunc(g.users, func(user *Hold) bool { return user == h })
	last, abandoned := len(g.users) == 0, g.abandoned
	g.mu.Unlock()
	if !last {
		return calls
	}
	if g.locker.watchdog.Drop(&g.lease) && len(g.locks) > 0 {
		g.locker.observe(Released, g.name, g.since)
	}
	keep := time.Duration(0)
	if g.atLeast > 0 {
		keep = g.atLeast - time.Since(g.since)
	}
	if g.adopted != nil {
		g.adopted.Owner.Ended(keep, abandoned)
	} else if !abandoned && g.ballot != nil {
		g.ballot.free(keep)
		h.freeing = append(h.freeing, g.ballot)
	} else if !abandoned {
		for i := range g.lease.Parts {
			calls = append(calls, release(&g.lease.Parts[i], keep))
		}
	}
	return calls
}

// release frees a part, or ends its wait.
func release(part *watchdog.Part, keep time.Duration) store.Call {
	return part.Partition.Send("holds.release", part.ID, part.Request, store.Millis(keep))
}

// releaseLater frees some parts, from keepUntil on, once Redis is back. It tries until they must have lapsed.
func (g *grant) releaseLater(parts []watchdog.Part, keepUntil time.Time) {
	lapsed := time.Now().Add(max(g.lease.Length, g.atLeast))
	for i := range parts {
		g.locker.store.Go(func(ctx context.Context) {
			for time.Now().Before(lapsed) {
				_, err := release(&parts[i], time.Until(keepUntil)).Wait(ctx)
				if !errors.Is(err, ErrUnavailable) || !store.Sleep(ctx, time.Second) {
					return
				}
			}
		})
	}
}

// releaseAgain goes on with a release that got no answer, if the grant has had one sent.
func (g *grant) releaseAgain() {
	g.mu.Lock()
	released := len(g.users) == 0 && !g.abandoned
	g.mu.Unlock()
	if released && g.adopted == nil && g.ballot == nil {
		g.releaseLater(g.lease.Parts, g.since.Add(g.atLeast))
	}
}

// Renewal implements [watchdog.Owner].
func (g *grant) Renewal(part *watchdog.Part) store.Op {
	depth := 0
	g.mu.Lock()
	for _, user := range g.users {
		if user.retainer == nil {
			depth++
		}
	}
	g.mu.Unlock()
	op := store.Op{"holds.renew", part.ID, part.Request, store.Millis(g.lease.Length), strconv.Itoa(max(depth, 1))}
	if g.adopted != nil {
		return g.adopted.Owner.Renewal(part, op)
	}
	return op
}

// Lost implements [watchdog.Owner].
func (g *grant) Lost(cause error) {
	g.mu.Lock()
	first := g.lost == nil && len(g.users) > 0
	if first {
		g.lost = fmt.Errorf("%w on %s: %w", ErrLost, describe(keysOf(g.locks)), cause)
		for _, user := range g.users {
			user.cancel(g.lost)
		}
	}
	g.mu.Unlock()
	if first && len(g.locks) > 0 {
		g.locker.observe(Lost, g.name, g.since)
	}
}

// err returns [ErrLost] if the keys may have gone to someone else.
func (g *grant) err() error {
	if cause := g.locker.watchdog.Check(&g.lease); cause != nil {
		g.Lost(cause)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lost
}

// confirm asks Redis whether the grant still stands.
func (g *grant) confirm(ctx context.Context) error {
	if g.ballot != nil {
		return g.ballot.confirm(ctx, g)
	}
	for i := range g.lease.Parts {
		part := &g.lease.Parts[i]
		reply, err := part.Partition.Do(ctx, "holds.renew", part.ID, part.Request, "0", "1")
		if err != nil {
			return err
		}
		if reply != "ok" {
			g.Lost(watchdog.ErrRefused)
		}
	}
	return g.err()
}
