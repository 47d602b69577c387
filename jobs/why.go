package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// maxNamed is how many keys an explanation names, and how many holders and waiters of each.
const maxNamed = 10

// The codes of a [Reason].
const (
	WhyEnded       = "ended"
	WhyRunning     = "running"
	WhyStuck       = "stuck"
	WhyNodeGone    = "node_gone" // it is running on a node that has gone silent
	WhyDelayed     = "delayed"
	WhyPaused      = "paused"
	WhyNoWorker    = "no_worker" // no live node takes its kind from its queue
	WhyWorkersBusy = "workers_busy"
	WhyHeld        = "held"
	WhyInLine      = "in_line"
	WhyRateLimit   = "rate_limit"
	WhyNext        = "next" // nothing is in its way
)

// An Explanation answers "why is this job not running?"
type Explanation struct {
	Job Summary `json:"job"`
	// Reasons is never empty.
	Reasons []Reason `json:"reasons"`
}

// A Reason is one thing that keeps a job where it is.
type Reason struct {
	Code string `json:"code"`
	// Text is a sentence for people. Keys in it are quoted.
	Text string `json:"text"`
	// Key is in the way. Holders has it, and Ahead are the first in its line before this job.
	Key     string           `json:"key,omitzero"`
	Holders []locking.Holder `json:"holders,omitzero"`
	Ahead   []locking.Waiter `json:"ahead,omitzero"`
}

// Why explains what a job waits for. It looks at up to 100 of the job's keys.
func (c *Client) Why(ctx context.Context, id ID) (Explanation, error) {
	job, err := c.loadOne(ctx, id)
	if err != nil {
		return Explanation{}, err
	}
	e := Explanation{Job: job.summary()}
	nodes, now, err := c.nodes(ctx)
	switch {
	case err != nil:
	case job.state.Ended():
		e.add(WhyEnded, "It has ended: %s.", job.state)
	case job.state == Running:
		e.running(nodes, now)
	default:
		err = e.waiting(ctx, c, job, nodes, now)
	}
	if err != nil {
		return Explanation{}, fmt.Errorf("job %q: %w", id, err)
	}
	return e, nil
}

func (e *Explanation) add(code, format string, args ...any) *Reason {
	e.Reasons = append(e.Reasons, Reason{Code: code, Text: fmt.Sprintf(format, args...)})
	return &e.Reasons[len(e.Reasons)-1]
}

func (e *Explanation) running(nodes []Node, now time.Time) {
	node, age := e.Job.Node, about(now.Sub(e.Job.Since))
	switch {
	case node == "":
		e.add(WhyRunning, "It is a run that is under way.")
	case !slices.ContainsFunc(nodes, func(n Node) bool { return n.ID == node }):
		e.add(WhyNodeGone, "It started %v ago on %s, which has gone silent. It goes back in line when its lease ends.", age, node)
	case e.Job.Stuck:
		e.add(WhyStuck, "It is stuck on %s, where it started %v ago: its context has ended and its handler has not returned. "+
			"It keeps its keys until then, or until they are revoked.", node, age)
	case e.Job.Cancelling:
		e.add(WhyRunning, "It has been running on %s for %v, and has been told to stop.", node, age)
	default:
		e.add(WhyRunning, "It has been running on %s for %v.", node, age)
	}
}

func (e *Explanation) waiting(ctx context.Context, c *Client, job *stored, nodes []Node, now time.Time) error {
	if left := about(e.Job.Due.Sub(now)); job.state == Delayed && job.failures > 0 && left > 0 {
		e.add(WhyDelayed, "It is backing off after attempt %d, and is due in %v.", job.failures, left)
	} else if job.state == Delayed && left > 0 {
		e.add(WhyDelayed, "It is due in %v.", left)
	}
	partitions, err := c.store.Open(ctx)
	if err != nil {
		return err
	}
	paused, err := c.field(ctx, job.id.Home(partitions), store.Meta, pausedPrefix+job.queue)
	if err != nil {
		return err
	}
	if paused != "" {
		e.add(WhyPaused, "Queue %q is paused.", job.queue)
	}
	e.workers(job, nodes)
	locks := store.Decode(job.request)
	for i := 0; i < min(len(locks), 100) && len(e.Reasons) < maxNamed && job.state != Delayed; i++ {
		state, err := c.locker.Inspect(ctx, locks[i].Key)
		if err != nil {
			return err
		}
		e.key(job, locks[i].Mode, state, now)
	}
	if len(e.Reasons) == 0 {
		e.add(WhyNext, "Nothing is in its way: it starts when a worker comes to it.")
	}
	return nil
}

