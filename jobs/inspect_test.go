package jobs_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestPagesListEachJobOnce(t *testing.T) {
	t.Parallel()
	for name, r := range map[string]rig{
		"one server": rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{}),
		"cluster":    rigOn(t, testenv.SharedCluster(t).Client(t), locking.Config{Partitions: 16}),
	} {
		s, later := newStage(), time.Now().Add(time.Hour)
		r.work(jobs.WorkerConfig{}, echo, plain("good"), locked("blocked"))
		r.work(jobs.WorkerConfig{}, fail, plain("bad"))
		r.work(slots(64), s.run, plain("slow"))
		r.hold("a", "b")
		odd := r.add(plain("odd"), on(0), jobs.WithID("- 库存 %20\x00"), jobs.At(later))
		want := map[jobs.State][]jobs.ID{
			jobs.Succeeded: r.addMany(plain("good"), 150, nil),
			jobs.Dead:      r.addMany(plain("bad"), 70, nil),
			jobs.Running:   r.addMany(plain("slow"), 20, nil),
			jobs.Parked:    append(r.addMany(locked("blocked"), 40, always("a", "b")), r.addMany(plain("unknown"), 30, nil)...),
			jobs.Queued:    r.addMany(plain("good"), 200, nil, jobs.InQueue("idle")),
			jobs.Delayed:   append(r.addMany(plain("good"), 120, nil, jobs.At(later)), odd),
		}
		testenv.Eventually(t, "the jobs to settle", func() bool {
			return maps.EqualFunc(r.counts(), want, func(n int, ids []jobs.ID) bool { return n == len(ids) })
		})
		for state, ids := range want {
			for _, limit := range []int{7, 1000} {
				if got := idsOf(r.list(jobs.Filter{State: state}, limit)); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(ids))) {
					t.Errorf("%s: pages of %d have %d %s jobs, want %d", name, limit, len(got), state, len(ids))
				}
			}
		}
		for filter, n := range map[jobs.Filter]int{
			{}: 631, {Kind: "good"}: 470, {Queue: "idle"}: 200, {Queue: "idl"}: 0, {Queue: "default", Kind: "good"}: 270,
			{Text: "BROKEN"}: 70, {Text: `"N":149,`}: 2, {Text: "库存"}: 1, {Kind: "unknown"}: 30, {State: jobs.Cancelled}: 0,
		} {
			if got := r.list(filter, 33); len(got) != n {
				t.Errorf("%s: %+v gave %d jobs, want %d", name, filter, len(got), n)
			}
		}
	}
}

func TestListsAreInOrderAcrossPartitions(t *testing.T) {
	t.Parallel()
	r, d := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Partitions: 4}), plain("d")
	var queued, delayed []jobs.ID
	for n := range 30 {
		queued = append(queued, r.add(d, on(n)))
		delayed = slices.Insert(delayed, 0, r.add(d, on(n), jobs.After(time.Duration(100-n)*time.Hour)))
	}
	queued = slices.Insert(queued, 0, r.add(d, on(0), jobs.Priority(1)))
	if got := idsOf(r.list(jobs.Filter{}, 4)); !slices.Equal(got, slices.Concat(queued, delayed)) {
		t.Errorf("the order is %v, want %v and %v", got, queued, delayed)
	}
	for _, id := range queued {
		r.check(r.Cancel(t.Context(), id))
		time.Sleep(2 * time.Millisecond) // an end is timed to the millisecond
	}
	slices.Reverse(queued)
	if got := idsOf(r.list(jobs.Filter{State: jobs.Cancelled}, 4)); !slices.Equal(got, queued) {
		t.Errorf("the order is %v, want %v", got, queued)
	}
}

func TestBadFiltersAreRefused(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct {
		state  jobs.State
		cursor string
		limit  int
	}{{state: "asleep"}, {cursor: "!"}, {cursor: "YWJj"}, {limit: -1}, {limit: 1001}} {
		_, err := r.List(t.Context(), jobs.Filter{State: c.state}, c.cursor, c.limit)
		wantError(t, err, jobs.ErrBadFilter)
	}
}

