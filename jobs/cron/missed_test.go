package cron_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
)

func TestMissedRulesAfterDowntimeAndPause(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		missed  cron.Missed
		paused  bool
		hours   int
		history []string
		runs    []int
	}{
		"latest, down":   {"", false, 336, []string{"1-335(335) missed downtime", "336 ran succeeded"}, []int{336}},
		"latest, paused": {"", true, 10_000, []string{"1-9999(9999) missed paused", "10000 ran succeeded"}, []int{10_000}},
		"skip, down":     {cron.MissedSkip, false, 336, []string{"1-336(336) missed downtime"}, nil},
		"all, down":      {cron.MissedAll, false, 336, []string{"1-334(334) missed downtime", "335 ran succeeded", "336 ran succeeded"}, []int{335, 336}},
		"all, paused":    {cron.MissedAll, true, 10_000, []string{"1-9998(9998) missed paused", "9999 ran succeeded", "10000 ran succeeded"}, []int{9999, 10_000}},
		"all, under cap": {cron.MissedAll, false, 2, []string{"1 ran succeeded", "2 ran succeeded"}, []int{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.work(t, w.runs, nil)
			w.set(cron.Schedule{Missed: c.missed, MissedCap: 2})
			if c.paused {
				testenv.Check(t, w.Pause(t.Context(), "report"))
				testenv.Check(t, w.clock.Advance(time.Duration(c.hours)*time.Hour))
				testenv.Check(t, w.Resume(t.Context(), "report"))
				w.pass(0)
			} else {
				w.pass(time.Duration(c.hours) * time.Hour)
			}
			w.expect(c.history...)
			w.expectRuns(c.runs...)
			if next := w.get(t, "report").Next[0]; !next.Equal(w.hour(c.hours + 1)) {
				t.Errorf("the next tick is %v", next)
			}
		})
	}
}

func TestTwoWeeksOfSecondsAreCountedAndTheNextTickIsOnTime(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.work(t, w.runs, nil)
	stop := w.declare(t, every("* * * * * *"))
	w.await(t, "report", "the declaration", exists)
	stop()
	testenv.Check(t, w.clock.Advance(14*day))
	start(t, w.scheduler.Run)
	w.await(t, "report", "a tick after the gap", func(cron.Info) bool {
		history := w.history(t, "report")
		return len(history) > 2 && history[len(history)-3].Time.After(w.midnight) && history[len(history)-2].Time.After(w.midnight.Add(day))
	})
	w.settle(t, "report", time.Second, w.runs)
	if n := len(w.runs.list()); n > 100 {
		t.Errorf("%d jobs ran", n)
	}
}

// A spy sees a client's commands before they are sent.
type spy func(redis.Cmder)

func (spy) DialHook(next redis.DialHook) redis.DialHook { return next }

func (spy) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (s spy) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		s(cmd)
		return next(ctx, cmd)
	}
}

func TestClockThatJumpsAnHourAndBackRepeatsNoTick(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.work(t, w.runs, nil)
	rdb, commands := w.clock.Client(t), new(atomic.Int64)
	rdb.AddHook(spy(func(redis.Cmder) { commands.Add(1) }))
	w.config.Watchdog = 0 // the jump ends the scheduler's lease too
	n := newNode(t, rdb, w.config, nil)
	n.declare(t, every("*/20 * * * *"))
	w.await(t, "report", "the declaration", exists)

	testenv.Check(t, w.clock.Advance(time.Hour))
	w.expect("0-0(2) missed downtime", "1 ran succeeded")
	testenv.Check(t, w.clock.Advance(-time.Hour))
	// A new expression counts from the last tick, and not from the clock.
	testenv.Check(t, n.scheduler.Declare(every("*/30 * * * *")))
	info := w.await(t, "report", "the new expression", func(info cron.Info) bool { return info.Expr == "*/30 * * * *" })
	if want := w.hour(1).Add(30 * time.Minute); !info.Next[0].Equal(want) {
		t.Errorf("the next tick is %v, want %v", info.Next[0], want)
	}

	before, began := commands.Load(), time.Now()
	time.Sleep(time.Second)
	if rate := float64(commands.Load()-before) / time.Since(began).Seconds() / float64(testenv.Partitions()); rate >= 10 {
		t.Errorf("an idle node sent %.0f commands a second to each partition", rate)
	}
	testenv.Check(t, w.clock.Advance(time.Hour+30*time.Minute))
	w.expect("0-0(2) missed downtime", "1 ran succeeded", "1 ran succeeded")
	if runs := w.runs.list(); len(runs) != 2 || !runs[1].tick.Equal(info.Next[0]) {
		t.Errorf("jobs ran for %v", runs)
	}
}
