package workflow_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// blocks returns a job that runs until its context ends, and a channel that tells of its start.
func (r *rig) blocks(name string, result error) (jobs.Definition[int, int], <-chan bool) {
	began := make(chan bool, 1)
	return r.job(name, func(ctx context.Context, n int) (int, error) {
		began <- true
		<-ctx.Done()
		return n, result
	}), began
}

// flaky returns a job that fails until it is mended.
func flaky[R any](r *rig, name string, result func(int) R) (_ jobs.Definition[int, R], mended *atomic.Bool) {
	mended = new(atomic.Bool)
	return handle(r, jobs.Definition[int, R]{Name: name}, func(_ context.Context, n int) (none R, _ error) {
		if !mended.Load() {
			return none, errors.New(`out of "order"`)
		}
		return result(n), nil
	}), mended
}

func same(n int) int        { return n }
func nothing(int) jobs.None { return nil }

func TestFinishedStepsAreUndoneInReverse(t *testing.T) {
	for _, c := range []struct {
		name  string
		want  error
		state workflow.State
		says  string
	}{
		{"rejected", errNo, workflow.Rejected, "step last: no"},
		{"dead", jobs.ErrDead, workflow.Failed, "step last: boom"},
		{"skipped", jobs.ErrDead, workflow.Failed, "step last: its job was skipped"},
		{"expired", jobs.ErrDead, workflow.Failed, "step last: its job was expired"},
		{"deleted", jobs.ErrDead, workflow.Failed, "step last: its job was cancelled"},
		{"cancelled", jobs.ErrCancelled, workflow.Cancelled, "the run was cancelled"},
		{"timed out", workflow.ErrTimeout, workflow.TimedOut, "the run timed out"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t)
			var d flow
			last := jobs.Definition[int, int]{Name: "last"} // no node handles it
			switch c.name {
			case "rejected":
				last = r.fails("last", errNo)
			case "dead":
				last = r.fails("last", errors.New("boom"))
			case "skipped":
				last.Lock = locking.Spec[int]{Key: "busy", Wait: locking.NoWait}
				handle(r, last, func(context.Context, int) (int, error) { return 0, nil })
				hold, err := r.locker.Acquire(r.ctx, locking.Exclusive("busy"))
				r.check(err)
				defer func() { r.check(hold.Release(r.ctx)) }()
			case "expired":
				last.StartWithin = time.Millisecond
			case "timed out":
				d.Timeout = 2 * time.Second
			}
			var given []int
			undo := func(name string) jobs.Definition[int, jobs.None] {
				return handle(r, jobs.Definition[int, jobs.None]{Name: name}, func(_ context.Context, n int) (jobs.None, error) {
					r.mu.Lock()
					defer r.mu.Unlock()
					given = append(given, n)
					return nil, nil
				})
			}
			a, b, plain, undoA, undoB, undoLast := r.adds("a", 1), r.adds("b", 10), r.adds("plain", 100), undo("-a"), undo("-b"), undo("-last")
			d.Steps = func(in step) step {
				s := workflow.Then(workflow.Then(workflow.Then(in, a).Undo(undoA), plain), b).Undo(undoB)
				return workflow.Then(workflow.Then(s, last).Undo(undoLast), plain)
			}
			id := start(r, &d, 0)
			switch c.name {
			case "cancelled":
				r.awaitStep(id, "last", workflow.StepRunning)
				r.check(r.runs.Cancel(r.ctx, id))
			case "deleted":
				r.check(r.client.Delete(r.ctx, r.awaitStep(id, "last", workflow.StepRunning).JobID))
			}
			r.expectError(id, c.want)
			ran := slices.DeleteFunc(r.history(), func(name string) bool { return name == "last" })
			if !slices.Equal(ran, []string{"a", "plain", "b", "-b", "-a"}) || !slices.Equal(given, []int{111, 1}) {
				t.Errorf("ran %q, and the undos were given %v", ran, given)
			}
			run := r.show(id)
			if run.State != c.state || run.Error != c.says || run.Steps[0].Undo.State != workflow.StepSucceeded || run.Steps[4].State != workflow.StepPending {
				t.Errorf("the run shows as %+v", run)
			}
		})
	}
}

func TestStepThatRunsBesideAFailureFinishesAndIsUndone(t *testing.T) {
	r := newRig(t)
	began, finish := make(chan bool), make(chan bool)
	slow := r.job("slow", func(ctx context.Context, n int) (int, error) {
		close(began)
		<-finish
		return n, ctx.Err()
	})
	bad := r.job("bad", func(context.Context, int) (int, error) {
		<-began
		return 0, errNo
	})
	undo, never := r.undo("-slow"), r.adds("never", 1)
	d := flow{Steps: func(in step) step {
		workflow.Then(in, bad)
		workflow.Then(workflow.Sleep(in, time.Hour), never)
		return workflow.Then(workflow.Then(in, slow).Undo(undo), never)
	}}
	id := start(r, &d, 0)
	r.awaitStep(id, "sleep", workflow.StepCancelled)
	if run := r.show(id); run.State != workflow.Undoing || run.Error != "step bad: no" {
		t.Errorf("the run is %s: %s", run.State, run.Error)
	}
	r.history()
	close(finish)
	r.expectError(id, errNo)
	r.expect("-slow")
}