func TestDetailsHaveTheArgumentsAndEachAttempt(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	args := on(5, "{k}"+strings.Repeat("a", 1000), "{k}"+strings.Repeat("b", 1000), "{k}"+strings.Repeat("c", 1000))
	release := r.hold(args.SKUs[0])
	id := r.add(d, args, jobs.Priority(-3))
	time.Sleep(20 * time.Millisecond)
	r.work(slots(1), s.run, d)
	r.reach(jobs.Parked, id)
	time.Sleep(20 * time.Millisecond)
	release()
	first := s.next(t, 5)
	if got := r.show(id); got.State != jobs.Running || got.Node != r.Locker().Store().Node || got.Since.Before(got.Enqueued) {
		t.Errorf("while it runs it is %+v", got.Summary)
	}
	time.Sleep(20 * time.Millisecond)
	first.SetOutput("line\n\tand tab")
	first.end <- errBroken
	s.pass(t, 5)
	r.succeed(id)
	got := r.show(id)
	encoded, _ := json.Marshal(args)
	if string(got.Args) != string(encoded) || !slices.Equal(got.Keys, args.SKUs) || got.Priority != -3 || got.Failures != 1 || len(got.Reports) != 2 {
		t.Fatalf("the job is %+v", got)
	}
	failed, last := got.Reports[0], got.Reports[1]
	if min(failed.QueueWait, failed.LockWait, failed.RunTime) < 15*time.Millisecond || failed.Error != "broken" || failed.Output != "line\n\tand tab" {
		t.Errorf("the first attempt is %+v", failed)
	}
	if last.Attempt != 2 || string(last.Result) != "5" || last.Error != "" {
		t.Errorf("the last attempt is %+v", last)
	}
}

func TestDeadJobsAreGroupedByError(t *testing.T) {
	r, d := newRig(t), plain("d")
	r.work(jobs.WorkerConfig{}, func(_ context.Context, j *job) (int, error) {
		if j.Args.N%3 == 0 {
			return 0, jobs.Permanent(fmt.Errorf("no stock\nfor job %s", j.ID))
		}
		return 0, jobs.Permanent(fmt.Errorf("order %d of job %s timed out", j.Args.N, j.ID))
	}, d)
	r.addMany(d, 30, nil)
	r.count(jobs.Dead, 30)
	dead, err := r.DeadGroups(t.Context(), jobs.Filter{})
	r.check(err)
	if g := dead.Groups; len(g) != 2 || g[0].Cause != "order # of job # timed out" || g[0].Count != 20 || g[1].Cause != "no stock" || dead.Total != 30 {
		t.Fatalf("the groups are %+v", dead)
	}
	if tally, err := r.DeleteAll(t.Context(), jobs.Filter{Kind: "d", Cause: dead.Groups[0].Cause}, jobs.Bulk{}); tally.Changed != 20 || err != nil {
		t.Errorf("deleting a group gave %+v, %v", tally, err)
	}
}

func TestQueuesAndNodesShowWhatWaitsAndWhoWorks(t *testing.T) {
	t.Parallel()
	r, s := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Node: "web1"}), newStage()
	r.check(r.Pause(t.Context(), "empty"))
	r.check(r.Delete(t.Context(), r.add(plain("b"), on(0))))
	r.addMany(plain("a"), 5, nil)
	time.Sleep(50 * time.Millisecond)
	r.add(plain("a"), on(0), jobs.Priority(-1))
	stop := r.work(slots(2), s.run, plain("a"))
	var queues []jobs.QueueInfo
	testenv.Eventually(t, "two busy slots", func() bool {
		queues, _ = r.Queues(t.Context())
		return queues[0].Busy == 2
	})
	q := queues[0]
	if !maps.Equal(q.Counts, jobs.Counts{jobs.Running: 2, jobs.Queued: 4}) || !maps.Equal(q.Totals, jobs.Counts{jobs.Cancelled: 1}) ||
		q.Oldest < 50*time.Millisecond || q.Oldest > time.Hour || q.Slots != 2 || q.Paused ||
		len(q.Kinds) != 2 || q.Kinds[0].Nodes != 1 || q.Kinds[1].Nodes != 0 || len(queues) != 2 || !queues[1].Paused {
		t.Errorf("the queues are %+v", queues)
	}
	nodes, err := r.Nodes(t.Context())
	if err != nil || len(nodes) != 1 || nodes[0].Name != "web1" || !slices.Equal(nodes[0].Kinds, []string{"a"}) || nodes[0].Skew.Abs() > 5*time.Second {
		t.Errorf("the nodes are %+v, %v", nodes, err)
	}
	stop()
	testenv.Eventually(t, "the node to leave", func() bool {
		nodes, err := r.Nodes(t.Context())
		return err == nil && len(nodes) == 0
	})
}

