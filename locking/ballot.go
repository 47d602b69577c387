package locking

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/watchdog"
)

// The bounds of the random pause before a busy quorum is asked again. It doubles each time.
const (
	firstPause   = 4 * time.Millisecond
	longestPause = 128 * time.Millisecond
)

// A ballot is one try for some keys on all the servers of a quorum. Each try has
// an ID of its own, so cleaning up after one cannot undo the next.
type ballot struct {
	quorum *quorum
	parts  []watchdog.Part // by server; with no partition where the server is not asked
	calls  []store.Call    // by server
	votes  []verdict       // by server, as far as they were counted

	freed    chan error // the results of the releases
	releases int
}

type verdict uint8

const (
	undecided verdict = iota
	agreed
	refused
	unanswered
)

type vote struct {
	server  int
	verdict verdict
	err     error
}

// obtain fills in the grant's lease from a majority, or gives back what it got.
func (q *quorum) obtain(ctx context.Context, g *grant, deadline time.Time) error {
	if slices.ContainsFunc(g.locks, func(lock store.Lock) bool { return lock.Mode != store.Exclusive }) {
		return errOnlyExclusive
	}
	if err := q.open(ctx); err != nil {
		return err
	}
	request, terms := store.Encode("", g.locks), store.Millis(max(g.lease.Length, g.atLeast))+" none 0 "+label(g.name)
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		id, until := g.locker.store.NewID(), time.Now().Add(g.lease.Length)
		b := q.newBallot(id, request)
		err := b.poll(ctx, "holds.acquire", id, request, "", terms)
		if err == nil && watchdog.Usable(until, g.lease.Length) {
			for i, verdict := range b.votes {
				if verdict == agreed {
					b.parts[i].Until = until // a later grant counts from its first renewal
				}
			}
			g.ballot, g.lease.Parts, g.lease.Spare = b, b.parts, q.spare()
			return nil
		}
		b.withdraw(ctx)
		switch {
		case err == nil:
			err = ErrUnavailable // the grant came too late to use
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !errors.Is(err, ErrBusy) && (pause == firstPause || !errors.Is(err, ErrUnavailable)):
			return err // only a caller that has begun to wait sits out an outage
		}
		if time.Until(deadline) <= 0 {
			return err
		}
		if !store.Sleep(ctx, min(rand.N(pause), time.Until(deadline))) {
			return context.Cause(ctx)
		}
	}
}

// newBallot chooses the servers to ask: all but a minority that is unchecked or far behind.
func (q *quorum) newBallot(id, request string) *ballot {
	b, spare := &ballot{quorum: q, parts: make([]watchdog.Part, len(q.servers))}, q.spare()
	for i, s := range q.servers {
		if b.parts[i] = (watchdog.Part{Partition: s.partition.Load(), ID: id, Request: request}); b.parts[i].Partition == nil {
			spare--
		}
	}
	for i, s := range q.servers {
		if spare > 0 && b.parts[i].Partition != nil && s.silentWith(backlog) {
			b.parts[i].Partition = nil
			spare--
		}
	}
	return b
}

// poll sends an operation to all the servers at once. It returns nil as soon as a
// majority agrees, [ErrBusy] if refusals stand in the way, and else why too few answered.
func (b *ballot) poll(ctx context.Context, op ...string) error {
	q := b.quorum
	b.calls, b.votes = make([]store.Call, len(b.parts)), make([]verdict, len(b.parts))
	votes := make(chan vote, len(b.parts))
	for i, s := range q.servers {
		p := b.parts[i].Partition
		if p == nil {
			votes <- vote{i, unanswered, ErrUnavailable}
			continue
		}
		s.expect()
		b.calls[i] = p.SendAll(op)
		go func() {
			switch reply, err := s.result(b.calls[i]); {
			case err != nil:
				votes <- vote{i, unanswered, err}
			case reply == "lost" || strings.HasPrefix(reply, "wait"):
				votes <- vote{i, refused, nil}
			default:
				votes <- vote{i, agreed, nil}
			}
		}()
	}
	var patience <-chan time.Time
	for {
		select {
		case v := <-votes:
			b.votes[v.server] = v.verdict
			switch split := b.count(agreed)+b.count(refused) >= q.majority; {
			case b.count(agreed) >= q.majority:
				return nil
			case b.count(refused) > q.spare() || split && !b.expectsMore():
				return ErrBusy
			case b.count(unanswered) > q.spare():
				return q.tooFew(v.err)
			case split && patience == nil:
				patience = time.After(silence)
			}
		case <-patience:
			return ErrBusy
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (b *ballot) count(wanted verdict) (n int) {
	for _, verdict := range b.votes {
		if verdict == wanted {
			n++
		}
	}
	return n
}

// expectsMore reports whether a server that is yet to vote is worth waiting for.
func (b *ballot) expectsMore() bool {
	for i, s := range b.quorum.servers {
		if b.votes[i] == undecided && !s.silentWith(1) {
			return true
		}
	}
	return false
}

// free releases the keys wherever they may have been granted, without waiting.
func (b *ballot) free(keep time.Duration) {
	b.freed = make(chan error, len(b.parts))
	for i, s := range b.quorum.servers {
		if b.parts[i].Partition == nil || b.votes[i] == refused {
			continue
		}
		b.releases++
		s.expect()
		// Sent sooner, the release could overtake a request that has no reply yet.
		var call store.Call
		late := b.votes[i] == undecided
		if !late {
			call = release(&b.parts[i], keep)
		}
		go func() {
			if late {
				<-b.calls[i].Done()
				call = release(&b.parts[i], keep)
			}
			_, err := s.result(call)
			b.freed <- err
		}()
	}
}

// withdraw gives back what a failed try got, and waits a moment for the servers that answer.
func (b *ballot) withdraw(ctx context.Context) {
	b.free(0)
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	for range b.count(agreed) {
		select {
		case <-b.freed:
		case <-ctx.Done(): // the release goes on, and failing that the lease ends
		}
	}
}

// confirm asks the servers whether a majority still has the grant's keys.
func (b *ballot) confirm(ctx context.Context, g *grant) error {
	again := &ballot{quorum: b.quorum, parts: b.parts}
	err := again.poll(ctx, "holds.renew", b.parts[0].ID, b.parts[0].Request, "0", "1")
	if err == ErrBusy { //nolint:errorlint // a cause of ctx that wraps it is someone else's
		g.Lost(watchdog.ErrRefused)
	} else if err != nil {
		return err
	}
	return g.err()
}
