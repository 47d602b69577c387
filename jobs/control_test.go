package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// waiting makes a job for each way of waiting, beside a worker, and a hold on key a.
func (r rig) waiting(s stage) (ids []jobs.ID, release func()) {
	d, patient := locked("d"), locked("patient")
	patient.KeepPlace = true
	r.work(slots(1), s.run, d, patient)
	keeping := r.add(patient, on(0, "kept"))
	s.next(r.t, 0).end <- jobs.Snooze(time.Hour)
	r.reach(jobs.Delayed, keeping)
	release = r.hold("a")
	parked := []jobs.ID{r.add(d, on(1, "a")), r.add(d, on(2, "b", "c", "d", "e", "a")), r.add(plain("unknown"), on(3))}
	r.reach(jobs.Parked, parked...)
	long := on(6, strings.Repeat("x", 5000))
	return append(parked, keeping, r.add(d, on(4, "a"), jobs.After(time.Hour)), r.add(plain("d"), long, jobs.InQueue("idle"), jobs.StartWithin(time.Hour))), release
}

func TestWaitingJobsAreCancelledAtOnce(t *testing.T) {
	r, s := newRig(t), newStage()
	ids, release := r.waiting(s)
	for _, id := range ids {
		r.check(r.Cancel(t.Context(), id))
		r.ends(id, jobs.ErrCancelled)
		wantError(t, r.Cancel(t.Context(), id), jobs.ErrRefused)
	}
	wantError(t, r.Cancel(t.Context(), "none"), jobs.ErrNotFound)
	release()
	r.hold("a", "b", "c", "d", "e", "kept")()
	s.still(t)
	r.wipe()
}

func TestDeletedJobsLeaveNothing(t *testing.T) {
	r := newRig(t)
	ids, release := r.waiting(newStage())
	r.audit()
	for _, id := range ids {
		r.check(r.Delete(t.Context(), id))
		_, err := r.Job(t.Context(), id)
		wantError(t, err, jobs.ErrNotFound)
	}
	release()
	r.wipe()
}

func TestRunningJobIsCancelledFromAnotherNode(t *testing.T) {
	t.Parallel()
	proxy := testenv.NewProxy(t, testenv.SharedRedis(t).Addr)
	r, s, d := rigOn(t, proxy.Client(t), locking.Config{}), newStage(), locked("d")
	operator := r.peer(testenv.SharedRedis(t).Client(t), locking.Config{})
	r.work(slots(1), s.run, d)
	for n, lost := range []bool{false, true} {
		id := r.add(d, on(n, "a"))
		running := s.next(t, n)
		wantError(t, operator.Delete(t.Context(), id), jobs.ErrRefused)
		wantError(t, operator.Retry(t.Context(), id), jobs.ErrRefused)
		if lost {
			proxy.BlackHoleSubscribers()
		}
		operator.check(operator.Cancel(t.Context(), id))
		if lost {
			proxy.CutSubscribers()
			proxy.Heal()
		}
		operator.ends(id, jobs.ErrCancelled)
		wantError(t, context.Cause(running.ctx), jobs.ErrCancelled)
		r.history(id, "cancelled")
	}
}

func TestRetryGivesAllAttemptsAgain(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	d.Attempts = 2
	r.work(slots(1), s.run, d)
	id := r.add(d, on(7, "a"))
	s.next(t, 7).end <- errBroken
	s.next(t, 7).end <- errBroken
	r.ends(id, jobs.ErrDead)
	r.check(r.Retry(t.Context(), id))
	s.next(t, 7).end <- errBroken
	s.pass(t, 7)
	r.succeed(id)
	r.history(id, "failed", "dead", "failed", "succeeded")
	wantError(t, r.Retry(t.Context(), id), jobs.ErrRefused)
	r.wipe()
}

func TestRetryRunsADelayedJobNow(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	d.KeepPlace = true
	r.work(slots(1), s.run, d)
	id := r.add(d, on(1, "a"), jobs.After(time.Hour))
	r.check(r.Retry(t.Context(), id))
	s.next(t, 1).end <- jobs.RetryAfter(time.Hour, errBroken)
	r.reach(jobs.Delayed, id)
	r.check(r.Retry(t.Context(), id))
	again := s.next(t, 1)
	if again.end <- nil; again.Attempt != 2 {
		t.Errorf("it ran as attempt %d", again.Attempt)
	}
	r.succeed(id)
	r.wipe()
}