func TestCancelInterruptsARunningStep(t *testing.T) {
	r := newRig(t)
	a, undo := r.adds("a", 1), r.undo("-a")
	long, began := r.blocks("long", context.Canceled)
	d := flow{Steps: func(in step) step { return workflow.Then(workflow.Then(in, a).Undo(undo), long) }}
	id := start(r, &d, 0)
	testenv.Receive(t, began)
	r.check(r.peer().runs.Cancel(r.ctx, id))
	r.expectError(id, jobs.ErrCancelled)
	r.expect("a", "long", "-a")
	if err := r.runs.Cancel(r.ctx, id); !errors.Is(err, jobs.ErrRefused) {
		t.Errorf("cancelling again gave %v", err)
	}
}

func TestRunWhoseLastStepSucceedsIsNotUndone(t *testing.T) {
	r := newRig(t)
	a, undo := r.adds("a", 1), r.undo("-a")
	ship, began := r.blocks("ship", nil)
	d := flow{Steps: func(in step) step { return workflow.Then(workflow.Then(in, a).Undo(undo), ship) }}
	id := start(r, &d, 0)
	testenv.Receive(t, began)
	r.check(r.runs.Cancel(r.ctx, id))
	expectResult(r, d, id, 1)
	r.expect("a", "ship")
}

func TestFailedUndoLeavesTheRunStuckUntilItIsRetried(t *testing.T) {
	r := newRig(t)
	a, b, c, undoA, undoC, bad := r.adds("a", 1), r.adds("b", 1), r.adds("c", 1), r.undo("-a"), r.undo("-c"), r.fails("bad", errNo)
	undoB, mended := flaky(r, "-b", nothing)
	d := flow{Timeout: time.Hour, Lock: locking.Spec[int]{Key: "order", Wait: locking.NoWait}, Steps: func(in step) step {
		return workflow.Then(workflow.Then(workflow.Then(workflow.Then(in, a).Undo(undoA), b).Undo(undoB), c).Undo(undoC), bad)
	}}
	id := start(r, &d, 0)
	if text := r.expectError(id, workflow.ErrStuck); !strings.Contains(text, `the undo of step b failed: out of "order"`) {
		t.Error(text)
	}
	r.expect("a", "b", "c", "bad", "-c", "-b")
	r.expectState(id, workflow.Stuck)
	r.expectHeld("order", true)
	if err := r.client.Retry(r.ctx, r.show(id).Steps[1].Undo.JobID); !errors.Is(err, jobs.ErrRefused) {
		t.Errorf("retrying the undo's job apart from its run gave %v", err)
	}
	mended.Store(true)
	r.check(r.runs.Retry(r.ctx, id))
	r.expectError(id, errNo)
	r.expect("-b", "-a")
	r.expectHeld("order", false)
}

func TestRetryGoesOnFromTheFailedStep(t *testing.T) {
	r := newRig(t)
	kept, undone, later, undo := r.adds("kept", 1), r.adds("undone", 10), r.adds("later", 100), r.undo("-undone")
	last, mended := flaky(r, "last", same)
	d := flow{Steps: func(in step) step {
		return workflow.Then(workflow.Then(workflow.Then(workflow.Then(in, kept), undone).Undo(undo), later), last)
	}}
	id := start(r, &d, 0)
	r.expectError(id, jobs.ErrDead)
	r.expect("kept", "undone", "later", "last", "-undone")
	first := r.show(id).Steps[1].JobID
	r.check(r.runs.Retry(r.ctx, id))
	r.expectError(id, jobs.ErrDead)
	r.expect("undone", "later", "last", "-undone")
	mended.Store(true)
	r.check(r.runs.Retry(r.ctx, id))
	expectResult(r, d, id, 111)
	r.expect("undone", "later", "last")
	if run := r.show(id); run.Retries != 2 || run.Error != "" || run.Steps[1].JobID == first || run.Steps[1].Undo.State != "" {
		t.Errorf("the run shows as %+v", run)
	}
	if err := r.runs.Retry(r.ctx, id); !errors.Is(err, jobs.ErrRefused) {
		t.Errorf("retrying a run that has succeeded gave %v", err)
	}
}

