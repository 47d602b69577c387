package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestEachVerdictHasItsOutcome(t *testing.T) {
	r := newRig(t)
	const soldOut = jobs.Rejection("sold out")
	for name, c := range map[string]struct {
		first   func() error // later attempts succeed
		end     error
		history []string
		attempt int
	}{
		"error":     {func() error { return errBroken }, nil, []string{"failed", "succeeded"}, 2},
		"panic":     {func() error { panic("oops") }, nil, []string{"failed", "succeeded"}, 2},
		"exit":      {func() error { runtime.Goexit(); return nil }, nil, []string{"failed", "succeeded"}, 2},
		"snooze":    {func() error { return jobs.Snooze(time.Millisecond) }, nil, []string{"snoozed", "succeeded"}, 1},
		"requeue":   {func() error { return jobs.Requeue(errBroken) }, nil, []string{"interrupted", "succeeded"}, 1},
		"permanent": {func() error { return jobs.Permanent(errBroken) }, jobs.ErrDead, []string{"dead"}, 1},
		"rejection": {func() error { return fmt.Errorf("sku 1: %w", soldOut) }, soldOut, []string{"rejected"}, 1},
	} {
		d, calls := locked(name), make(chan func() error, 2)
		calls <- c.first
		calls <- func() error { return nil }
		r.work(slots(1), func(context.Context, *job) (int, error) { return 0, (<-calls)() }, d)
		id := r.add(d, on(1, "a", "b"))
		r.peer(nil, locking.Config{}).ends(id, c.end)
		r.history(id, c.history...)
		if reports := r.show(id).Reports; reports[len(reports)-1].Attempt != c.attempt {
			t.Errorf("%s: the reports are %+v", name, reports)
		}
	}
	r.wipe()
}

func TestJobThatKeepsFailingIsDeadAndFollowedUpOnce(t *testing.T) {
	r, d := newRig(t), plain("d")
	d.Attempts, d.OnFailure = 30, &jobs.Definition[jobs.Failure, jobs.None]{Name: "alert"}
	worker, alerts := jobs.NewWorker(r.Client, jobs.WorkerConfig{}), make(chan jobs.Failure, 10)
	r.check(jobs.Handle(worker, d, func(context.Context, *job) (int, error) { return 0, errBroken }))
	r.check(jobs.Handle(worker, *d.OnFailure, func(_ context.Context, j *jobs.Job[jobs.Failure]) (jobs.None, error) {
		alerts <- j.Args
		return nil, nil
	}))
	start(t, worker)
	id := r.add(d, on(1))
	if got, want := testenv.Receive(t, alerts), (jobs.Failure{ID: id, Job: "d", Error: "broken", Attempts: 30}); got != want {
		t.Errorf("the follow-up got %+v, want %+v", got, want)
	}
	r.history(id, append(slices.Repeat([]string{"failed"}, 24), "dead")...)
	r.count(jobs.Succeeded, 1)
	r.wipe()
}

func TestTimeoutAndFixedLeaseEndAnAttempt(t *testing.T) {
	r, timed, leased := newRig(t), locked("timed"), locked("leased")
	timed.Attempts, timed.Timeout = 2, 10*time.Millisecond
	leased.Attempts, leased.Lock.Lease = 1, 2*time.Second
	r.work(slots(2), newStage().run, timed, leased)
	first, second := r.add(timed, on(1, "a")), r.add(leased, on(2, "b"))
	r.ends(first, jobs.ErrDead)
	r.history(first, "failed", "dead")
	if got := r.show(first).Error; !strings.Contains(got, jobs.ErrTimeout.Error()) {
		t.Errorf("the error is %q", got)
	}
	r.ends(second, jobs.ErrDead)
}

