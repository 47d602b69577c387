package locking

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// A Retainer keeps every hold of a context, and every hold taken with it later,
// until it is released itself. Package txsync ties one to each transaction.
type Retainer struct {
	hold  *Hold
	fence func(context.Context, []Held) error
}

// Held is a key that a [Retainer] keeps.
type Held struct {
	Namespace string
	Key       string
	// Token is 0 for a quorum lock.
	Token int64
	// Hold tells this grant from any other, even from one with the same token.
	Hold      string
	Exclusive bool
	// Since is when the key was granted, by this machine's clock.
	Since time.Time

	grant *grant
}

// Retain starts retaining the holds in ctx. When more keys are taken with the
// retainer's context, fence is called with them before Acquire returns, and its
// error is Acquire's; the keys stay retained either way. Retain fails with
// [ErrLost] if a hold in ctx is lost.
func Retain(ctx context.Context, fence func(context.Context, []Held) error) (*Retainer, error) {
	r := &Retainer{hold: newHold(ctx, nil), fence: fence}
	r.hold.retainer = r
	for outer := r.hold.outer; outer != nil; outer = outer.outer {
		for _, g := range outer.liveGrants() {
			if ok, _ := r.hold.use(g); !ok {
				_, _ = r.hold.end(nil)
				if err := g.err(); err != nil {
					return nil, err
				}
				return nil, ErrNotHeld
			}
		}
	}
	return r, nil
}

// retain has the retainers around a new hold keep and fence its keys.
func (h *Hold) retain(ctx context.Context) error {
	for outer := h.outer; outer != nil; outer = outer.outer {
		if outer.retainer == nil {
			continue
		}
		var added []*grant
		for _, g := range h.liveGrants() {
			if _, isNew := outer.use(g); isNew {
				added = append(added, g)
			}
		}
		if len(added) > 0 {
			if err := outer.retainer.fence(ctx, heldBy(added)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Retainer) live() bool {
	r.hold.mu.Lock()
	defer r.hold.mu.Unlock()
	return !r.hold.ended
}

// Context is cancelled with [ErrLost] if any retained hold is lost. It can ask
// again for any retained key.
func (r *Retainer) Context() context.Context { return r.hold.Context() }

// Held returns the retained keys, sorted.
func (r *Retainer) Held() []Held { return heldBy(r.hold.liveGrants()) }

func heldBy(grants []*grant) (held []Held) {
	for _, g := range grants {
		for _, lock := range g.locks {
			part := g.part(lock.Key)
			held = append(held, Held{
				Namespace: g.locker.store.Namespace, Key: lock.Key, Token: part.Token, Hold: part.ID,
				Exclusive: lock.Mode == store.Exclusive, Since: g.since, grant: g,
			})
		}
	}
	slices.SortFunc(held, func(a, b Held) int { return strings.Compare(a.Key, b.Key) })
	return held
}

// Err returns [ErrLost] if the lease of a retained hold may have ended.
func (r *Retainer) Err() error { return r.hold.Err() }

// Release stops retaining, and frees the keys whose holds have ended.
func (r *Retainer) Release(ctx context.Context) error { return r.hold.Release(ctx) }

// Abandon stops retaining. Keys whose holds end are not freed, but lapse with their
// leases. It is for a commit whose outcome is unknown.
func (r *Retainer) Abandon() {
	for _, g := range r.hold.liveGrants() {
		g.mu.Lock()
		g.abandoned = true
		g.mu.Unlock()
	}
	_, _ = r.hold.end(nil)
}

// Confirm asks Redis whether the key is still held, and returns [ErrLost] if not.
func (h Held) Confirm(ctx context.Context) error { return h.grant.confirm(ctx) }

// Lift has the key's later tokens be above token.
func (h Held) Lift(ctx context.Context, token int64) error {
	if h.grant.ballot != nil {
		return nil // a quorum lock has no tokens
	}
	_, err := h.grant.part(h.Key).Partition.Do(ctx, "upkeep.lift", strconv.FormatInt(token, 10))
	return err
}
