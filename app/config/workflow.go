package config

import (
	"maps"
	"slices"
	"strings"
	"time"
)

const maxSteps = 1000

// A Workflow is an entry under workflows.
type Workflow struct {
	Name     string   `json:"-"`
	Position Position `json:"-"`

	Trigger
	Ticks
	Timeout time.Duration    `json:"timeout,omitempty" jsonschema:"The limit for a whole run. Required with a lock."`
	Lock    *Lock            `json:"lock,omitempty" jsonschema:"Keys that a run holds from start to end."`
	Steps   map[string]*Step `json:"steps" jsonschema:"Steps by name."`

	// Order names every step, each after all that it waits for.
	Order []string `json:"-"`
}

// A Step has exactly one of Job, Sleep and Signal.
type Step struct {
	Job     string        `json:"job,omitempty" jsonschema:"The job to run."`
	Sleep   time.Duration `json:"sleep,omitempty" jsonschema:"Wait this long."`
	Signal  string        `json:"signal,omitempty" jsonschema:"Wait for the signal of this name."`
	Timeout time.Duration `json:"timeout,omitempty" jsonschema:"How long to wait for the signal."`
	After   []string      `json:"after,omitempty" jsonschema:"Steps that must have finished first."`
	Undo    string        `json:"undo,omitempty" jsonschema:"A job that reverses this step if the run fails later."`
}

func (p *parser) checkWorkflow(f *File, w *Workflow) {
	p.checkTicks(&w.Ticks)
	p.checkTrigger(&w.Trigger, &w.Ticks)
	inherit(p, &w.Ticks, &f.Defaults.Ticks)
	if p.checkLock(w.Lock); w.Lock != nil {
		if w.Timeout == 0 {
			p.fail(w.Lock, "a workflow that holds keys needs a timeout, which bounds how long it can keep them")
		}
		if w.Lock.Lease != 0 {
			p.fail(&w.Lock.Lease, "a run keeps its keys until it ends, within the workflow's timeout: remove this")
		}
		p.checkFills(&w.Trigger, w.Lock.Keys, nil)
	}
	if len(w.Steps) == 0 || len(w.Steps) > maxSteps {
		p.fail(w, "has %d steps: it needs at least one, and the limit is 1,000", len(w.Steps))
		return
	}
	for _, step := range sorted(w.Steps) {
		p.checkStep(f, w, step)
	}
	var cycle []string
	if w.Order, cycle = order(w.Steps, func(s *Step) []string { return s.After }); cycle != nil {
		p.fail(&w.Steps[cycle[0]].After, "steps wait for each other (%s): remove one from after", strings.Join(cycle, " -> "))
	}
}

func (p *parser) checkStep(f *File, w *Workflow, s *Step) {
	if p.countSet(&s.Job, &s.Sleep, &s.Signal) != 1 {
		p.fail(s, "a step needs exactly one of job, sleep and signal")
	}
	if s.Timeout != 0 && s.Signal == "" {
		p.fail(&s.Timeout, "only a signal step has its own timeout: set it on the job or the workflow")
	}
	p.checkJobName(f, &s.Job)
	p.checkJobName(f, &s.Undo)
	for i, name := range s.After {
		if w.Steps[name] == nil {
			p.fail(&s.After[i], "unknown step %q%s", name, suggest(name, slices.Collect(maps.Keys(w.Steps))))
		}
	}
}

// order sorts a graph's names so that each follows those that it needs, or else
// returns a cycle. It ignores names that are not in the graph.
func order[T any](graph map[string]*T, needs func(*T) []string) (names, cycle []string) {
	var path []string
	finished := map[string]bool{} // false while a name is on the path
	var visit func(name string)
	visit = func(name string) {
		done, seen := finished[name]
		if done || cycle != nil || graph[name] == nil {
			return
		}
		if seen {
			cycle = append(slices.Clone(path[slices.Index(path, name):]), name)
			return
		}
		finished[name], path = false, append(path, name)
		for _, next := range needs(graph[name]) {
			visit(next)
		}
		finished[name], path, names = true, path[:len(path)-1], append(names, name)
	}
	for name := range sorted(graph) {
		visit(name)
	}
	return names, cycle
}
