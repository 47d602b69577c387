package cron_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// A process cannot have a clock of its own, so Redis's is moved: all nodes are
// then five minutes fast, and after the jump five minutes slow.
func TestNodesWithWrongClocksMakeOneJobATick(t *testing.T) {
	t.Parallel()
	clock, runs := testenv.NewClock(t, testenv.SharedRedis(t)), new(runs)
	testenv.Check(t, clock.Advance(-5*time.Minute))
	config := locking.Config{Namespace: testenv.Namespace(t), Watchdog: forever}
	var n *node
	for range 3 {
		n = newNode(t, clock.Client(t), config, nil)
		n.work(t, runs, nil)
		n.declare(t, every("* * * * * *"))
	}
	for _, run := range runs.await(t, 2) {
		if lag := run.at.Sub(run.tick); lag < 5*time.Minute || lag > 6*time.Minute {
			t.Errorf("a tick ran %v after its time by the node's clock", lag)
		}
	}
	testenv.Check(t, clock.Advance(10*time.Minute))
	if last := runs.await(t, 6)[5]; last.tick.Sub(last.at) < 4*time.Minute {
		t.Errorf("the tick of %v ran at %v", last.tick, last.at)
	}
	n.settle(t, "report", time.Second, runs)
}

func TestLostRepliesChangeNothing(t *testing.T) {
	t.Parallel()
	proxy, runs := testenv.NewProxy(t, testenv.SharedRedis(t).Addr), new(runs)
	n := newNode(t, proxy.Client(t), locking.Config{}, nil)
	n.work(t, runs, nil)
	testenv.Check(t, n.Set(t.Context(), cron.Schedule{Name: "manual", Expr: "@yearly", Job: cron.Job(report, "manual"), Overlap: cron.OverlapAllow}))
	lose := func(op string, do func() error) {
		t.Helper()
		lost := proxy.DropReply(op)
		testenv.Check(t, do())
		testenv.Receive(t, lost)
	}
	lose("ticks.trigger", func() error {
		tick, err := n.Trigger(t.Context(), "manual")
		if err == nil && tick.Outcome != cron.TickRan {
			err = fmt.Errorf("the tick is %+v", tick)
		}
		return err
	})
	newYear := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	lose("ticks.backfill", func() error {
		_, err := n.Backfill(t.Context(), "manual", newYear, newYear)
		return err
	})
	if history := n.history(t, "manual"); len(history) != 2 {
		t.Errorf("the history is %+v", history)
	}
	lose("schedules.delete", func() error { return n.Delete(t.Context(), "manual") })
	runs.await(t, 2)
	runs.all = nil

	lose("declarers.declare", func() error {
		n.declare(t, every("* * * * * *"))
		return nil
	})
	for _, text := range []string{"agenda.due", ",schedule,", "attempts.finish"} {
		lose(text, func() error { return nil })
	}
	runs.await(t, 2)
	n.settle(t, "report", time.Second, runs)
}

func TestTickHandedToANodeThatStallsIsFiredOnceByAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.work(t, w.runs, nil)
	w.set(cron.Schedule{Overlap: cron.OverlapAllow})
	testenv.Check(t, w.clock.Advance(time.Hour))
	stalled, resumed := make(chan struct{}), make(chan struct{})
	stall, resume := sync.OnceFunc(func() { close(stalled) }), sync.OnceFunc(func() { close(resumed) })
	defer resume()
	rdb := w.clock.Client(t)
	rdb.AddHook(spy(func(cmd redis.Cmder) {
		for _, arg := range cmd.Args() {
			if text, ok := arg.(*string); ok && *text == "agenda.advance" {
				stall()
				<-resumed
			}
		}
	}))
	slow := newNode(t, rdb, w.config, nil)
	slow.declare(t)
	testenv.Receive(t, stalled)
	w.pass(0)
	resume()
	// The slow node declares this only after it has had the answer to its tick.
	testenv.Check(t, slow.scheduler.Declare(cron.Schedule{Name: "{report}", Expr: "@yearly", Job: cron.Job(report, "")}))
	w.await(t, "{report}", "the slow node to go on", exists)
	if history := w.history(t, "report"); len(history) != 1 {
		t.Fatalf("the history is %+v", history)
	}
	w.expectRuns(1)
}

func TestDeclarationsComeBackAfterRedisHasLostThem(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	n := newNode(t, server.Client(t), locking.Config{}, nil)
	n.declare(t, every("@daily"))
	n.await(t, "report", "the declaration", exists)
	testenv.Check(t, server.Do("flushall").Err())
	n.await(t, "report", "the declaration to come back", exists)
}

func TestFullServerHoldsTicksBackUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	server, runs := testenv.NewRedis(t), new(runs)
	n := newNode(t, server.Client(t), locking.Config{}, nil)
	n.work(t, runs, nil)
	testenv.Check(t, n.Set(t.Context(), every("* * * * * *")))
	testenv.Check(t, server.Do("config", "set", "maxmemory", "1").Err())
	n.declare(t)
	if _, err := n.Trigger(t.Context(), "report"); !errors.Is(err, jobs.ErrFull) {
		t.Errorf("Trigger gave %v", err)
	}
	if err := n.Set(t.Context(), every("@daily")); !errors.Is(err, jobs.ErrFull) {
		t.Errorf("Set gave %v", err)
	}
	time.Sleep(time.Until(n.get(t, "report").Next[0].Add(100 * time.Millisecond)))
	if history := n.history(t, "report"); len(history) > 0 {
		t.Errorf("a full server took %+v", history)
	}
	testenv.Check(t, server.Do("config", "set", "maxmemory", "0").Err())
	runs.await(t, 1)
	n.settle(t, "report", time.Second, runs)
}

func TestManySchedulesDueAtOnceEachMakeOneJobOnCluster(t *testing.T) {
	t.Parallel()
	const count = 1000
	cluster, runs := testenv.SharedCluster(t), new(runs)
	config := locking.Config{Namespace: testenv.Namespace(t), Partitions: 4}
	var n *node
	for range 3 {
		n = newNode(t, cluster.Client(t), config, nil)
		n.work(t, runs, nil)
		n.declare(t)
	}
	schedules := make([]cron.Schedule, count)
	for i := range schedules {
		name := fmt.Sprint("tenant:", i)
		schedules[i] = cron.Schedule{Name: name, Expr: "@every 2s", Job: cron.Job(report, name), Overlap: cron.OverlapAllow}
	}
	testenv.Check(t, n.Set(t.Context(), schedules...))
	testenv.Eventually(t, "every schedule to run", func() bool {
		names, ticks := map[string]bool{}, map[string]bool{}
		for _, run := range runs.list() {
			tick := run.args + " " + run.tick.String()
			if ticks[tick] {
				t.Fatalf("%s ran twice", tick)
			}
			names[run.args], ticks[tick] = true, true
		}
		return len(names) == count
	})
	if page, err := n.List(t.Context(), cron.Query{}); err != nil || page.Total != count {
		t.Errorf("listed %d, %v", page.Total, err)
	}
}
