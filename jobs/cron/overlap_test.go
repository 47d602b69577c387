package cron_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// threeTicks has two ticks come while the first one's job runs.
func threeTicks(t *testing.T, overlap cron.Overlap) (*world, chan<- error) {
	w := newWorld(t)
	verdicts := w.gate()
	w.set(cron.Schedule{Overlap: overlap})
	w.pass(time.Hour)
	w.expectRuns(1)
	w.pass(time.Hour)
	w.pass(time.Hour)
	return w, verdicts
}

func TestTicksAreSkippedAndRecordedWhileTheirPredecessorRuns(t *testing.T) {
	t.Parallel()
	w, verdicts := threeTicks(t, "")
	verdicts <- nil
	w.expect("1 ran succeeded", "2-3(2) skipped overlap")
	if history := w.history(t, "report"); history[1].Job != history[0].Job {
		t.Errorf("the skip does not name the job in its way: %+v", history)
	}
	w.pass(time.Hour)
	w.expectRuns(1, 4)
}

func TestQueuedTicksRunOneAtATimeInOrder(t *testing.T) {
	t.Parallel()
	w, verdicts := threeTicks(t, cron.OverlapQueue)
	if info := w.get(t, "report"); info.Waiting != 2 {
		t.Fatalf("%d ticks wait", info.Waiting)
	}
	verdicts <- jobs.Permanent(errors.New("broken"))
	w.expect("1 ran dead", "2 ran")
	verdicts <- nil
	verdicts <- nil
	w.expect("1 ran dead", "2 ran succeeded", "3 ran succeeded")
	w.expectRuns(1, 2, 3)
}

func TestAllowedTicksRunSideBySide(t *testing.T) {
	t.Parallel()
	w, _ := threeTicks(t, cron.OverlapAllow)
	w.expect("1 ran", "2 ran", "3 ran")
	w.runs.await(t, 3)
}

func TestReplacementStartsOnlyOnceItsPredecessorHasEnded(t *testing.T) {
	t.Parallel()
	w, verdicts := threeTicks(t, cron.OverlapReplace)
	w.expect("1 ran", "2 skipped replaced")
	verdicts <- context.Canceled
	w.expect("1 ran cancelled", "2 skipped replaced", "3 ran")
	w.expectRuns(1, 3)
}

func TestReplacementCancelsAWaitingJobAndARunningOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set(cron.Schedule{Overlap: cron.OverlapReplace})
	w.pass(time.Hour)
	w.pass(time.Hour)
	w.expect("1 ran cancelled", "2 ran")
	w.work(t, w.runs, func(ctx context.Context, _ *jobs.Job[string]) error {
		<-ctx.Done()
		return ctx.Err()
	})
	w.expectRuns(2)
	w.pass(time.Hour)
	w.expect("1 ran cancelled", "2 ran cancelled", "3 ran")
}

func TestPredecessorThatOnlyWaitsToRetryGivesWay(t *testing.T) {
	t.Parallel()
	for _, keepPlace := range []bool{false, true} {
		w := newWorld(t)
		patient := report
		patient.Lock, patient.KeepPlace = locking.Spec[string]{Key: "books"}, keepPlace
		patient.Backoff = func(int) time.Duration { return day }
		failed := make(chan struct{}, 2)
		worker := jobs.NewWorker(w.jobs, jobs.WorkerConfig{})
		testenv.Check(t, jobs.Handle(worker, patient, func(_ context.Context, job *jobs.Job[string]) (jobs.None, error) {
			if job.Tick.Equal(w.hour(2)) {
				return nil, nil
			}
			failed <- struct{}{}
			return nil, errors.New("not today")
		}))
		start(t, worker.Run)
		testenv.Check(t, w.Set(t.Context(), cron.Schedule{Expr: "@hourly", Job: cron.Job(patient, "")}))
		w.pass(time.Hour)
		testenv.Receive(t, failed)
		testenv.Eventually(t, "the job to back off", func() bool {
			job, err := w.jobs.Job(t.Context(), w.get(t, "report").Active)
			return err == nil && job.State == jobs.Delayed
		})
		w.pass(time.Hour)
		w.expect("1 ran cancelled", "2 ran succeeded")
	}
}

func TestDeletedJobFreesItsScheduleAndRetriedOneHoldsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set(cron.Schedule{})
	w.pass(time.Hour)
	testenv.Check(t, w.jobs.Delete(t.Context(), w.get(t, "report").Active))
	w.pass(time.Hour)
	verdicts := w.gate()
	verdicts <- jobs.Permanent(errors.New("broken"))
	w.expect("1 ran cancelled", "2 ran dead")
	testenv.Check(t, w.jobs.Retry(t.Context(), w.get(t, "report").Last.Job))
	w.pass(time.Hour)
	verdicts <- nil
	w.expect("1 ran cancelled", "2 ran succeeded", "3 skipped overlap")
}

func TestTicksPastAFullBacklogAreRecordedAsSkipped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.set(cron.Schedule{Overlap: cron.OverlapQueue})
	w.pass(time.Hour)
	if n, err := w.Backfill(t.Context(), "report", w.hour(-999), w.hour(0)); n != 1000 || err != nil {
		t.Fatal(n, err)
	}
	if _, err := w.Backfill(t.Context(), "report", w.hour(0), w.hour(0)); err == nil {
		t.Error("a backfill went past the limit")
	}
	w.pass(time.Hour)
	w.expect("1 ran", "2 skipped backlog")
}

func TestTickWaitsInLineForItsJobsKeys(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	locked := jobs.Definition[[]string, jobs.None]{Name: "report", Lock: locking.Spec[[]string]{Keys: func(keys []string) []string { return keys }}}
	keys := []string{"a", "b", "c", "d", "e"}
	testenv.Check(t, jobs.Handle(w.worker, locked, func(context.Context, *jobs.Job[[]string]) (jobs.None, error) { return nil, nil }))
	start(t, w.worker.Run)
	testenv.Check(t, w.Set(t.Context(), cron.Schedule{Expr: "@hourly", Job: cron.Job(locked, keys)}))
	hold, err := w.jobs.Locker().Acquire(t.Context(), locking.Exclusive("c"))
	testenv.Check(t, err)
	w.pass(time.Hour)
	w.pass(time.Hour)
	w.expect("1 ran", "2 skipped overlap")
	testenv.Check(t, hold.Release(t.Context()))
	w.expect("1 ran succeeded", "2 skipped overlap")
}
