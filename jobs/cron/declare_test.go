package cron_test

import (
	"errors"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
)

func version(expr, args string) cron.Schedule {
	return cron.Schedule{Expr: expr, Job: cron.Job(report, args)}
}

// awaitVersion waits until the report has some arguments and a number of declarers.
func (w *world) awaitVersion(args string, nodes int) cron.Info {
	w.t.Helper()
	return w.await(w.t, "report", "version "+args, func(info cron.Info) bool {
		return string(info.Args) == `"`+args+`"` && len(info.Nodes) == nodes
	})
}

func TestRestartKeepsTheNextTickAndThePause(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.work(t, w.runs, nil)
	stop := w.declare(t, version("@hourly", "old"))
	w.awaitVersion("old", 1)
	stop()
	if info := w.awaitVersion("old", 0); info.Retired || len(info.Next) != 3 {
		t.Errorf("downtime shows as %+v", info)
	}
	testenv.Check(t, w.clock.Advance(time.Hour))
	stop = w.join().declare(t, version("@hourly", "new"))
	w.expect("1 ran succeeded")
	testenv.Check(t, w.Pause(t.Context(), "report"))
	stop()
	w.join().declare(t, version("@daily", "newer"))
	if info := w.awaitVersion("newer", 1); !info.Paused || len(info.Next) != 0 {
		t.Errorf("after a restart it is %+v", info)
	}
}

func TestNewExpressionKeepsADueTickAndInventsNone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.work(t, w.runs, nil)
	w.set(cron.Schedule{})
	w.pass(time.Hour)
	w.expect("1 ran succeeded")
	testenv.Check(t, w.clock.Advance(time.Hour))
	testenv.Check(t, w.Set(t.Context(), every("0 9 * * *")))
	w.pass(0)
	w.expect("1 ran succeeded", "2 ran succeeded")

	testenv.Check(t, w.clock.Advance(3*time.Hour))
	testenv.Check(t, w.Set(t.Context(), every("0 4,7 * * *")))
	if next := w.get(t, "report").Next[0]; !next.Equal(w.hour(7)) {
		t.Errorf("the next tick is %v", next)
	}
}

func TestLatestLiveDeclarationCounts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.declare(t, version("@hourly", "old"))
	w.awaitVersion("old", 1)
	stop := w.join().declare(t, version("@yearly", "new"))
	w.awaitVersion("new", 2)
	testenv.Check(t, w.scheduler.Declare(version("@hourly", "old"), cron.Schedule{Name: "{report}", Expr: "@daily", Job: cron.Job(report, "")}))
	w.await(t, "{report}", "the old node to declare again", exists)
	if info := w.get(t, "report"); info.Expr != "@yearly" {
		t.Errorf("an old node took the schedule back: %+v", info)
	}
	stop() // the deploy is rolled back
	if info := w.awaitVersion("old", 1); !info.Next[0].Equal(w.hour(1)) {
		t.Errorf("the next tick is %v", info.Next[0])
	}
}

func TestNodesThatDisagreeNeitherDoubleNorLoseATick(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.work(t, w.runs, nil)
	// The same ticks in other words, so that each change of hands is a change of timing.
	versions := []cron.Schedule{version("* * * * * *", "a"), version("@every 1s", "b")}
	w.declare(t, versions[0])
	other := w.join()
	for i := 0; len(w.runs.list()) < 4; i++ {
		stop := other.declare(t, versions[1])
		testenv.Check(t, w.scheduler.Declare(versions[i%2]))
		time.Sleep(7 * time.Millisecond)
		stop()
	}
	w.settle(t, "report", time.Second, w.runs)
}

func TestScheduleRetiresWhenNoLiveNodeDeclaresIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.work(t, w.runs, nil)
	w.config.Watchdog = time.Minute
	victim := w.join()
	testenv.Check(t, victim.scheduler.Declare(every("@hourly")))
	ended := make(chan error)
	go func() { ended <- victim.scheduler.Run(t.Context()) }()
	w.awaitVersion("", 1)
	if err := w.Delete(t.Context(), "report"); !errors.Is(err, cron.ErrDeclared) {
		t.Errorf("Delete gave %v", err)
	}
	if err := w.Set(t.Context(), every("@daily")); !errors.Is(err, cron.ErrDeclared) {
		t.Errorf("Set gave %v", err)
	}
	victim.jobs.Locker().Close() // so it cannot say that it is leaving
	if err := testenv.Receive(t, ended); !errors.Is(err, store.ErrClosed) {
		t.Errorf("Run gave %v", err)
	}

	// The witness shares the report's partition, and is looked at after it.
	witness := cron.Schedule{Name: "z{report}", Expr: "@hourly", Job: cron.Job(report, "witness")}
	stop := w.declare(t, witness)
	w.await(t, witness.Name, "the witness", exists)
	testenv.Check(t, w.clock.Advance(2*time.Hour))
	w.await(t, witness.Name, "the witness to run", idle)
	if info := w.get(t, "report"); !info.Retired || info.Last != nil || len(info.Next) != 0 {
		t.Fatalf("the schedule is %+v", info)
	}

	// A node that was only slow to come back makes up for the latest tick.
	testenv.Check(t, w.scheduler.Declare(every("@hourly")))
	w.expect("1 missed downtime", "2 ran succeeded")
	stop()
	testenv.Check(t, w.scheduler.Declare())
	start(t, w.scheduler.Run)
	testenv.Eventually(t, "the schedule to be erased", func() bool {
		testenv.Check(t, w.clock.Advance(day))
		_, err := w.Get(t.Context(), "report")
		return errors.Is(err, cron.ErrNotFound)
	})
}

func TestWithdrawnScheduleGoesWithItsLastDeclarer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	other := w.join()
	w.declare(t, version("@hourly", "old"))
	w.awaitVersion("old", 1)
	other.declare(t, version("@hourly", "new"))
	w.awaitVersion("new", 2)
	if err := other.scheduler.Declare(every("61 * * * *")); err == nil {
		t.Error("a bad schedule was declared")
	}
	testenv.Check(t, other.scheduler.Declare())
	w.awaitVersion("old", 1)
	testenv.Check(t, w.scheduler.Declare())
	testenv.Eventually(t, "the schedule to go", func() bool {
		_, err := w.Get(t.Context(), "report")
		return errors.Is(err, cron.ErrNotFound)
	})
}
