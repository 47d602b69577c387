package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// expectHeld checks that a key is held now, or becomes free.
func (r *rig) expectHeld(key string, held bool) {
	r.Helper()
	wait := locking.Forever
	if held {
		wait = locking.NoWait
	}
	err := r.locker.Do(r.ctx, locking.Exclusive(key).Wait(wait), func(context.Context) error { return nil })
	if held && !errors.Is(err, locking.ErrBusy) || !held && err != nil {
		r.Fatalf("asking for %q gave %v", key, err)
	}
}

func TestRunHoldsItsKeysFromStartToEnd(t *testing.T) {
	keys := []string{"a", "b", "c", "d", "e", "f"}
	for _, partitions := range []int{1, 4} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			t.Parallel()
			const lease = time.Second
			r := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Partitions: partitions, Watchdog: lease}, jobs.WorkerConfig{})
			all, tokens := locking.Spec[int]{Keys: func(int) []string { return keys }}, make(chan int64, 10)
			declared := handle(r, jobs.Definition[int, int]{Name: "declared", Lock: all}, func(ctx context.Context, n int) (int, error) {
				tokens <- locking.FromContext(ctx).Token("f")
				return n, nil
			})
			undoing, finish := make(chan bool), make(chan bool)
			undo := handle(r, jobs.Definition[int, jobs.None]{Name: "asks"}, func(ctx context.Context, _ int) (jobs.None, error) {
				err := r.locker.Do(ctx, locking.Exclusive(keys...), func(ctx context.Context) error {
					tokens <- locking.FromContext(ctx).Token("f")
					return nil
				})
				close(undoing)
				<-finish
				return nil, err
			})
			d := flow{Timeout: time.Hour, Lock: all, Steps: func(in step) step {
				return workflow.Wait(workflow.Then(workflow.Then(in, declared).Undo(undo), declared), paid, 0)
			}}
			id := start(r, &d, 0)
			r.awaitStep(id, "paid", workflow.StepRunning)
			stranger, err := declared.Enqueue(r.ctx, r.client, 0)
			r.check(err)
			time.Sleep(lease + lease/4) // what was not kept has lapsed
			expectAllHeld := func() {
				for _, key := range keys {
					if state, err := r.locker.Inspect(r.ctx, key); err != nil || !slices.ContainsFunc(state.Holders, func(h locking.Holder) bool { return h.JobID == string(id) }) {
						t.Errorf("key %q is %+v, %v", key, state, err)
					}
				}
			}
			expectAllHeld()
			r.check(r.runs.Cancel(r.ctx, id))
			testenv.Receive(t, undoing)
			expectAllHeld()
			r.expect("declared", "declared", "asks")
			close(finish)
			r.expectError(id, jobs.ErrCancelled)
			_, err = declared.Await(r.ctx, r.client, stranger)
			r.check(err)
			if a, b, c, d := <-tokens, <-tokens, <-tokens, <-tokens; a == 0 || a >= b || b >= c || c >= d {
				t.Errorf("the tokens were %d, %d, %d and %d", a, b, c, d)
			}
		})
	}
}

func TestRunsOnOneKeyTakeTurnsInOrder(t *testing.T) {
	r := newRig(t)
	note := r.job("step", func(_ context.Context, n int) (int, error) {
		r.note(fmt.Sprint(n))
		return n, nil
	})
	d := flow{Timeout: time.Hour, Lock: locking.Spec[int]{Key: "k"}, Steps: func(in step) step { return workflow.Then(workflow.Then(in, note), note) }}
	id, want := start(r, &d, 0), []string{"step", "0", "step", "0"}
	for n := 1; n < 20; n++ {
		var err error
		id, err = d.Start(r.ctx, r.client, n)
		r.check(err)
		want = append(want, "step", fmt.Sprint(n), "step", fmt.Sprint(n))
	}
	expectResult(r, d, id, 19)
	r.expect(want...)
}

