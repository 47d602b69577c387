package workflow_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

var paid = workflow.Signal[int]{Name: "paid"}

func (r *rig) expectSignal(id jobs.ID, name string, want error) {
	r.Helper()
	if err := r.runs.Signal(r.ctx, id, name, json.RawMessage("5")); !errors.Is(err, want) {
		r.Fatalf("the signal %q gave %v, want %v", name, err, want)
	}
}

func TestEarlySignalIsKeptAndLateOneRefused(t *testing.T) {
	r := newRig(t)
	opened := workflow.Signal[jobs.None]{Name: "opened"}
	d := flow{Name: "flow", Timeout: time.Hour, Lock: locking.Spec[int]{Key: "order"}, Steps: func(in step) step {
		return workflow.Wait(workflow.Wait(in, opened, 0), paid, time.Hour)
	}}
	id, err := d.Start(r.ctx, r.client, 0)
	r.check(err)
	r.expectSignal(id, "paid", nil)
	r.expectSignal(id, "paid", workflow.ErrSignalled)
	r.check(workflow.Register(r.worker, d))
	r.work()
	r.awaitStep(id, "opened", workflow.StepRunning)
	if step := r.show(id).Steps[1]; !step.Signalled || step.State != workflow.StepPending {
		t.Errorf("the step shows as %+v", step)
	}
	r.expectSignal(id, "shipped", workflow.ErrUnknownSignal)
	r.expectSignal("nobody", "paid", workflow.ErrNotFound)
	for payload, want := range map[string]string{"{": "JSON", `"` + strings.Repeat("x", 1<<20) + `"`: "limit of 1 MiB"} {
		if err := r.runs.Signal(r.ctx, id, "opened", json.RawMessage(payload)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("a bad payload gave %v", err)
		}
	}
	r.check(r.runs.Signal(r.ctx, id, "opened", nil))
	expectResult(r, d, id, 5)
	r.expectSignal(id, "paid", workflow.ErrEnded)
}

func TestAcceptedSignalIsUndoneHoweverEarlyItCame(t *testing.T) {
	for _, cause := range []error{errNo, jobs.ErrCancelled} {
		t.Run(cause.Error(), func(t *testing.T) {
			r := newRig(t)
			deduct, refund := r.fails("deduct", errNo), r.undo("refund")
			d := flow{Name: "flow", Steps: func(in step) step { return workflow.Wait(workflow.Then(in, deduct), paid, 0).Undo(refund) }}
			id, err := d.Start(r.ctx, r.client, 0, jobs.StartWithin(time.Millisecond))
			r.check(err)
			r.expectSignal(id, "paid", nil)
			want := []string{"deduct", "refund"}
			if errors.Is(cause, jobs.ErrCancelled) {
				r.check(r.runs.Cancel(r.ctx, id))
				r.expectSignal(id, "other", workflow.ErrEnded)
				want = want[1:]
			}
			time.Sleep(2 * time.Millisecond)
			r.check(workflow.Register(r.worker, d))
			r.work()
			r.expectError(id, cause)
			r.expect(want...)
		})
	}
}

func TestRetryWaitsAgainForASignalThatWasUndone(t *testing.T) {
	r := newRig(t)
	refund := r.undo("refund")
	ship, mended := flaky(r, "ship", same)
	d := flow{Steps: func(in step) step { return workflow.Then(workflow.Wait(in, paid, 0).Undo(refund), ship) }}
	id := start(r, &d, 0)
	r.check(paid.Send(r.ctx, r.client, id, 1))
	r.expectError(id, jobs.ErrDead)
	r.expect("ship", "refund")
	mended.Store(true)
	r.check(r.runs.Retry(r.ctx, id))
	r.awaitStep(id, "paid", workflow.StepRunning)
	if step := r.show(id).Steps[1]; step.State != workflow.StepPending {
		t.Errorf("the step that the retry has yet to reach is %s", step.State)
	}
	r.check(paid.Send(r.ctx, r.client, id, 2))
	expectResult(r, d, id, 2)
}

func TestSleepsAndWaitsPassInVirtualTime(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		engine, err := embedded.InMemory()
		testenv.Check(t, err)
		t.Cleanup(func() { testenv.Check(t, engine.Close()) })
		r := rigOn(t, engine.Client(), locking.Config{}, jobs.WorkerConfig{})
		r.ctx = t.Context()
		deduct, restock := r.adds("deduct", 1), r.undo("restock")
		d := flow{Timeout: time.Hour, Lock: locking.Spec[int]{Key: "order:#{it}"}, Steps: func(in step) step {
			held := workflow.Map(workflow.EachWithUndo(workflow.Map(in, upTo), deduct, restock), sum)
			return workflow.Join(held, workflow.Wait(workflow.Sleep(held, 20*time.Second), paid, time.Minute), func(a, b int) int { return a + b })
		}}
		began := time.Now()
		r.expectError(start(r, &d, 2), workflow.ErrNoSignal)
		r.expect("deduct", "deduct", "restock", "restock")
		if took := time.Since(began); took.Round(time.Second) != 80*time.Second {
			t.Errorf("the run took %v", took)
		}
		id, err := d.Start(r.ctx, r.client, 2)
		r.check(err)
		time.Sleep(30 * time.Second)
		r.check(paid.Send(r.ctx, r.client, id, 10))
		expectResult(r, d, id, 13)
	})
}