func TestPausedQueueAcceptsJobsAndStartsNone(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	r.work(slots(2), s.run, d)
	r.addMany(d, 2, always("a"))
	first := s.next(t, 0)
	r.count(jobs.Parked, 1)
	r.check(r.Pause(t.Context(), jobs.DefaultQueue))
	first.end <- nil
	last := r.add(d, on(2, "a"))
	r.count(jobs.Succeeded, 1)
	s.still(t)
	r.check(r.Resume(t.Context(), jobs.DefaultQueue))
	s.pass(t, 1, 2)
	r.succeed(last)
	if r.Pause(t.Context(), "two words") == nil {
		t.Error("a bad name was accepted")
	}
}

func TestBulkActionsTakeOnlyTheJobsThatMatch(t *testing.T) {
	r, ctx, a, b := newRig(t), t.Context(), plain("a"), plain("b")
	r.addMany(a, 1200, nil)
	r.addMany(a, 1300, nil, jobs.At(time.Now().Add(time.Hour)))
	r.addMany(b, 30, nil)
	tallies := func(matched, changed int) func(jobs.Tally, error) {
		return func(got jobs.Tally, err error) {
			t.Helper()
			if want := (jobs.Tally{Matched: matched, Changed: changed}); got != want || err != nil {
				t.Fatalf("got %+v, %v, want %+v", got, err, want)
			}
		}
	}
	tallies(2500, 0)(r.CancelAll(ctx, jobs.Filter{Kind: "a"}, jobs.Bulk{DryRun: true}))
	var progress []jobs.Tally
	tallies(2500, 2500)(r.CancelAll(ctx, jobs.Filter{Kind: "a"}, jobs.Bulk{Progress: func(so jobs.Tally) { progress = append(progress, so) }}))
	if len(progress) < 3 || progress[0].Changed == 2500 {
		t.Errorf("the progress was %v", progress)
	}
	tallies(2, 2)(r.RetryAll(ctx, jobs.Filter{State: jobs.Cancelled, Text: `"n":77,`}, jobs.Bulk{}))
	tallies(2498, 2498)(r.DeleteAll(ctx, jobs.Filter{State: jobs.Cancelled}, jobs.Bulk{}))
	r.work(jobs.WorkerConfig{}, fail, a, b)
	r.count(jobs.Dead, 32)
	tallies(30, 30)(r.RetryAll(ctx, jobs.Filter{Kind: "b"}, jobs.Bulk{})) // each once, though they die again at once
	r.count(jobs.Dead, 32)
	_, err := r.RetryAll(ctx, jobs.Filter{State: jobs.Succeeded}, jobs.Bulk{})
	wantError(t, err, jobs.ErrBadFilter)
	r.wipe()
}

func TestUniqueKeyLastsForItsScope(t *testing.T) {
	r, s := newRig(t), newStage()
	for name, c := range map[string]struct {
		unique            jobs.Unique
		running, finished bool // whether a job is then still a duplicate
	}{
		"started":  {jobs.Unique{Key: "#{N}", UntilStarted: true}, false, false},
		"finished": {jobs.Unique{Key: "#{N}"}, true, false},
		"period":   {jobs.Unique{Key: "#{N}", For: 5 * time.Minute}, true, true},
	} {
		d := plain(name)
		d.Unique = c.unique
		first := r.add(d, on(1))
		again := func(when string, duplicate bool) {
			if id := r.add(d, on(1), jobs.After(time.Hour)); (id == first) != duplicate {
				t.Errorf("%s: %s, the second job got ID %s and the first %s", name, when, id, first)
			} else if !duplicate {
				r.check(r.Delete(t.Context(), id))
			}
		}
		again("waiting", true)
		stop := r.work(slots(1), s.run, d)
		running := s.next(t, 1)
		again("running", c.running)
		running.end <- nil
		r.succeed(first)
		again("finished", c.finished)
		stop()
	}
}

func TestUniqueKeyIsFreeOnceItsJobIsDeletedOrDead(t *testing.T) {
	r, d := newRig(t), plain("d")
	d.Unique = jobs.Unique{Key: "#{N}", For: time.Hour}
	deleted := r.add(d, on(1))
	r.check(r.Delete(t.Context(), deleted))
	dead := r.add(d, on(1))
	r.work(slots(1), fail, d)
	r.ends(dead, jobs.ErrDead)
	third := r.add(d, on(1), jobs.After(time.Hour))
	if dead == deleted || third == dead {
		t.Fatal("a job was taken for a duplicate")
	}
	if err := r.Retry(t.Context(), dead); !errors.Is(err, jobs.ErrRefused) || !strings.Contains(fmt.Sprint(err), string(third)) {
		t.Errorf("retrying beside a duplicate gave %v", err)
	}
	r.check(r.Delete(t.Context(), third))
	r.check(r.Pause(t.Context(), jobs.DefaultQueue))
	r.check(r.Retry(t.Context(), dead))
	if id := r.add(d, on(1)); id != dead {
		t.Error("a retried job did not take its unique key again")
	}
}
