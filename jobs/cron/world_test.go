package cron_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

const (
	day = 24 * time.Hour
	// forever is a lease that outlasts every jump of a clock.
	forever = 10_000 * day
)

// A world is a namespace on a real server whose clock a test moves. It starts a
// minute after midnight, so that hourly ticks come only when the clock is moved.
type world struct {
	*node
	t        *testing.T
	clock    *testenv.Clock
	config   locking.Config
	midnight time.Time
	runs     *runs
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{
		t: t, clock: testenv.NewClock(t, testenv.SharedRedis(t)), runs: new(runs),
		config: locking.Config{Namespace: testenv.Namespace(t), Watchdog: forever}, midnight: time.Now().Truncate(day).Add(day),
	}
	testenv.Check(t, w.clock.Advance(time.Until(w.midnight)+time.Minute))
	w.node = w.join()
	return w
}

func (w *world) join() *node { return newNode(w.t, w.clock.Client(w.t), w.config, nil) }

func (w *world) hour(n int) time.Time { return w.midnight.Add(time.Duration(n) * time.Hour).UTC() }

// set sets an hourly schedule at run time.
func (w *world) set(s cron.Schedule) {
	w.t.Helper()
	s.Expr, s.Job = "@hourly", cron.Job(report, "")
	testenv.Check(w.t, w.Set(w.t.Context(), s))
}

// pass moves the clock, and runs a scheduler until the report's ticks are settled.
func (w *world) pass(d time.Duration) {
	w.t.Helper()
	next := w.get(w.t, "report").Next[0]
	testenv.Check(w.t, w.clock.Advance(d))
	defer start(w.t, w.scheduler.Run)()
	w.await(w.t, "report", "the schedule to advance", func(info cron.Info) bool { return info.Next[0].After(next) })
}

// gate starts a worker whose jobs each wait for a verdict, and ignore their context.
func (w *world) gate() chan<- error {
	verdicts := make(chan error)
	w.work(w.t, w.runs, func(context.Context, *jobs.Job[string]) error { return <-verdicts })
	w.t.Cleanup(func() { close(verdicts) })
	return verdicts
}

// expect waits for the report's history, in which times are hours since the start.
func (w *world) expect(want ...string) {
	w.t.Helper()
	var got []string
	err := testenv.Await("the history", func() bool {
		got = nil
		for _, tick := range w.history(w.t, "report") {
			hours := fmt.Sprint(int(tick.Time.Sub(w.midnight).Hours()))
			if tick.Count > 1 {
				hours += fmt.Sprintf("-%d(%d)", int(tick.Until.Sub(w.midnight).Hours()), tick.Count)
			}
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s %s%s", hours, tick.Outcome, tick.Reason, tick.State)))
		}
		return fmt.Sprint(got) == fmt.Sprint(want)
	})
	if err != nil {
		w.t.Fatalf("the history is %q, want %q", got, want)
	}
}

// expectRuns checks the ticks that handlers have been given, in order.
func (w *world) expectRuns(hours ...int) {
	w.t.Helper()
	var got []float64
	for _, run := range w.runs.await(w.t, len(hours)) {
		got = append(got, run.tick.Sub(w.midnight).Hours())
	}
	if fmt.Sprint(got) != fmt.Sprint(hours) {
		w.t.Fatalf("jobs ran for hours %v, want %v", got, hours)
	}
}