func (e *Explanation) workers(job *stored, nodes []Node) {
	var serving, able, slots, busy int
	for _, node := range nodes {
		i := slices.IndexFunc(node.Queues, func(q QueueUse) bool { return q.Name == job.queue && q.Slots > 0 })
		if i < 0 || node.Draining {
			continue
		}
		if serving++; slices.Contains(node.Kinds, job.kind) {
			able, slots, busy = able+1, slots+node.Queues[i].Slots, busy+node.Queues[i].Busy
		}
	}
	switch {
	case serving == 0:
		e.add(WhyNoWorker, "No live node takes jobs from queue %q.", job.queue)
	case able == 0:
		e.add(WhyNoWorker, "No live node of queue %q has a handler for %q.", job.queue, job.kind)
	case busy >= slots && job.state != Delayed:
		e.add(WhyWorkersBusy, "Every slot of queue %q that could run it is busy (%d).", job.queue, slots)
	}
}

// key adds how one key is in the job's way, if it is.
func (e *Explanation) key(job *stored, mode store.Mode, state locking.KeyState, now time.Time) {
	nesting := store.Nesting(job.request)
	holders := slices.DeleteFunc(state.Holders, func(h locking.Holder) bool { return store.Nested+h.ID == nesting })
	ahead := state.Waiters
	if i := slices.IndexFunc(ahead, func(w locking.Waiter) bool { return w.JobID == string(job.id) }); i >= 0 {
		ahead = ahead[:i]
	}
	age := now.Sub(store.TicketTime(job.ticket))
	ahead = slices.DeleteFunc(ahead, func(w locking.Waiter) bool {
		return nesting != "" || mode == store.Shared && w.Mode == "shared" || job.state == Queued && w.Age < age
	})
	line := fmt.Sprintf("%d in line before it", len(ahead))
	if len(ahead) == len(state.Waiters) && state.Waiting > len(ahead) {
		line = "at least " + line
	}
	var reason *Reason
	switch limit, period := mode.Rate(); {
	case limit > 0 && (state.Starts >= limit || len(ahead) > 0):
		reason = e.add(WhyRateLimit, "It waits for the rate limit %q of %d in %v, with %s.", strings.TrimPrefix(state.Key, ratePrefix), limit, period, line)
	case limit == 0 && blocked(mode, holders):
		who := describeHolder(holders[0])
		if len(holders) > 1 {
			who += fmt.Sprintf(" and %d more", len(holders)-1)
		}
		if len(ahead) > 0 {
			who += ", with " + line
		}
		reason = e.add(WhyHeld, "Key %q is held by %s.", state.Key, who)
		reason.Holders = holders[:min(len(holders), maxNamed)]
	case len(ahead) > 0:
		reason = e.add(WhyInLine, "Key %q has %s, first %s.", state.Key, line, describeParty(ahead[0].Party))
	default:
		return
	}
	reason.Key, reason.Ahead = state.Key, ahead[:min(len(ahead), maxNamed)]
}

// blocked reports whether holders keep a mode off their key.
func blocked(mode store.Mode, holders []locking.Holder) bool {
	return slices.ContainsFunc(holders, func(h locking.Holder) bool {
		if mode == store.Shared {
			return h.Mode != "shared"
		}
		return len(holders) >= min(mode.Permits(), h.Permits)
	})
}

func describeParty(p locking.Party) string {
	text := "a caller"
	if p.JobID != "" {
		text = fmt.Sprintf("job %q (%s)", p.JobID, p.JobKind)
	} else if p.Label != "" {
		text = fmt.Sprintf("%q", p.Label)
	}
	if p.Node != "" {
		text += " on " + p.Node
	}
	return text
}

func describeHolder(h locking.Holder) string {
	if h.Kept {
		return fmt.Sprintf("%s for up to %v more", describeParty(h.Party), about(h.LeaseLeft))
	}
	return fmt.Sprintf("%s since %v ago", describeParty(h.Party), about(h.Age))
}

func about(d time.Duration) time.Duration {
	if d < 10*time.Second {
		return max(d, 0).Round(time.Millisecond)
	}
	return d.Round(time.Second)
}
