package workflow

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A Node is a step of a [Graph]. It has exactly one of Job, Sleep and Signal.
type Node[A any] struct {
	Job    Task[A]
	Sleep  time.Duration
	Signal string
	// Timeout is how long to wait for the signal. By default there is no limit.
	Timeout time.Duration
	// After names the steps that must have succeeded first.
	After []string
	// Undo reverses the step if the run fails later.
	Undo Task[A]
}

// Graph returns the Steps of a workflow whose steps are known only at run time.
// Every job and undo is given the run's input. A cycle or an unknown step makes
// the definition invalid.
func Graph[A any](nodes map[string]Node[A]) func(Step[A]) Step[jobs.None] {
	names := slices.Sorted(maps.Keys(nodes))
	return func(input Step[A]) Step[jobs.None] {
		w := wiring[A]{input: input.link, nodes: nodes, done: map[string]link{}}
		for _, name := range names {
			w.visit(name)
		}
		return Step[jobs.None]{link{graph: input.link.graph}}
	}
}

// A wiring adds named nodes to a graph, each after those that it follows.
type wiring[A any] struct {
	input link
	nodes map[string]Node[A]
	done  map[string]link
	path  []string
}

func (w *wiring[A]) visit(name string) link {
	g, from, spec := w.input.graph, w.input, w.nodes[name]
	if l, done := w.done[name]; done || g.err != nil {
		return l
	}
	if i := slices.Index(w.path, name); i >= 0 {
		g.fail("steps wait for each other: %s -> %s", strings.Join(w.path[i:], " -> "), name)
		return link{}
	}
	w.path = append(w.path, name)
	for _, need := range spec.After {
		if _, known := w.nodes[need]; !known {
			g.fail("step %q is after the unknown step %q", name, need)
		}
		from.after = append(from.after, w.visit(need).after...)
	}
	w.path = w.path[:len(w.path)-1]
	n := &node{name: name, named: true}
	switch job, sleep, signal := spec.Job.task != nil, spec.Sleep != 0, spec.Signal != ""; {
	case spec.Timeout != 0 && !signal:
		g.fail("step %q has a Timeout but no Signal", name)
	case job && !sleep && !signal:
		n.kind, n.job = JobStep, spec.Job.task
	case sleep && !job && !signal:
		n.kind, n.time = SleepStep, spec.Sleep
	case signal && !job && !sleep:
		n.kind, n.signal, n.time = SignalStep, spec.Signal, spec.Timeout
	default:
		g.fail("step %q needs exactly one of Job, Sleep and Signal", name)
	}
	if w.done[name] = g.add(n, from); spec.Undo.task != nil {
		w.done[name].setUndo(spec.Undo.task, w.input.value)
	}
	return w.done[name]
}
