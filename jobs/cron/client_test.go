package cron_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
)

func TestBadSchedulesAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	w, job := newWorld(t), cron.Job(report, "")
	for want, s := range map[string]cron.Schedule{
		"no Job":            {Expr: "@daily"},
		"never fires":       {Expr: "0 0 30 2 *", Job: job},
		"unknown time zone": {Expr: "@daily", Zone: "Berlin", Job: job},
		"no spaces":         {Name: "a b", Expr: "@daily", Job: job},
		"overlap must be":   {Expr: "@daily", Overlap: "never", Job: job},
		"missed must be":    {Expr: "@daily", Missed: "some", Job: job},
		"1 to 1,000":        {Expr: "@daily", MissedCap: 1001, Job: job},
		"negative":          {Expr: "@daily", Jitter: -1, Job: job},
		"limit of 1 KiB":    {Expr: strings.Repeat("1,", 600) + "1 * * * *", Job: job},
		"limit of 1 MiB":    {Expr: "@daily", Job: cron.Job(report, strings.Repeat("x", 1<<20))},
		"time of its own":   {Expr: "@daily", Job: cron.Job(report, "", jobs.At(time.Now()))},
		"two schedules":     {Name: "good", Expr: "@daily", Job: job},
	} {
		err := w.Set(t.Context(), cron.Schedule{Name: "good", Expr: "@daily", Job: job}, s)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if page, err := w.List(t.Context(), cron.Query{}); err != nil || page.Total != 0 {
		t.Errorf("got %+v, %v", page, err)
	}
}

func TestUnknownScheduleIsNotFound(t *testing.T) {
	t.Parallel()
	w, ctx := newWorld(t), t.Context()
	for _, name := range []string{"report", "", "a b\n"} {
		_, get := w.Get(ctx, name)
		_, history := w.History(ctx, name)
		_, trigger := w.Trigger(ctx, name)
		_, backfill := w.Backfill(ctx, name, w.hour(0), w.hour(1))
		for i, err := range []error{get, history, trigger, backfill, w.Pause(ctx, name), w.Resume(ctx, name), w.Delete(ctx, name)} {
			if !errors.Is(err, cron.ErrNotFound) {
				t.Errorf("call %d with %q gave %v", i, name, err)
			}
		}
	}
}

func TestArgumentsReachTheJobUnchanged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.work(t, w.runs, nil)
	args := "1970-01-01T00:00:01Z\t%1 库存\n\x1e" + strings.Repeat("x", 500_000)
	testenv.Check(t, w.Set(t.Context(), cron.Schedule{Expr: "@hourly", Job: cron.Job(report, args)}))
	w.pass(time.Hour)
	w.expectRuns(1)
	var stored string
	testenv.Check(t, json.Unmarshal(w.get(t, "report").Args, &stored))
	if got := w.runs.list()[0].args; got != args || stored != args {
		t.Errorf("the job got %.40q, and Get gives %.40q", got, stored)
	}
}

func TestTriggerFollowsTheOverlapRuleEvenWhilePaused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	verdicts := w.gate()
	w.set(cron.Schedule{})
	testenv.Check(t, w.Pause(t.Context(), "report"))
	trigger := func(want cron.Outcome) cron.Tick {
		t.Helper()
		tick, err := w.Trigger(t.Context(), "report")
		if err != nil || tick.Outcome != want || tick.Cause != cron.ByTrigger {
			t.Fatalf("got %+v, %v", tick, err)
		}
		return tick
	}
	first := trigger(cron.TickRan)
	if run := w.runs.await(t, 1)[0]; !run.tick.Equal(first.Time) || trigger(cron.TickSkipped).Job != first.Job {
		t.Errorf("%+v ran as %+v", first, run)
	}
	w.set(cron.Schedule{Overlap: cron.OverlapQueue})
	queued := trigger(cron.TickQueued)
	verdicts <- nil
	verdicts <- nil
	w.expect("0 ran succeeded", "0 skipped overlap", "0 ran succeeded")
	if info := w.get(t, "report"); info.Last.Job != queued.Job || !info.Paused {
		t.Errorf("the schedule is %+v", info)
	}
}

func TestBackfillRunsPastTicksInOrderAndWaitsOutAPause(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	verdicts := w.gate()
	w.set(cron.Schedule{})
	for _, bad := range [][2]time.Time{{w.hour(0), w.hour(-1)}, {w.hour(-1000), w.hour(0)}, {{}, w.hour(0)}} {
		if _, err := w.Backfill(t.Context(), "report", bad[0], bad[1]); err == nil {
			t.Errorf("%v was accepted", bad)
		}
	}
	if n, err := w.Backfill(t.Context(), "report", w.hour(-2), w.hour(5)); n != 3 || err != nil {
		t.Fatal(n, err)
	}
	testenv.Check(t, w.Pause(t.Context(), "report"))
	verdicts <- nil
	w.expect("-2 ran succeeded")
	testenv.Check(t, w.Resume(t.Context(), "report"))
	verdicts <- nil
	verdicts <- nil
	w.expectRuns(-2, -1, 0)
}

func TestLargeBackfillRunsAtOnceIfAllowedAndHistoryStaysBounded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.work(t, w.runs, nil)
	w.set(cron.Schedule{Overlap: cron.OverlapAllow})
	if n, err := w.Backfill(t.Context(), "report", w.hour(-299), w.hour(0)); n != 300 || err != nil {
		t.Fatal(n, err)
	}
	w.runs.await(t, 300)
	history := w.history(t, "report")
	if n := len(history); n < 40 || n > 60 || !history[n-1].Time.Equal(w.hour(0)) {
		t.Fatalf("the history is %+v", history)
	}
	w.settle(t, "report", time.Hour, w.runs)
}

func TestPagesHaveEachScheduleOnceAndDeletingLeavesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	names := []string{"other", "tenant", "tenant:库存", "tenant;"}
	for i := range 250 {
		names = append(names, fmt.Sprint("tenant:", i))
	}
	var schedules []cron.Schedule
	for _, name := range names {
		schedules = append(schedules, cron.Schedule{Name: name, Expr: "CRON_TZ=Asia/Tokyo 0 12 * * *", Job: cron.Job(report, name)})
	}
	testenv.Check(t, w.Set(t.Context(), schedules...))
	_, err := w.Backfill(t.Context(), "other", w.hour(-48), w.hour(0))
	testenv.Check(t, err)
	var listed []string
	for query := (cron.Query{Prefix: "tenant:", Limit: 120}); ; {
		page, err := w.List(t.Context(), query)
		testenv.Check(t, err)
		for _, info := range page.Schedules {
			if listed = append(listed, info.Name); info.Zone != "Asia/Tokyo" || info.Next[0].Hour() != 12 || !info.Next[2].Equal(w.hour(51)) || page.Total != 251 {
				t.Fatalf("got %+v of %d", info, page.Total)
			}
		}
		if query.After = page.Next; page.Next == "" {
			break
		}
	}
	slices.Sort(names)
	if want := names[2 : len(names)-1]; !slices.Equal(listed, want) {
		t.Errorf("listed %q", listed)
	}

	for _, name := range names {
		testenv.Check(t, w.Delete(t.Context(), name))
	}
	s := w.jobs.Locker().Store()
	partitions, err := s.Open(t.Context())
	testenv.Check(t, err)
	for _, p := range partitions {
		if n, err := s.Redis.Exists(t.Context(), p.Key(store.Schedules), p.Key(store.Agenda)).Result(); n != 0 || err != nil {
			t.Errorf("partition %d keeps %d tables, %v", p.Index, n, err)
		}
	}
}
