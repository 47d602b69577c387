package app

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A declaration adds what a program declares in Go to a plan. It is called again at each reload.
type declaration func(*plan) error

// declare has the node start after, and stop before, all that a constructor's parameters need.
func declare[P any](constructor func(P) declaration) fx.Option {
	return fx.Provide(fx.Annotated{Group: "lockstep.declarations", Target: constructor})
}

// nothing is the parameter of a declaration that needs none.
type nothing struct{ fx.In }

// A plan is all that a node runs under one version of the file. Making it changes nothing.
type plan struct {
	file *config.File
	node string

	kinds     map[string]bool // of every job that is declared, whichever node runs it
	handlers  map[string]func(*jobs.Worker) error
	workflows map[string]func(*jobs.Worker) error
	queues    map[string]int
	schedules
}

func newPlan(file *config.File, node string, queues map[string]int, declarations []declaration, log *zap.Logger) (*plan, error) {
	p := &plan{
		file: file, node: node, kinds: map[string]bool{}, queues: map[string]int{},
		handlers: map[string]func(*jobs.Worker) error{}, workflows: map[string]func(*jobs.Worker) error{},
		schedules: schedules{scheduled: map[string]bool{}, offered: map[string]func() error{}},
	}
	maps.Copy(p.queues, queues)
	for name, queue := range file.Queues {
		p.queues[name] = cmp.Or(queue.Concurrency, jobs.DefaultConcurrency)
	}
	var errs []error
	for _, declaration := range declarations {
		errs = append(errs, declaration(p))
	}
	for _, name := range slices.Sorted(maps.Keys(file.Jobs)) {
		errs = append(errs, p.addEntry(file.Jobs[name], log))
	}
	for _, name := range slices.Sorted(maps.Keys(file.Workflows)) {
		errs = append(errs, p.addWorkflowEntry(file.Workflows[name]))
	}
	return p, errors.Join(errs...)
}

func (p *plan) addEntry(entry *config.Job, log *zap.Logger) error {
	switch inGo := p.kinds[entry.Name]; {
	case inGo && !entry.DeclaredInGo():
		return p.blame(entry.Name, fmt.Errorf("job %q is declared in Go too: rename one, or remove its command or http", entry.Name))
	case !entry.DeclaredInGo():
		d, _ := Definition(p.file, entry.Name)
		if err := handle(p, d, bind(jobs.Handle, perform(entry, log))); err != nil {
			return err
		}
	case !inGo && !p.scheduled[entry.Name]:
		log.Warn("a job has no command or http and no handler in this program, so this node neither runs nor schedules it",
			zap.String("job", entry.Name), zap.Stringer("at", entry.Position))
	}
	return p.scheduleEntry(entry)
}

// A binding gives a worker the handler of a definition.
type binding[A, R any] func(*jobs.Worker, jobs.Definition[A, R]) error

func bind[A, R, F any](register func(*jobs.Worker, jobs.Definition[A, R], F) error, fn F) binding[A, R] {
	return func(w *jobs.Worker, d jobs.Definition[A, R]) error { return register(w, d, fn) }
}

// handle plans to run a job, as the file adjusts it.
func handle[A, R any](p *plan, declared jobs.Definition[A, R], register binding[A, R]) error {
	if p.kinds[declared.Name] {
		return fmt.Errorf("job %q has two handlers", declared.Name)
	}
	p.kinds[declared.Name] = true
	d := adjusted(p.file, declared)
	if err := d.Validate(); err != nil {
		return p.blame(d.Name, err)
	}
	if d.OnFailure != nil {
		if err := d.OnFailure.Validate(); err != nil {
			return p.blame(d.Name, err)
		}
	}
	offerSchedule(p, d)
	switch p.nodesOf(d.Name) {
	case config.AllNodes:
		p.serve(onNode(d.Queue, p.node))
	case "", p.node:
	default:
		return nil
	}
	p.serve(d.Queue)
	p.serve(declared.Queue) // for producers that do not read the file
	p.handlers[d.Name] = func(w *jobs.Worker) error { return register(w, d) }
	return nil
}

// serve has the node take jobs from a queue. Its own copy of a queue has that queue's concurrency.
func (p *plan) serve(queue string) {
	queue = cmp.Or(queue, jobs.DefaultQueue)
	slots, set := p.queues[queue]
	if !set {
		slots, set = p.queues[sharedName(queue)]
	}
	if !set {
		slots = jobs.DefaultConcurrency
	}
	p.queues[queue] = slots
}

func (p *plan) nodesOf(job string) string {
	if entry := p.file.Jobs[job]; entry != nil {
		return entry.Nodes
	}
	return ""
}

// blame adds to an error the line of a job's entry, if it has one.
func (p *plan) blame(job string, err error) error {
	if entry := p.file.Jobs[job]; entry != nil && err != nil {
		return fmt.Errorf("%s: %w", entry.Position, err)
	}
	return err
}