func TestJobThatDoesNotDecodeIsDead(t *testing.T) {
	r, d := newRig(t), locked("d")
	r.work(slots(1), echo, d)
	for _, args := range []any{"text", map[string]any{"N": "one"}, map[string]any{"N": 1}, nil} {
		id, err := jobs.Definition[any, int]{Name: d.Name}.Enqueue(t.Context(), r.Client, args)
		r.check(err)
		r.ends(id, jobs.ErrDead)
		r.history(id, "dead")
	}
}

func TestBadJobsAreRefusedAtTheCall(t *testing.T) {
	r := newRig(t)
	for words, c := range map[string]struct {
		change func(*definition)
		args   order
	}{
		"no spaces":   {func(d *definition) { d.Name = "a b" }, on(1)},
		"priority":    {func(d *definition) { d.Priority = 101 }, on(1)},
		"Missing":     {func(d *definition) { d.Lock.Key = "#{Missing}" }, on(1)},
		"empty":       {func(d *definition) { d.Lock.Key = "sku:#{SKUs}" }, on(1, "")},
		"1 KiB":       {func(d *definition) { d.Lock.Key = "#{SKUs}" }, on(1, strings.Repeat("k", 1025))},
		"1 MiB":       {func(*definition) {}, on(1, strings.Repeat("k", 1<<20))},
		"a Limit":     {func(d *definition) { d.Rate.Per = time.Second }, on(1)},
		"needs a Key": {func(d *definition) { d.Unique.UntilStarted = true }, on(1)},
	} {
		d := plain("d")
		c.change(&d)
		if _, err := d.Enqueue(t.Context(), r.Client, c.args); !strings.Contains(fmt.Sprint(err), words) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
	if _, err := locked("d").EnqueueAll(t.Context(), r.Client, []order{on(1, "a"), on(2)}); err == nil || len(r.counts()) > 0 {
		t.Errorf("a list with a bad job gave %v, and added %v", err, r.counts())
	}
}

func TestLargeArgumentsAndResultsArrive(t *testing.T) {
	r, d := newRig(t), jobs.Definition[string, string]{Name: "double"}
	worker := jobs.NewWorker(r.Client, jobs.WorkerConfig{})
	r.check(jobs.Handle(worker, d, func(_ context.Context, j *jobs.Job[string]) (string, error) { return j.Args + j.Args, nil }))
	start(t, worker)
	for text, want := range map[string]error{"\t\n\x1e\x1f %库": nil, strings.Repeat("x", 500_000): nil, strings.Repeat("x", 600_000): jobs.ErrDead} {
		id, err := d.Enqueue(t.Context(), r.Client, text)
		r.check(err)
		if got, err := d.Await(t.Context(), r.Client, id); !errors.Is(err, want) || err == nil && got != text+text {
			t.Errorf("%d bytes gave %d, %v", len(text), len(got), err)
		}
	}
	r.wipe()
}

func TestChosenIDMakesOneJob(t *testing.T) {
	r, d := newRig(t), locked("d")
	r.add(d, on(1, "a", "b"), jobs.WithID("order 1"))
	r.add(d, on(2, "c"), jobs.WithID("order 1"))
	r.work(slots(1), echo, d)
	if n := r.ends("order 1", nil); n != 1 || r.counts()[jobs.Succeeded] != 1 {
		t.Errorf("the result is %d, and the jobs are %v", n, r.counts())
	}
	r.ends("order 2", jobs.ErrNotFound)
}

func TestJobsThatWaitTooLongEndUnrun(t *testing.T) {
	r, s, d, hasty, brief := newRig(t), newStage(), locked("d"), locked("hasty"), locked("brief")
	hasty.Lock.Wait, brief.Lock.Wait = locking.NoWait, 50*time.Millisecond
	r.work(slots(1), s.run, d, hasty, brief)
	release := r.hold("a")
	for _, keys := range [][]string{{"a"}, {"b", "c", "d", "a"}} {
		r.ends(r.add(hasty, on(1, keys...), jobs.WithID(jobs.NewID(keys[0]))), jobs.ErrSkipped)
		r.ends(r.add(brief, on(2, keys...), jobs.WithID(jobs.NewID(keys[0]))), jobs.ErrSkipped)
		r.ends(r.add(d, on(3, keys...), jobs.StartWithin(50*time.Millisecond)), jobs.ErrExpired)
	}
	r.ends(r.add(d, on(4, "b"), jobs.InQueue("idle"), jobs.StartWithin(time.Millisecond)), jobs.ErrExpired)
	release()
	s.still(t)
	r.wipe()
}

func TestMiddlewareWrapsHandlersInOrder(t *testing.T) {
	r, d, trace := newRig(t), plain("d"), make(chan string, 10)
	layer := func(name string) jobs.Middleware {
		return func(ctx context.Context, j *jobs.Delivery, next func(context.Context) error) error {
			trace <- name + " " + j.Kind
			return fmt.Errorf("%s: %w", name, next(ctx))
		}
	}
	r.work(jobs.WorkerConfig{Middleware: []jobs.Middleware{layer("outer"), layer("inner")}}, fail, d)
	id := r.add(d, on(1))
	r.ends(id, jobs.ErrDead)
	if got := []string{<-trace, <-trace, r.show(id).Error}; !slices.Equal(got, []string{"outer d", "inner d", "outer: inner: broken"}) {
		t.Errorf("got %q", got)
	}
}

func TestRetentionSparesDeadAndAwaitedJobs(t *testing.T) {
	r, d, bad := newRig(t), plain("d"), plain("bad")
	awaited := r.add(d, on(7), jobs.After(time.Hour))
	gone, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	_, _ = d.Await(gone, r.Client, awaited) // as if its node had lost Redis for a while
	config := jobs.WorkerConfig{KeepFor: time.Millisecond}
	r.work(config, echo, d)
	r.work(config, fail, bad)
	dead, other := r.add(bad, on(1)), r.add(d, on(2))
	testenv.Eventually(t, "a finished job to go", func() bool {
		_, err := r.Job(t.Context(), other)
		return errors.Is(err, jobs.ErrNotFound)
	})
	r.check(r.Retry(t.Context(), awaited))
	r.reach(jobs.Succeeded, awaited)
	time.Sleep(1200 * time.Millisecond) // past the next trim
	r.ends(dead, jobs.ErrDead)
	if n := r.ends(awaited, nil); n != 7 {
		t.Errorf("the result is %d", n)
	}
}

func TestFinishedJobsAreKeptUpToACount(t *testing.T) {
	r, d := newRig(t), plain("d")
	r.addMany(d, 2000, nil)
	r.work(jobs.WorkerConfig{KeepCount: 600}, echo, d)
	testenv.Eventually(t, "the oldest jobs to go", func() bool {
		counts := r.counts()
		return len(counts) == 1 && counts[jobs.Succeeded] > 0 && counts[jobs.Succeeded] <= 600
	})
}

func TestRetriesOfManyJobsAreSpreadOut(t *testing.T) {
	r, d, fresh := newRig(t), plain("d"), plain("fresh")
	d.Backoff = jobs.Doubling(time.Hour, 10*time.Hour)
	r.work(jobs.WorkerConfig{}, func(_ context.Context, j *job) (int, error) {
		if j.Kind == d.Name {
			return 0, errBroken
		}
		return 0, nil
	}, d, fresh)
	r.addMany(d, 5000, nil)
	r.succeed(r.add(fresh, on(1)))
	r.count(jobs.Delayed, 5000)
	byMinute := map[time.Time]int{}
	for _, summary := range r.list(jobs.Filter{State: jobs.Delayed}, 1000) {
		if byMinute[summary.Due.Truncate(time.Minute)]++; byMinute[summary.Due.Truncate(time.Minute)] > 500 {
			t.Fatalf("over a tenth of the retries are due at %v", summary.Due)
		}
	}
}
