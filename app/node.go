package app

import (
	"errors"
	"maps"
	"slices"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
)

// A node runs a plan.
type node struct {
	nodeParts
	log       *zap.Logger
	worker    *jobs.Worker
	scheduler *cron.Scheduler
	plan      *plan
}

type nodeParts struct {
	fx.In
	Config       Config
	Lifecycle    fx.Lifecycle
	Loops        *loops
	Client       *jobs.Client
	Admin        *admin.Handler
	Entries      *entries
	Declarations []declaration `group:"lockstep.declarations"`
}

func runNode(parts nodeParts) error {
	n := &node{
		nodeParts: parts, log: parts.Config.log(), plan: new(plan),
		worker: jobs.NewWorker(parts.Client, parts.Config.Worker), scheduler: cron.NewScheduler(parts.Client, parts.Config.Cron),
	}
	if err := n.Config.Worker.Validate(); err != nil {
		return err
	}
	if err := n.apply(n.Entries.Load()); err != nil {
		return err
	}
	// They stop in the opposite order, so no tick comes from a node that is draining.
	hangups := n.catchHangups()
	n.Lifecycle.Append(fx.StopHook(func() { n.log.Info("stopped") }))
	n.serveAdmin()
	n.Loops.add(n.worker.Run)
	n.Loops.add(n.scheduler.Run)
	n.Lifecycle.Append(fx.StartStopHook(
		func() { n.announce("started") },
		func() { n.log.Info("stopping once the running jobs have ended") },
	))
	n.Lifecycle.Append(fx.StopHook(n.Admin.Drain))
	n.reloadOn(hangups)
	return nil
}

// apply has the node run a file and the program's declarations. If they are bad, nothing changes.
func (n *node) apply(file *config.File) error {
	p, err := newPlan(file, n.Client.Locker().Store().Name, n.Config.Worker.Queues, n.Declarations, n.log)
	if err == nil {
		err = p.install(jobs.NewWorker(n.Client, n.Config.Worker), new(plan)) // a trial
	}
	if err == nil {
		err = n.scheduler.Declare(p.declared...)
	}
	if err != nil {
		return err
	}
	for queue := range n.plan.queues {
		p.serve(queue) // jobs may still wait in one that the file has left
	}
	err = p.install(n.worker, n.plan)
	n.plan = p
	n.Entries.Store(file)
	return err
}

// install gives a worker the plan's handlers and queues in place of an earlier plan's.
func (p *plan) install(w *jobs.Worker, earlier *plan) error {
	for kind := range earlier.handlers {
		w.Remove(kind)
	}
	for name := range earlier.workflows {
		workflow.Unregister(w, name)
	}
	errs := []error{w.SetQueues(p.queues)}
	for _, registrations := range []map[string]func(*jobs.Worker) error{p.handlers, p.workflows} {
		for _, name := range slices.Sorted(maps.Keys(registrations)) {
			errs = append(errs, registrations[name](w))
		}
	}
	return errors.Join(errs...)
}

func (n *node) announce(what string) {
	store := n.Client.Locker().Store()
	n.log.Info(what, zap.String("node", store.Name), zap.String("namespace", store.Namespace),
		zap.Int("jobs", len(n.plan.handlers)), zap.Int("schedules", len(n.plan.declared)), zap.Int("workflows", len(n.plan.workflows)))
}