// because waits until a job has a reason with a code, whose text must have some words.
func (r rig) because(id jobs.ID, code, words string) (reason jobs.Reason) {
	r.t.Helper()
	var why jobs.Explanation
	err := testenv.Await(code, func() bool {
		why, _ = r.Why(r.t.Context(), id)
		return slices.ContainsFunc(why.Reasons, func(got jobs.Reason) bool {
			reason = got
			return got.Code == code && strings.Contains(got.Text, words)
		})
	})
	if err != nil {
		r.t.Fatalf("%v, with %q: %+v", err, words, why)
	}
	return reason
}

func TestWhyNamesWhatAJobWaitsFor(t *testing.T) {
	r, s, d, limited := newRig(t), newStage(), locked("d"), plain("limited")
	limited.Rate = jobs.Rate{Limit: 1, Per: time.Hour}
	first := r.add(d, on(1, "a"))
	r.because(first, jobs.WhyNoWorker, `from queue "default"`)
	r.work(slots(2), s.run, d, limited)
	running := s.next(t, 1)
	r.because(first, jobs.WhyRunning, r.Locker().Store().Node)
	r.because(r.add(plain("new"), on(0)), jobs.WhyNoWorker, `handler for "new"`)
	r.because(r.add(d, on(0, "z"), jobs.After(time.Hour)), jobs.WhyDelayed, "due in")

	second := r.add(d, on(2, "{a}b", "a"))
	r.inLine("a", 1)
	r.inLine("{a}b", 1)
	third := r.add(d, on(3, "a"))
	r.because(second, jobs.WhyHeld, `Key "a" is held by job "`+string(first))
	if reason := r.because(third, jobs.WhyHeld, "1 in line before it"); reason.Holders[0].JobID != string(first) || reason.Ahead[0].JobID != string(second) {
		t.Errorf("the reason is %+v", reason)
	}
	r.because(r.add(d, on(4, "{a}b")), jobs.WhyInLine, string(second))

	r.add(limited, on(5))
	s.pass(t, 5)
	r.because(r.add(limited, on(6)), jobs.WhyRateLimit, "1 in 1h")
	r.add(d, on(7, "y"))
	s.next(t, 7)
	r.because(r.add(d, on(8, "x")), jobs.WhyWorkersBusy, "(2)")
	r.check(r.Pause(t.Context(), jobs.DefaultQueue))
	running.end <- nil
	r.because(third, jobs.WhyPaused, "default")
	r.because(first, jobs.WhyEnded, "succeeded")
}

func TestHandlerThatIgnoresItsContextKeepsItsKeysAndIsShownStuck(t *testing.T) {
	t.Parallel()
	r, d := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Watchdog: 2 * time.Second}), locked("d")
	d.Timeout = 200 * time.Millisecond
	stuck, free := context.WithCancel(t.Context())
	defer free()
	r.work(slots(1), func(context.Context, *job) (int, error) {
		<-stuck.Done()
		return 0, nil
	}, d)
	id := r.add(d, on(1, "a"))
	r.because(id, jobs.WhyStuck, "has not returned")
	_, err := r.Locker().Acquire(t.Context(), locking.Exclusive("a").Wait(2500*time.Millisecond))
	wantError(t, err, locking.ErrBusy)
	free()
	r.succeed(id)
}