func TestItemsAreUndoneOrKeptOneByOne(t *testing.T) {
	for _, withUndo := range []bool{false, true} {
		t.Run(map[bool]string{false: "kept", true: "undone"}[withUndo], func(t *testing.T) {
			r := newRig(t)
			var mended atomic.Bool
			var effects [300]atomic.Int32
			do := r.job("do", func(_ context.Context, n int) (int, error) {
				if n == 100 && !mended.Load() {
					return 0, errNo
				}
				effects[n].Add(1)
				return n, nil
			})
			undo := handle(r, jobs.Definition[int, jobs.None]{Name: "undo"}, func(_ context.Context, n int) (jobs.None, error) {
				effects[n].Add(-1)
				return nil, nil
			})
			d := flow{Steps: func(in step) step {
				if withUndo {
					return workflow.Map(workflow.EachWithUndo(workflow.Map(in, upTo), do, undo), sum)
				}
				return workflow.Map(workflow.Each(workflow.Map(in, upTo), do), sum)
			}}
			expectEffects := func(want int32) {
				for n := range effects {
					if got := effects[n].Load(); got != want {
						t.Fatalf("item %d has %d effects, want %d", n, got, want)
					}
				}
			}
			id := start(r, &d, len(effects))
			r.expectError(id, errNo)
			if each := r.show(id).Steps[1]; each.State != workflow.StepRejected || each.Items[100].State != workflow.StepRejected {
				t.Errorf("the step is %s, and its item %s", each.State, each.Items[100].State)
			}
			if withUndo {
				expectEffects(0)
			}
			mended.Store(true)
			r.check(r.runs.Retry(r.ctx, id))
			expectResult(r, d, id, sum(upTo(len(effects))))
			expectEffects(1)
		})
	}
}

func TestStepThatHadCommittedCountsAsFinished(t *testing.T) {
	r := newRig(t)
	var records sync.Map
	var asked atomic.Int32
	settle := func(_ context.Context, id jobs.ID) (json.RawMessage, bool, error) {
		if asked.Add(1) == 1 {
			return nil, false, errors.New("the database is away")
		}
		_, committed := records.Load(id)
		return json.RawMessage("\n42"), committed, nil
	}
	r.worker.Settle("commit", settle)
	r.worker.Settle("-commit", settle)
	lose := func(job *jobs.Job[int]) error {
		if r.note(job.Kind); job.Args > 0 {
			records.Store(job.ID, true)
		}
		return errors.New("the reply to COMMIT was lost")
	}
	commit, undo := jobs.Definition[int, int]{Name: "commit", Attempts: 1}, jobs.Definition[int, jobs.None]{Name: "-commit", Attempts: 1}
	r.check(jobs.Handle(r.worker, commit, func(_ context.Context, job *jobs.Job[int]) (int, error) { return 0, lose(job) }))
	r.check(jobs.Handle(r.worker, undo, func(_ context.Context, job *jobs.Job[int]) (jobs.None, error) { return nil, lose(job) }))
	last := r.job("last", func(_ context.Context, n int) (int, error) {
		if n != 42 {
			t.Errorf("the step after the settled one was given %d", n)
		}
		return 0, errNo
	})
	d := flow{Steps: func(in step) step { return workflow.Then(workflow.Then(in, commit).Undo(undo), last) }}
	r.expectError(start(r, &d, 1), errNo)
	r.expect("commit", "last", "-commit")
	id, err := d.Start(r.ctx, r.client, 0)
	r.check(err)
	if text := r.expectError(id, jobs.ErrDead); !strings.Contains(text, "COMMIT was lost") {
		t.Error(text)
	}
	r.expect("commit")
}

func TestStepThatEndsDuringAClaimLeavesItsSiblingsWhole(t *testing.T) {
	r := newRig(t)
	hold, err := r.locker.Acquire(r.ctx, locking.Exclusive("busy"))
	r.check(err)
	defer func() { r.check(hold.Release(r.ctx)) }()
	hasty := jobs.Definition[int, int]{Name: "hasty", Lock: locking.Spec[int]{Key: "busy", Wait: locking.NoWait}}
	handle(r, hasty, func(_ context.Context, n int) (int, error) { return n, nil })
	sibling, undo := r.adds("sibling", 1), r.undo("undo")
	// One claim takes them all, and the step that it skips has siblings on both sides.
	d := flow{Name: "flow", Steps: func(in step) step {
		for i := range 11 {
			if i == 5 {
				workflow.Then(in, hasty)
			} else {
				workflow.Then(in, sibling).Undo(undo)
			}
		}
		return in
	}}
	r.check(workflow.Register(r.worker, d))
	r.work()
	id, err := d.Start(r.ctx, r.client, 0, jobs.WithID(jobs.NewID("busy")))
	r.check(err)
	r.expectError(id, jobs.ErrDead)
	ran, finished := map[string]int{}, 0
	for _, name := range r.history() {
		ran[name]++
	}
	for _, step := range r.show(id).Steps {
		if step.State == workflow.StepSucceeded {
			finished++
		}
	}
	if ran["hasty"] != 0 || ran["sibling"] != finished || ran["undo"] != finished {
		t.Errorf("%d steps succeeded, and these ran: %v", finished, ran)
	}
	queues, err := r.client.Queues(r.ctx)
	r.check(err)
	for _, queue := range queues {
		for state, n := range queue.Counts {
			if n != 0 && !state.Ended() {
				t.Errorf("queue %s has %d %s jobs", queue.Name, n, state)
			}
		}
	}
}
