package app

import (
	"encoding/json"
	"fmt"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
)

// Workflow has the node begin the runs of a workflow. The jobs of its steps need
// handlers of their own, here or on another node. See [workflow.Register].
func Workflow[A, R any](d workflow.Definition[A, R]) fx.Option {
	return declare(func(nothing) declaration {
		return func(p *plan) error { return addWorkflow(p, d) }
	})
}

// WorkflowDefinition returns a workflow as a file defines it, and whether the file does.
func WorkflowDefinition(file *config.File, name string) (_ workflow.Definition[json.RawMessage, jobs.None], found bool) {
	d, entry := workflow.Definition[json.RawMessage, jobs.None]{Name: name}, file.Workflows[name]
	if entry == nil {
		return d, false
	}
	task := func(name string) (none workflow.Task[json.RawMessage]) {
		if job, found := Definition(file, name); found {
			return workflow.Job(job)
		}
		return none
	}
	nodes := map[string]workflow.Node[json.RawMessage]{}
	for name, s := range entry.Steps {
		nodes[name] = workflow.Node[json.RawMessage]{
			Job: task(s.Job), Sleep: s.Sleep, Signal: s.Signal, Timeout: s.Timeout, After: s.After, Undo: task(s.Undo),
		}
	}
	if d.Timeout, d.Steps = entry.Timeout, workflow.Graph(nodes); entry.Lock != nil {
		d.Lock = specOf[json.RawMessage](entry.Lock)
	}
	return d, true
}

func addWorkflow[A, R any](p *plan, d workflow.Definition[A, R]) error {
	if p.workflows[d.Name] != nil || p.file.Jobs[d.Name] != nil {
		return fmt.Errorf("workflow %q has the name of another workflow, or of an entry under jobs", d.Name)
	}
	p.workflows[d.Name] = func(w *jobs.Worker) error { return workflow.Register(w, d) }
	return d.Validate()
}

func (p *plan) addWorkflowEntry(entry *config.Workflow) error {
	d, _ := WorkflowDefinition(p.file, entry.Name)
	err := addWorkflow(p, d)
	if err == nil && entry.Schedule != "" {
		s := scheduleOf(entry.Name, entry.Schedule, entry.Ticks)
		s.Job = cron.Job(d, entry.Args)
		p.declared, err = append(p.declared, s), s.Validate()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", entry.Position, err)
	}
	return nil
}
