package workflow_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

type nodes = map[string]workflow.Node[int]

func TestBadWorkflowIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	job, undo := jobs.Definition[int, int]{Name: "job"}, jobs.Definition[int, jobs.None]{Name: "undo"}
	one, task := func(in step) step { return workflow.Then(in, job) }, workflow.Job(job)
	named := func(graph nodes) func(step) step {
		return func(in step) step {
			workflow.Graph(graph)(in)
			return in
		}
	}
	var foreign step
	_ = flow{Name: "other", Steps: func(in step) step { foreign = one(in); return foreign }}.Validate()
	for want, d := range map[string]flow{
		"has no Steps":        {},
		"has 0 steps":         {Steps: func(in step) step { return in }},
		`name "a b`:           {Name: "a b", Steps: one},
		"needs a Timeout":     {Steps: one, Lock: locking.Spec[int]{Key: "k"}},
		"cannot have a Lease": {Steps: one, Timeout: time.Hour, Lock: locking.Spec[int]{Key: "k", Lease: time.Hour}},
		"a step is unknown":   {Steps: func(in step) step { return workflow.After(one(in), foreign) }},
		"not made from":       {Steps: func(step) step { return one(step{}) }},
		`step "bad/": job`:    {Steps: func(in step) step { return workflow.Then(in, jobs.Definition[int, int]{Name: "bad/"}) }},
		"two undos":           {Steps: func(in step) step { return one(in).Undo(undo).Undo(undo) }},
		"a step of its own":   {Steps: func(in step) step { return one(in.Undo(undo)) }},
		`two steps are named`: {Steps: func(in step) step { return one(one(in).Named("x")).Named("x") }},
		"two steps wait for":  {Steps: func(in step) step { return workflow.Wait(workflow.Wait(in, paid, 0), paid, 0) }},
		"time is negative":    {Steps: func(in step) step { return workflow.Sleep(in, -1) }},
		"the limit is 1,000": {Steps: func(s step) step {
			for range 1001 {
				s = one(s)
			}
			return s
		}},
		"each other: a -> b -> a": {Steps: named(nodes{"a": {Job: task, After: []string{"b"}}, "b": {Job: task, After: []string{"a"}}})},
		"each other: a -> a":      {Steps: named(nodes{"a": {Job: task, After: []string{"a"}}})},
		`the unknown step "z"`:    {Steps: named(nodes{"a": {Job: task, After: []string{"z"}}})},
		"exactly one of":          {Steps: named(nodes{"a": {Job: task, Sleep: time.Second}})},
	} {
		if d.Name == "" {
			d.Name = "flow"
		}
		if _, err := d.Start(t.Context(), nil, 0); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestNamedStepsRunInOrderOnTheRunsInput(t *testing.T) {
	r := newRig(t)
	on7 := func(name string, result error) workflow.Task[int] {
		return workflow.Job(r.job(name, func(_ context.Context, n int) (int, error) {
			if n != 7 {
				t.Errorf("%s was given %d", name, n)
			}
			return 0, result
		}))
	}
	const odd = `z "库存", 100%`
	d := workflow.Definition[int, jobs.None]{Name: "release", Steps: workflow.Graph(nodes{
		odd:        {Job: on7("stage", nil), Undo: on7("unstage", nil)},
		"settle":   {Sleep: time.Millisecond, After: []string{odd}},
		"approval": {Signal: "paid", Timeout: time.Hour, After: []string{odd, odd}},
		"publish":  {Job: on7("publish", errNo), After: []string{"settle", "approval"}},
	})}
	r.check(workflow.Register(r.worker, d))
	r.work()
	id, err := r.runs.Start(r.ctx, "release", json.RawMessage(" 7\r\n"))
	r.check(err)
	r.awaitStep(id, "settle", workflow.StepSucceeded)
	r.expect("stage")
	r.expectSignal(id, "paid", nil)
	r.expectError(id, errNo)
	r.expect("publish", "unstage")
	var edges []string
	for _, step := range r.show(id).Steps {
		edges = append(edges, step.Name+" < "+strings.Join(step.After, " & "))
	}
	if got, want := strings.Join(edges, "; "), odd+" < ; approval < "+odd+"; settle < "+odd+"; publish < approval & settle"; got != want {
		t.Errorf("the graph is %s, want %s", got, want)
	}
}

func TestWorkflowNeedsANameOfItsOwn(t *testing.T) {
	r := newRig(t)
	job := r.adds("job", 1)
	d := flow{Name: "job", Steps: func(in step) step { return workflow.Then(in, job) }}
	if err := workflow.Register(r.worker, d); err == nil || !strings.Contains(err.Error(), "the name of a job") {
		t.Error(err)
	}
	d.Name = "flow"
	r.check(workflow.Register(r.worker, d))
	if err := workflow.Register(r.worker, d); err == nil || !strings.Contains(err.Error(), "twice") {
		t.Error(err)
	}
}
