package workflow_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func (r *rig) list(q workflow.Query) (ids []jobs.ID) {
	r.Helper()
	for {
		page, err := r.runs.List(r.ctx, q)
		if r.check(err); q.Limit > 0 && len(page.Runs) > q.Limit {
			r.Fatalf("a page has %d runs", len(page.Runs))
		}
		for _, run := range page.Runs {
			ids = append(ids, run.ID)
		}
		if q.Cursor = page.Next; q.Cursor == "" {
			slices.Sort(ids)
			return ids
		}
	}
}

func TestListFindsRunsByStateAndName(t *testing.T) {
	r := newRig(t)
	decide := r.job("decide", func(_ context.Context, n int) (int, error) {
		return n, map[int]error{1: errNo, 2: errors.New("boom")}[n]
	})
	d := flow{Name: "flow", Steps: func(in step) step { return workflow.Then(workflow.Wait(in, paid, 0), decide) }}
	r.check(workflow.Register(r.worker, d))
	r.work()
	want := map[workflow.State][]jobs.ID{}
	for i := range 18 {
		state := []workflow.State{workflow.Succeeded, workflow.Rejected, workflow.Failed, workflow.Cancelled, workflow.Running, workflow.Waiting}[i%6]
		name := d.Name
		if state == workflow.Waiting {
			name = "unknown"
		}
		id, err := r.runs.Start(r.ctx, name, nil)
		if r.check(err); state == workflow.Cancelled {
			r.check(r.runs.Cancel(r.ctx, id))
		} else if i%6 < 3 {
			r.check(paid.Send(r.ctx, r.client, id, i%6))
		}
		testenv.Eventually(t, "the run is "+string(state), func() bool { return r.show(id).State == state })
		want[state], want[""] = append(want[state], id), append(want[""], id)
	}
	for _, state := range append(workflow.States(), "") {
		slices.Sort(want[state])
		if got := r.list(workflow.Query{State: state, Limit: 2}); !slices.Equal(got, want[state]) {
			t.Errorf("the runs that are %q are %v, want %v", state, got, want[state])
		}
	}
	for q, state := range map[workflow.Query]workflow.State{{Workflow: "unknown"}: workflow.Waiting, {Text: "BOOM"}: workflow.Failed} {
		if got := r.list(q); !slices.Equal(got, want[state]) {
			t.Errorf("%+v found %v", q, got)
		}
	}
	for _, q := range []workflow.Query{{State: "odd"}, {Cursor: "odd"}, {Limit: -1}} {
		if _, err := r.runs.List(r.ctx, q); !errors.Is(err, jobs.ErrBadFilter) {
			t.Errorf("%+v gave %v", q, err)
		}
	}
	step := r.show(want[workflow.Failed][0]).Steps[1].JobID
	if err := r.runs.Delete(r.ctx, step); !errors.Is(err, workflow.ErrNotFound) {
		t.Errorf("deleting a step's job as a run gave %v", err)
	}
}

func TestEndedRunsLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{}, jobs.WorkerConfig{KeepFor: time.Millisecond})
	item := handle(r, jobs.Definition[int, int]{Name: "item", Lock: locking.Spec[int]{Key: "item:#{it}"}}, func(_ context.Context, n int) (int, error) { return n, nil })
	undo, _ := flaky(r, "undo", nothing)
	last := r.job("last", func(_ context.Context, n int) (int, error) { return n, map[int]error{1: errNo}[n] })
	d := flow{Timeout: time.Hour, Lock: locking.Spec[int]{Key: "run:#{it}"}, Steps: func(in step) step {
		each := workflow.Each(workflow.Map(workflow.Then(in, item), upTo), item)
		return workflow.Then(workflow.Wait(each, paid, time.Hour).Undo(undo), last)
	}}
	done := start(r, &d, 600)
	r.check(paid.Send(r.ctx, r.client, done, 0))
	stuck, err := d.Start(r.ctx, r.client, 3)
	r.check(err)
	r.check(paid.Send(r.ctx, r.client, stuck, 1))
	testenv.Eventually(t, "the run is trimmed", func() bool {
		_, err := r.runs.Show(r.ctx, done)
		return errors.Is(err, workflow.ErrNotFound)
	})
	testenv.Eventually(t, "the run is stuck", func() bool { return r.show(stuck).State == workflow.Stuck })
	r.check(r.runs.Delete(r.ctx, stuck))
	s := r.locker.Store()
	partitions, err := s.Open(r.ctx)
	r.check(err)
	for _, p := range partitions {
		testenv.Eventually(t, "the tables are empty", func() bool {
			left, err := s.Redis.Exists(r.ctx, p.Key(store.Runs), p.Key(store.Locks), p.Key(store.Leases)).Result()
			r.check(err)
			timers, err := s.Redis.ZRange(r.ctx, p.Key(store.Timers), 0, -1).Result()
			r.check(err)
			return left == 0 && !slices.ContainsFunc(timers, func(name string) bool { return !strings.HasPrefix(name, "nodes ") })
		})
	}
}

func TestScheduleSeesARunUntilItsEnd(t *testing.T) {
	r := newRig(t)
	undo := r.undo("undo")
	d := flow{Name: "flow", Timeout: time.Hour, Lock: locking.Spec[int]{Key: "k"}, Steps: func(in step) step {
		return workflow.Wait(workflow.Sleep(in, 0).Undo(undo), paid, 0)
	}}
	r.check(workflow.Register(r.worker, d))
	r.work()
	schedules := cron.NewClient(r.client)
	trigger := func(overlap cron.Overlap) cron.Tick {
		r.check(schedules.Set(r.ctx, cron.Schedule{Expr: "@yearly", Job: cron.Job(d, 1), Overlap: overlap}))
		tick, err := schedules.Trigger(r.ctx, "flow")
		r.check(err)
		return tick
	}
	first := trigger("skip").Job
	r.awaitStep(first, "paid", workflow.StepRunning)
	if tick := trigger("skip"); tick.Outcome != cron.TickSkipped {
		t.Errorf("a tick during the run was %s", tick.Outcome)
	}
	trigger("replace")
	r.expectError(first, jobs.ErrCancelled)
	r.expect("undo")
	testenv.Eventually(t, "the next run is under way", func() bool { return len(r.list(workflow.Query{State: workflow.Running})) == 1 })
}
