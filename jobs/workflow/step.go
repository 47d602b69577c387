package workflow

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A Step is a place in a workflow's graph, with a value of type T. The steps
// that are made from it run once it has succeeded.
type Step[T any] struct{ link link }

// A link is a step without its type.
type link struct {
	graph *graph
	own   *node   // that made it, if any did
	after []*node // that must have succeeded
	value *node   // whose output it has
}

// Then runs a job on a step's value. Several on one step run side by side.
func Then[A, R any](from Step[A], job jobs.Definition[A, R]) Step[R] {
	return Step[R]{from.link.graph.add(&node{kind: JobStep, name: job.Name, job: Job(job).task}, from.link)}
}

// Each runs a job on each item of a list, side by side, and has their results in
// the list's order. The limit is 1,000 items.
func Each[A, R any](list Step[[]A], job jobs.Definition[A, R]) Step[[]R] {
	item := &node{kind: JobStep, name: job.Name, job: Job(job).task}
	return Step[[]R]{list.link.graph.add(&node{kind: EachStep, name: job.Name, item: item}, list.link)}
}

// EachWithUndo is [Each] with an undo for each item that has succeeded, even if others have not.
func EachWithUndo[A, R any](list Step[[]A], job jobs.Definition[A, R], undo jobs.Definition[R, jobs.None]) Step[[]R] {
	each := Each(list, job)
	each.link.own.item.undo = Job(undo).task
	return each
}

// Join waits for two steps and makes one value of theirs. fn runs on a node that
// has registered the workflow, perhaps more than once, so it must have no effects.
func Join[A, B, R any](a Step[A], b Step[B], fn func(A, B) R) Step[R] {
	call := func(inputs []json.RawMessage) (any, error) {
		var first A
		var second B
		if err := decode(inputs, &first, &second); err != nil {
			return nil, err
		}
		return fn(first, second), nil
	}
	return Step[R]{a.link.graph.add(&node{kind: JoinStep, verb: "join", call: call}, a.link, b.link)}
}

// Map is [Join] for one step.
func Map[A, R any](from Step[A], fn func(A) R) Step[R] {
	call := func(inputs []json.RawMessage) (any, error) {
		var value A
		if err := decode(inputs, &value); err != nil {
			return nil, err
		}
		return fn(value), nil
	}
	return Step[R]{from.link.graph.add(&node{kind: JoinStep, verb: "map", call: call}, from.link)}
}

func decode(inputs []json.RawMessage, values ...any) error {
	if len(inputs) != len(values) {
		return fmt.Errorf("the run has %d inputs for a function of %d", len(inputs), len(values))
	}
	for i, input := range inputs {
		if err := json.Unmarshal(input, values[i]); err != nil {
			return fmt.Errorf("input %d does not decode: %w", i+1, err)
		}
	}
	return nil
}

// All waits for some steps of one type, and has their values in that order.
func All[T any](steps ...Step[T]) Step[[]T] {
	if len(steps) == 0 {
		panic("workflow.All needs at least one step")
	}
	links := make([]link, len(steps))
	for i, step := range steps {
		links[i] = step.link
	}
	return Step[[]T]{links[0].graph.add(&node{kind: AllStep, verb: "all"}, links...)}
}

// After has a step's value, but only once another has succeeded too.
func After[T, U any](step Step[T], other Step[U]) Step[T] {
	l := step.link
	l.graph.check(other.link)
	l.own, l.after = nil, slices.Concat(l.after, other.link.after)
	return Step[T]{l}
}

// Sleep has a step's value after a time, for which it uses no worker.
func Sleep[T any](from Step[T], d time.Duration) Step[T] {
	l := from.link.graph.add(&node{kind: SleepStep, name: "sleep", time: d}, from.link)
	l.value = from.link.value
	return Step[T]{l}
}

// Wait has a signal's payload, once that has been sent and a step has succeeded.
// If it waits for longer than timeout, the run fails with [ErrNoSignal]. 0 is no limit.
func Wait[T, P any](from Step[T], signal Signal[P], timeout time.Duration) Step[P] {
	return Step[P]{from.link.graph.add(&node{kind: SignalStep, name: signal.Name, signal: signal.Name, time: timeout}, from.link)}
}

// Undo has a job reverse the step if the run fails later. It is given the step's value.
func (s Step[T]) Undo(job jobs.Definition[T, jobs.None]) Step[T] {
	s.link.setUndo(Job(job).task, s.link.value)
	return s
}

// Named names the step for operators. By default it has the name of its job or signal.
// A run finds the function of a [Join] or [Map] by name, so name one whose inputs a deploy may rename.
func (s Step[T]) Named(name string) Step[T] {
	if n := s.link.own; n == nil {
		s.link.graph.fail("the name %q is not on a step of its own", name)
	} else {
		n.name, n.named = name, true
	}
	return s
}

func (l link) setUndo(undo *task, input *node) {
	switch {
	case l.own == nil:
		l.graph.fail("the undo %q is not on a step of its own", undo.kind)
	case l.own.undo != nil:
		l.graph.fail("a step has two undos, %q and %q", l.own.undo.kind, undo.kind)
	default:
		l.own.undo, l.own.undoInput = undo, input
	}
}
