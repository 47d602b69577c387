package workflow_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
)

func TestStepIsAwaitedWhileItsRunGoesOn(t *testing.T) {
	r := newRig(t)
	halve, last := jobs.Definition[int, int]{Name: "halve"}, jobs.Definition[int, int]{Name: "last"}
	d := flow{Name: "flow", Steps: func(in step) step { return workflow.Then(workflow.Wait(workflow.Then(in, halve), paid, 0), last) }}
	r.check(workflow.Register(r.worker, d))
	r.check(jobs.Handle(r.worker, halve, func(_ context.Context, job *jobs.Job[int]) (int, error) {
		if job.Args%2 == 1 {
			return 0, errNo
		}
		return job.Args / 2, nil
	}))
	r.work()
	even, err := d.Start(r.ctx, r.client, 8)
	r.check(err)
	odd, err := d.Start(r.ctx, r.client, 7)
	r.check(err)

	if got, err := workflow.AwaitStep(r.ctx, r.runs, even, halve); got != 4 || err != nil {
		t.Errorf("a step that succeeds gave %d, %v", got, err)
	}
	for _, job := range []jobs.Definition[int, int]{halve, last} {
		if _, err := workflow.AwaitStep(r.ctx, r.runs, odd, job); !errors.Is(err, errNo) {
			t.Errorf("%s of a rejected run gave %v", job.Name, err)
		}
	}
	if _, err := workflow.AwaitStep(r.ctx, r.runs, even, jobs.Definition[int, int]{Name: "other"}); err == nil || !strings.Contains(err.Error(), "no step") {
		t.Errorf("an unknown step gave %v", err)
	}
	if _, err := workflow.AwaitStep(r.ctx, r.runs, "nothing", halve); !errors.Is(err, workflow.ErrNotFound) {
		t.Errorf("an unknown run gave %v", err)
	}
}
