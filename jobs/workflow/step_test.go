package workflow_test

import (
	"context"
	"errors"
	"fmt"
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

func (r *rig) expectError(id jobs.ID, want error) (text string) {
	r.Helper()
	_, err := r.runs.Await(r.ctx, id)
	if !errors.Is(err, want) {
		r.Fatalf("the run gave %v, want %v", err, want)
	}
	return err.Error()
}

func sum(values []int) (total int) {
	for _, n := range values {
		total += n
	}
	return total
}

func TestBranchesRunSideBySideAndJoin(t *testing.T) {
	r := newRig(t)
	var both sync.WaitGroup
	both.Add(2)
	meet := func(name string, factor int) jobs.Definition[int, int] {
		return r.job(name, func(_ context.Context, n int) (int, error) {
			both.Done()
			both.Wait()
			return n * factor, nil
		})
	}
	first, left, right, last := r.adds("first", 1), meet("left", 10), meet("right", 100), r.adds("last", 5)
	d := flow{Steps: func(in step) step {
		a := workflow.Then(in, first)
		return workflow.Then(workflow.Join(workflow.Then(a, left), workflow.Then(a, right), func(l, r int) int { return r - l }), last)
	}}
	expectResult(r, d, start(r, &d, 1), 185)
	if ran := r.history(); len(ran) != 4 || ran[0] != "first" || ran[3] != "last" {
		t.Errorf("ran %q", ran)
	}
}

func TestRunWaitsForStepsThatItsResultDoesNotNeed(t *testing.T) {
	r := newRig(t)
	a, b, c := r.adds("a", 1), r.adds("b", 10), r.adds("c", 100)
	d := flow{Steps: func(in step) step {
		result := workflow.Then(in, a)
		slept := workflow.Sleep(workflow.Then(result, b), 30*time.Millisecond)
		workflow.Then(workflow.After(in, slept), c)
		return result
	}}
	id := start(r, &d, 0)
	expectResult(r, d, id, 1)
	r.expect("a", "b", "c")
	steps := r.show(id).Steps
	if slept := steps[2].Ended.Sub(steps[2].Started); slept < 30*time.Millisecond {
		t.Errorf("slept for %v", slept)
	}
	if got, err := c.Await(r.ctx, r.client, steps[3].JobID); got != 100 || err != nil {
		t.Errorf("c gave %d, %v: it should have had the run's input", got, err)
	}
}

func TestStepsHaveTheirOwnLocksAndRetries(t *testing.T) {
	r := newRig(t)
	var inside [3]atomic.Int32
	var tried sync.Map
	locked := handle(r, jobs.Definition[int, int]{Name: "locked", Attempts: 2, Lock: locking.Spec[int]{Key: "k:#{it % 3}"}},
		func(ctx context.Context, n int) (int, error) {
			if inside[n%3].Add(1) != 1 || locking.FromContext(ctx).Token(fmt.Sprint("k:", n%3)) == 0 {
				t.Errorf("the step on %d does not have its key to itself", n)
			}
			defer inside[n%3].Add(-1)
			time.Sleep(100 * time.Microsecond)
			if _, again := tried.LoadOrStore(n, true); !again {
				return 0, errors.New("not yet")
			}
			return n + 100, nil
		})
	d := flow{Steps: func(in step) step { return workflow.Then(workflow.Then(in, locked), locked) }}
	ids := []jobs.ID{start(r, &d, 0)}
	for n := 1; n < 30; n++ {
		id, err := d.Start(r.ctx, r.client, n)
		r.check(err)
		ids = append(ids, id)
	}
	for n, id := range ids {
		expectResult(r, d, id, n+200)
	}
}

func TestStepIsEnqueuedWithItsKeys(t *testing.T) {
	r := newRig(t)
	first := r.adds("first", 1)
	locked := handle(r, jobs.Definition[int, int]{Name: "locked", Queue: "paused", Lock: locking.Spec[int]{Key: "{run}:#{it}"}},
		func(_ context.Context, n int) (int, error) { return n, nil })
	r.check(r.client.Pause(r.ctx, "paused"))
	d := flow{Timeout: time.Hour, Lock: locking.Spec[int]{Key: "{run}"}, Steps: func(in step) step {
		workflow.Then(in, locked).Named("on input")
		return workflow.Then(workflow.Then(in, first), locked).Named("on output")
	}}
	id := start(r, &d, 7)
	for name, key := range map[string]string{"on input": "{run}:7", "on output": "{run}:8"} {
		job, err := r.client.Job(r.ctx, r.awaitStep(id, name, workflow.StepRunning).JobID)
		if r.check(err); !slices.Equal(job.Keys, []string{key}) {
			t.Errorf("the step %s has the keys %q", name, job.Keys)
		}
	}
}

func TestStepsRunOnNodesThatDoNotKnowTheWorkflow(t *testing.T) {
	r := newRig(t)
	other := r.peer()
	remote := handle(other, jobs.Definition[int, int]{Name: "remote", Queue: "far", Lock: locking.Spec[int]{Key: "k:#{it}"}},
		func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	other.work()
	d := flow{Steps: func(in step) step {
		return workflow.Then(workflow.Map(workflow.Then(in, remote), func(n int) int { return n + 1 }), remote)
	}}
	expectResult(r, d, start(r, &d, 5), 22)
}

func TestStepsGetTheRunsTickAndBaggage(t *testing.T) {
	r := newRig(t)
	tick, tell := time.Unix(1800000000, 0).UTC(), jobs.Definition[string, string]{Name: "tell", Lock: locking.Spec[string]{Key: "k"}}
	r.check(jobs.Handle(r.worker, tell, func(_ context.Context, job *jobs.Job[string]) (string, error) {
		return job.Args + fmt.Sprint(job.Tick.Equal(tick), job.Baggage), nil
	}))
	d := workflow.Definition[string, string]{Name: "flow", Steps: func(in workflow.Step[string]) workflow.Step[string] {
		return workflow.Then(workflow.Then(in, tell), tell)
	}}
	r.check(workflow.Register(r.worker, d))
	r.work()
	id, err := d.Start(r.ctx, r.client, "\t库存\n", jobs.WithID("my run: 100%"), func(s *jobs.Submission) {
		s.Tick, s.Baggage = tick, map[string]string{"a": "b c"}
	})
	r.check(err)
	expectResult(r, d, id, "\t库存\n"+strings.Repeat("true map[a:b c]", 2))
}

func upTo(n int) []int {
	list := make([]int, n)
	for i := range list {
		list[i] = i
	}
	return list
}

func TestEachKeepsTheOrderOfItsList(t *testing.T) {
	r := newRig(t)
	negate := handle(r, jobs.Definition[int, int]{Name: "negate", Lock: locking.Spec[int]{Key: "k:#{it % 50}"}},
		func(_ context.Context, n int) (int, error) { return -n, nil })
	d := workflow.Definition[[]int, []int]{Steps: func(in workflow.Step[[]int]) workflow.Step[[]int] { return workflow.Each(in, negate) }}
	r.expectError(start(r, &d, upTo(1001)), jobs.ErrDead)
	for _, list := range [][]int{nil, {}, {4}, upTo(1000)} {
		id, err := d.Start(r.ctx, r.client, list)
		r.check(err)
		got, err := d.Await(r.ctx, r.client, id)
		if r.check(err); !slices.EqualFunc(got, list, func(a, b int) bool { return a == -b }) || len(r.history()) != len(list) {
			t.Errorf("a list of %d gave %v", len(list), got)
		}
		if items := r.show(id).Steps[0].Items; len(items) != len(list) {
			t.Errorf("a list of %d shows %d items", len(list), len(items))
		}
	}
}

func TestThousandStepsRunOnceEach(t *testing.T) {
	r := newRig(t)
	add := r.adds("add", 1)
	wide := flow{Name: "wide", Steps: func(in step) step {
		var all []step
		for range 998 {
			all = append(all, workflow.Then(in, add))
		}
		return workflow.Map(workflow.All(all...), sum)
	}}
	long := flow{Name: "long", Steps: func(s step) step {
		for range 1000 {
			s = workflow.Then(s, add)
		}
		return s
	}}
	r.check(workflow.Register(r.worker, long))
	expectResult(r, wide, start(r, &wide, 1), 2*998)
	id, err := long.Start(r.ctx, r.client, 0)
	r.check(err)
	expectResult(r, long, id, 1000)
	if ran := len(r.history()); ran != 1998 {
		t.Errorf("%d jobs ran", ran)
	}
}

func TestInputsPastTheLimitFailTheRun(t *testing.T) {
	r := newRig(t)
	big := handle(r, jobs.Definition[int, string]{Name: "big"}, func(_ context.Context, n int) (string, error) { return strings.Repeat("x", n), nil })
	d := flow{Steps: func(in step) step {
		return workflow.Join(workflow.Then(in, big), workflow.Then(in, big), func(a, b string) int { return len(a + b) })
	}}
	expectResult(r, d, start(r, &d, 500_000), 1_000_000)
	id, err := d.Start(r.ctx, r.client, 600_000)
	r.check(err)
	if text := r.expectError(id, jobs.ErrDead); !strings.Contains(text, "step join(big, big#2): its inputs are over the limit of 1 MiB") {
		t.Error(text)
	}
}

func TestRunKeepsTheGraphThatItStartedWith(t *testing.T) {
	r := newRig(t)
	proceed := workflow.Signal[int]{Name: "proceed"}
	old, added := r.adds("old", 1), r.adds("added", 1000)
	d := flow{Steps: func(in step) step {
		return workflow.Then(workflow.Map(workflow.Wait(in, proceed, 0), func(n int) int { return 2 * n }), old)
	}}
	id := start(r, &d, 0)
	r.awaitStep(id, "proceed", workflow.StepRunning)
	workflow.Unregister(r.worker, d.Name)
	d.Steps = func(in step) step {
		workflow.Map(in, func(int) int { return -1 })
		return workflow.Then(workflow.Map(workflow.Wait(in, proceed, 0), func(n int) int { return 2 * n }), added)
	}
	r.check(workflow.Register(r.worker, d))
	next, err := d.Start(r.ctx, r.client, 0)
	r.check(err)
	for id, want := range map[jobs.ID]int{id: 11, next: 1010} {
		r.check(proceed.Send(r.ctx, r.client, id, 5))
		expectResult(r, d, id, want)
	}
}

func TestUniqueRunLastsUntilItsEnd(t *testing.T) {
	r := newRig(t)
	proceed := workflow.Signal[int]{Name: "proceed"}
	d := flow{Unique: jobs.Unique{Key: "#{it}"}, Steps: func(in step) step { return workflow.Wait(in, proceed, 0) }}
	id := start(r, &d, 1)
	r.awaitStep(id, "proceed", workflow.StepRunning)
	again := func() jobs.ID {
		id, err := d.Start(r.ctx, r.client, 1)
		testenv.Check(t, err)
		return id
	}
	if again() != id {
		t.Error("a duplicate started while the run was under way")
	}
	r.check(proceed.Send(r.ctx, r.client, id, 5))
	if expectResult(r, d, id, 5); again() == id {
		t.Error("the run is unique after its end")
	}
}
