package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/cronexpr"
	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

var (
	// ErrNotFound means that no schedule has the name.
	ErrNotFound = errors.New("no such schedule")
	// ErrDeclared means that a schedule cannot be set or deleted, because a live node declares it.
	ErrDeclared = errors.New("a running node declares it: change it there, or pause it")
)

// refusals are the replies that are errors.
var refusals = map[string]error{
	"unknown":  ErrNotFound,
	"declared": ErrDeclared,
	"full":     jobs.ErrFull,
	"crowded":  errors.New("more than the limit of 1,000 ticks would be waiting"),
}

// These keep one script short.
const (
	partOps   = 100
	partBytes = 1 << 20
)

// A Client manages the schedules of a namespace. It is safe for concurrent use.
type Client struct{ store *store.Store }

// NewClient returns a client of the same namespace as a client of jobs.
func NewClient(client *jobs.Client) *Client { return &Client{client.Locker().Store()} }

// Set adds or replaces schedules, which stay until they are deleted. Each keeps
// its history and pause, and its next tick unless its expression or zone changes.
// If any is bad, none is set; after another error, some may have been.
func (c *Client) Set(ctx context.Context, schedules ...Schedule) error {
	all, err := completeAll(schedules)
	if err != nil {
		return err
	}
	partitions, err := c.store.Open(ctx)
	if err != nil {
		return fmt.Errorf("set schedules: %w", err)
	}
	ops := make([][]store.Op, len(partitions))
	for name, s := range all {
		home := partitions.Of(name)
		terms, job := s.encode(home)
		ops[home.Index] = append(ops[home.Index], store.Op{"schedules.set", name, terms, job})
	}
	var refused error
	for _, p := range partitions {
		replies, err := sendInParts(ctx, p, ops[p.Index])
		if err != nil {
			return fmt.Errorf("set schedules: %w", err)
		}
		for i, reply := range replies {
			refused = cmp.Or(refused, about(ops[p.Index][i][1], refusals[reply]))
		}
	}
	return refused
}

// Delete removes a schedule, its history and its waiting ticks. Jobs that it has made go on.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := c.do(ctx, "schedules.delete", name)
	return err
}

// Pause stops a schedule's ticks, also those that wait their turn, until
// [Client.Resume]. It outlasts restarts.
func (c *Client) Pause(ctx context.Context, name string) error {
	_, err := c.do(ctx, "schedules.pause", name)
	return err
}

// Resume ends a pause. The rule for missed ticks applies to those that fell in it.
func (c *Client) Resume(ctx context.Context, name string) error {
	_, err := c.do(ctx, "schedules.resume", name)
	return err
}

// Trigger adds a tick now, even to a paused schedule, and returns what came of
// it. The overlap rule applies, so it may be skipped or queued.
func (c *Client) Trigger(ctx context.Context, name string) (Tick, error) {
	v, err := c.read(ctx, name, briefly)
	if err != nil {
		return Tick{}, err
	}
	lines, err := c.do(ctx, "ticks.trigger", name, v.encodeTicks(v.home, ByTrigger, v.now))
	if err != nil {
		return Tick{}, err
	}
	ticks := parseTicks(lines)
	return ticks[len(ticks)-1], nil
}

// Backfill runs the past ticks between two times, both included, whether or not
// they have run before, and returns their number. They go in order, one at a time
// unless overlap is allowed. If more than 1,000 would be waiting, it runs none.
func (c *Client) Backfill(ctx context.Context, name string, from, to time.Time) (int, error) {
	v, ticks, err := c.past(ctx, name, from, to)
	if err != nil {
		return 0, err
	}
	if _, err := c.do(ctx, "ticks.backfill", name, v.encodeTicks(v.home, ByBackfill, ticks...)); err != nil {
		return 0, err
	}
	return len(ticks), nil
}

// PastTicks returns the ticks that [Client.Backfill] would run.
func (c *Client) PastTicks(ctx context.Context, name string, from, to time.Time) ([]time.Time, error) {
	_, ticks, err := c.past(ctx, name, from, to)
	return ticks, err
}

func (c *Client) past(ctx context.Context, name string, from, to time.Time) (v view, _ []time.Time, err error) {
	if to.Before(from) || from.Before(time.Unix(1, 0)) {
		return v, nil, about(name, errors.New("a backfill needs a start after 1970 and an end that is not before it"))
	}
	if v, err = c.read(ctx, name, briefly); err != nil {
		return v, nil, err
	}
	times, err := cronexpr.Parse(v.expr, v.zone)
	if err != nil {
		return v, nil, about(name, err)
	}
	if to.After(v.now) {
		to = v.now
	}
	ticks, total := times.Between(from.Add(-1), to, maxWaiting)
	if total > maxWaiting {
		return v, nil, about(name, fmt.Errorf("%d ticks are more than the limit of 1,000 in a backfill", total))
	}
	return v, ticks, nil
}

// do runs an operation on a schedule.
func (c *Client) do(ctx context.Context, op, name string, args ...string) (reply string, err error) {
	partitions, err := c.store.Open(ctx)
	if err == nil {
		reply, err = partitions.Of(name).Do(ctx, append([]string{op, name}, args...)...)
	}
	return reply, about(name, cmp.Or(err, refusals[reply]))
}

func about(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("schedule %.220q: %w", name, err)
}

// sendInParts runs any number of operations, a few in each script, and returns their replies.
func sendInParts(ctx context.Context, p *store.Partition, ops []store.Op) ([]string, error) {
	replies := make([]string, 0, len(ops))
	for len(ops) > 0 {
		n := 0
		for bytes := 0; n < len(ops) && n < partOps && bytes < partBytes; n++ {
			bytes += len(ops[n][len(ops[n])-1])
		}
		call := p.SendAll(ops[:n]...)
		for i := range n {
			reply, err := call.Plus(i).Wait(ctx)
			if err != nil {
				return nil, err
			}
			replies = append(replies, reply)
		}
		ops = ops[n:]
	}
	return replies, nil
}
