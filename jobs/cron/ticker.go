package cron

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/internal/cronexpr"
	"github.com/lockstep-scheduler/lockstep/internal/store"
)

const (
	// minLease is three times the longest that agenda.due lets a node sleep.
	minLease = 3 * time.Second
	// outagePause is the time between tries while a partition does not answer.
	outagePause = 250 * time.Millisecond
	// farewell is how long a stopping node waits to end its lease.
	farewell  = time.Second
	maxParsed = 10_000
)

// A ticker is a running scheduler's dealings with one partition.
type ticker struct {
	*Scheduler
	partition *store.Partition
	node      string
	lease     time.Duration

	epoch    string // in which told was declared
	told     *declarations
	mayHave  map[string]bool // the names that Redis may have as this node's
	advances []store.Op
	full     bool
	parsed   map[timing]*cronexpr.Schedule // nil for those that do not parse
}

// run returns when ctx ends, or with an error when the store is closed.
func (t *ticker) run(ctx context.Context) error {
	t.mayHave, t.parsed = map[string]bool{}, map[timing]*cronexpr.Schedule{}
	rung := make(chan struct{}, 1)
	defer t.partition.ListenForWork(func(queue string) {
		if queue == "%cron" {
			select {
			case rung <- struct{}{}:
			default:
			}
		}
	}).Stop()
	defer t.leave()
	log := t.partition.Store.Log.With(zap.Int("partition", t.partition.Index))
	for failing := false; ; {
		declared := t.declared.Load()
		pause, err := t.step(ctx, declared)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, store.ErrClosed):
			return err
		case errors.Is(err, store.ErrUnavailable) && !failing:
			log.Warn("schedules are waiting for Redis", zap.Error(err))
		case err != nil && !failing:
			log.Error("schedules cannot be fired", zap.Error(err))
		}
		if failing = err != nil; failing {
			pause = outagePause
		}
		select {
		case <-time.After(pause):
		case <-rung:
		case <-declared.replaced:
		case <-ctx.Done():
			return nil
		}
	}
}

// step advances the schedules that were due and asks for more, in one round
// trip. It returns how long there is nothing to do.
func (t *ticker) step(ctx context.Context, declared *declarations) (time.Duration, error) {
	if t.epoch != "" && t.told != declared {
		if err := t.declare(ctx, declared); err != nil {
			return 0, err
		}
	}
	advances := t.advances
	t.advances = nil // after a failure, they are handed out again
	call := t.partition.SendAll(append(advances, store.Op{"agenda.due", t.node, store.Millis(t.lease), t.epoch})...)
	reply, err := call.Plus(len(advances)).Wait(ctx)
	if err != nil {
		return 0, err
	}
	for i, op := range advances {
		t.report(op[1], call.Plus(i))
	}
	rows := store.Fields{Rest: reply}
	head := store.Fields{Rest: rows.Until('\x1f')}
	epoch, now, pause := head.Next(), head.Time(), head.Duration()
	if epoch != t.epoch {
		t.epoch, t.told = epoch, nil
	}
	for rows.Rest != "" {
		name, row, _ := strings.Cut(rows.Until('\x1f'), " ")
		r := parseRecord(row)
		if times := t.parse(name, r.timing); times != nil {
			t.advances = append(t.advances, r.advance(t.partition, name, times, now))
		}
	}
	return pause, nil
}

// declare tells the partition of this node's schedules, and of those it no longer has.
func (t *ticker) declare(ctx context.Context, declared *declarations) error {
	var ops []store.Op
	for name := range t.mayHave {
		if declared.schedules[name] == nil {
			ops = append(ops, store.Op{"declarers.withdraw", name, t.node})
		}
	}
	has := map[string]bool{}
	for name, s := range declared.schedules {
		if t.partition.Has(name) {
			terms, job := s.encode(t.partition)
			ops = append(ops, store.Op{"declarers.declare", name, t.node, terms, job})
			t.mayHave[name], has[name] = true, true
		}
	}
	if _, err := sendInParts(ctx, t.partition, ops); err != nil {
		return err
	}
	t.told, t.mayHave = declared, has
	return nil
}

// parse returns nil for a timing that this node cannot read, which leaves it to the others.
func (t *ticker) parse(name string, key timing) *cronexpr.Schedule {
	times, known := t.parsed[key]
	if !known {
		var err error
		if times, err = cronexpr.Parse(key.expr, key.zone); err != nil {
			t.partition.Store.Log.Error("this node cannot read a schedule", zap.String("schedule", name), zap.Error(err))
		}
		if len(t.parsed) == maxParsed {
			clear(t.parsed)
		}
		t.parsed[key] = times
	}
	return times
}

// report passes on what came of a call that has ended.
func (t *ticker) report(name string, call store.Call) {
	log := t.partition.Store.Log
	lines, err := call.Wait(context.Background())
	if err != nil {
		log.Error("a schedule could not be advanced", zap.String("schedule", name), zap.Error(err))
	}
	wasFull := t.full
	if t.full = lines == "full"; t.full {
		if !wasFull {
			log.Warn("ticks are held back: Redis is out of memory")
		}
		return
	}
	for _, tick := range parseTicks(lines) {
		if tick.Reason != "" {
			log.Warn("tick "+string(tick.Outcome), zap.String("schedule", name), zap.Time("tick", tick.Time),
				zap.Int("count", tick.Count), zap.String("reason", string(tick.Reason)))
		}
		if t.config.Observe != nil {
			t.config.Observe(name, tick)
		}
	}
}

// leave hands in what the node was given, and ends its lease.
func (t *ticker) leave() {
	call := t.partition.SendAll(append(t.advances, store.Op{"declarers.leave", t.node})...)
	select {
	case <-call.Done():
		for i := 0; i < len(t.advances) && call.Err() == nil; i++ {
			t.report(t.advances[i][1], call.Plus(i))
		}
	case <-time.After(farewell):
	}
}
