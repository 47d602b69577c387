package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// This file is what a worker does for the steps of workflows, which it need not know.

// settlePause is the time between tries to settle a job.
const settlePause = 2 * time.Second

// A Settler tells whether a job that has ended without success had committed its
// work, and then its result. It must see to it that the job cannot commit later.
type Settler func(ctx context.Context, id ID) (result json.RawMessage, committed bool, err error)

// Settle has a workflow ask fn before it takes a step of a kind for failed. It is
// asked until it gives no error. Settle is for Lockstep's own packages.
func (w *Worker) Settle(kind string, fn Settler) { w.settlers.Store(kind, fn) }

// settle runs a job that outcomes.lua has made to ask about another.
func (e *execution) settle(ctx context.Context, a *attempt) error {
	a.result = json.RawMessage("[]")
	settler, known := e.dispatcher.settlers.Load(a.kind)
	if !known {
		return nil
	}
	result, committed, err := settler.(Settler)(ctx, a.settles)
	if err != nil {
		return fmt.Errorf("settle job %s: %w; %w", a.settles, err, Snooze(settlePause))
	}
	if committed {
		a.result, err = json.Marshal([]json.RawMessage{result})
	}
	return err
}

// Delegate has another Lua operation take the place of attempts.finish if the handler
// succeeds, with its own arguments in place of the state. That operation answers for
// the job's keys, in every partition. Delegate is for Lockstep's own packages.
func (d *Delivery) Delegate(op ...string) { d.delegate = op }

// handOn appends the report of a job that has succeeded, given its attempts.finish.
func (e *execution) handOn(a *attempt, finish store.Op) {
	if a.delegate != nil {
		finish = slices.Concat(a.delegate[:1], finish[1:len(finish)-1], a.delegate[1:])
	}
	var hints strings.Builder
	for _, kind := range a.feeds {
		h, next := e.dispatcher.registry.Load().handlers[kind], attempt{body: "\t" + string(a.result), Delivery: &Delivery{}}
		if h != nil && next.decode(h) == nil {
			hints.WriteString("\n" + kind + " " + homeRequest(e.feed.partition, "", next.locks))
		}
	}
	if hints.Len() > 0 {
		e.ops = append(e.ops, store.Op{"hints.give", finish[1], hints.String()})
	}
	e.ops = append(e.ops, finish)
}