func TestStepDoesNotWaitBehindWhoWaitsForItsRun(t *testing.T) {
	r := newRig(t)
	both := handle(r, jobs.Definition[int, int]{Name: "both", Lock: locking.Spec[int]{Keys: func(int) []string { return []string{"{k}run", "{k}other"} }}},
		func(_ context.Context, n int) (int, error) { return n, nil })
	other := handle(r, jobs.Definition[int, int]{Name: "other", Lock: locking.Spec[int]{Key: "{k}other"}}, func(_ context.Context, n int) (int, error) { return n, nil })
	d := flow{Timeout: time.Hour, Lock: locking.Spec[int]{Key: "{k}run"}, Steps: func(in step) step { return workflow.Then(workflow.Wait(in, paid, 0), other) }}
	id := start(r, &d, 0)
	r.awaitStep(id, "paid", workflow.StepRunning)
	waiter, err := both.Enqueue(r.ctx, r.client, 0)
	r.check(err)
	testenv.Eventually(t, "the job is parked", func() bool {
		job, _ := r.client.Job(r.ctx, waiter)
		return job.State == jobs.Parked
	})
	r.check(paid.Send(r.ctx, r.client, id, 1))
	_, err = both.Await(r.ctx, r.client, waiter)
	r.check(err)
	r.expect("other", "both")
}

func TestRunIsSkippedIfItWillNotWaitForItsKeys(t *testing.T) {
	r := newRig(t)
	d := flow{Timeout: time.Hour, Lock: locking.Spec[int]{Key: "k", Wait: locking.NoWait}, Steps: func(in step) step { return workflow.Wait(in, paid, 0) }}
	r.awaitStep(start(r, &d, 0), "paid", workflow.StepRunning)
	id, err := d.Start(r.ctx, r.client, 0)
	r.check(err)
	r.expectError(id, jobs.ErrSkipped)
	r.expectState(id, workflow.Skipped)
}

func TestRunThatLosesItsKeysGetsThemAgainToUndo(t *testing.T) {
	r := newRig(t)
	a, undo, never := r.adds("a", 1), r.undo("-a"), r.adds("never", 1)
	d := flow{Timeout: time.Hour, Lock: locking.Spec[int]{Key: "k", Wait: locking.NoWait}, Steps: func(in step) step {
		return workflow.Then(workflow.Wait(workflow.Then(in, a).Undo(undo), paid, 0), never)
	}}
	id := start(r, &d, 0)
	r.awaitStep(id, "paid", workflow.StepRunning)
	_, err := r.locker.Revoke(r.ctx, "k", "")
	r.check(err)
	hold, err := r.locker.Acquire(r.ctx, locking.Exclusive("k"))
	r.check(err)
	r.check(paid.Send(r.ctx, r.client, id, 1))
	testenv.Eventually(t, "the run waits for its key", func() bool {
		job, _ := r.client.Job(r.ctx, id)
		return job.State == jobs.Parked
	})
	r.expectState(id, workflow.Undoing)
	r.expect("a")
	r.check(hold.Release(r.ctx))
	if text := r.expectError(id, jobs.ErrDead); !strings.Contains(text, "lost its keys") {
		t.Error(text)
	}
	r.expect("-a")
	r.expectHeld("k", false)
}

func TestStuckRunsKeysAreBoundedByItsTimeout(t *testing.T) {
	r := newRig(t)
	undo, _ := flaky(r, "undo", nothing)
	d := flow{Name: "flow", Timeout: 500 * time.Millisecond, Lock: locking.Spec[int]{Key: "k"}, Steps: func(in step) step {
		return workflow.Sleep(workflow.Wait(in, paid, 0).Undo(undo), time.Hour)
	}}
	id, err := d.Start(r.ctx, r.client, 0)
	r.check(err)
	r.check(paid.Send(r.ctx, r.client, id, 1))
	r.check(workflow.Register(r.worker, d))
	r.work()
	r.expectError(id, workflow.ErrStuck)
	r.expectHeld("k", false)
}
