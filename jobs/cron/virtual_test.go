package cron_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// virtually runs a test on the embedded engine, in time that passes only while all wait.
func virtually(t *testing.T, observe func(string, cron.Tick), test func(*testing.T, *node)) {
	synctest.Test(t, func(t *testing.T) {
		engine, err := embedded.InMemory()
		testenv.Check(t, err)
		t.Cleanup(func() { testenv.Check(t, engine.Close()) })
		test(t, newNode(t, engine.Client(), locking.Config{}, observe))
	})
}

func TestTicksAreOnTimeAndObserved(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var seen []cron.Outcome
	observe := func(name string, tick cron.Tick) {
		mu.Lock()
		defer mu.Unlock()
		if seen = append(seen, tick.Outcome); name != "report" || tick.Late() != 0 {
			t.Errorf("observed %s: %+v", name, tick)
		}
	}
	virtually(t, observe, func(t *testing.T, n *node) {
		runs := new(runs)
		n.work(t, runs, func(context.Context, *jobs.Job[string]) error {
			time.Sleep(3 * time.Second)
			return nil
		})
		n.declare(t)
		// Just before a tick, and between the scheduler's own visits to Redis.
		time.Sleep(1700 * time.Millisecond)
		testenv.Check(t, n.Set(t.Context(), every("@every 2s")))
		time.Sleep(7800 * time.Millisecond)
		for _, run := range runs.await(t, 2) {
			if !run.at.Equal(run.tick) {
				t.Errorf("the tick of %v ran at %v", run.tick, run.at)
			}
		}
		mu.Lock()
		defer mu.Unlock()
		if want := []cron.Outcome{cron.TickRan, cron.TickSkipped, cron.TickRan, cron.TickSkipped}; !slices.Equal(seen, want) {
			t.Errorf("observed %v", seen)
		}
	})
}

func TestJitterDelaysJobsButNotTicks(t *testing.T) {
	t.Parallel()
	virtually(t, nil, func(t *testing.T, n *node) {
		runs := new(runs)
		n.work(t, runs, nil)
		n.declare(t, cron.Schedule{Expr: "@every 5s", Job: cron.Job(report, "", jobs.After(time.Second)), Jitter: 2 * time.Second})
		time.Sleep(34 * time.Second)
		delays := map[time.Duration]bool{}
		for _, run := range runs.await(t, 6) {
			delay := run.at.Sub(run.tick)
			if delays[delay] = true; delay < time.Second || delay > 3*time.Second {
				t.Errorf("a job was delayed by %v", delay)
			}
		}
		if len(delays) < 3 {
			t.Errorf("the delays were %v", delays)
		}
		n.settle(t, "report", 5*time.Second, runs)
	})
}

func TestTickThatCannotStartInTimeExpires(t *testing.T) {
	t.Parallel()
	virtually(t, nil, func(t *testing.T, n *node) {
		start(t, n.worker.Run) // with no handler
		n.declare(t, cron.Schedule{Expr: "@every 5s", Job: cron.Job(report, "", jobs.StartWithin(time.Second))})
		time.Sleep(12 * time.Second)
		if history := n.history(t, "report"); len(history) != 2 || history[0].State != jobs.Expired || history[1].State != jobs.Expired {
			t.Errorf("the history is %+v", history)
		}
	})
}
