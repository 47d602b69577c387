package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// behindProxy returns a node that reaches Redis through a proxy, and one that reaches it directly.
func behindProxy(t *testing.T, config locking.Config) (far, near rig, proxy *testenv.Proxy) {
	t.Parallel()
	server := testenv.SharedRedis(t)
	proxy, near = testenv.NewProxy(t, server.Addr), rigOn(t, server.Client(t), locking.Config{})
	near.check(near.Resume(t.Context(), jobs.DefaultQueue)) // loads the script
	return near.peer(proxy.Client(t), config), near, proxy
}

func TestLostRepliesChangeNothing(t *testing.T) {
	r, _, proxy := behindProxy(t, locking.Config{})
	s, d := newStage(), locked("d")
	d.Unique.Key = "#{N}"
	losing := func(op string, act func()) {
		t.Helper()
		lost := proxy.DropReply(op)
		act()
		testenv.Receive(t, lost)
	}
	var id, other jobs.ID
	losing("intake.enqueue", func() { id = r.add(d, on(1, "a", "b")) })
	losing("claims.claim", func() { r.work(slots(8), s.run, d) })
	losing("attempts.again", func() { s.next(t, 1).end <- errBroken })
	losing("attempts.finish", func() { s.next(t, 1).end <- jobs.Permanent(errBroken) })
	losing("reports.watch", func() { r.ends(id, jobs.ErrDead) })
	losing("control.retry", func() { r.check(r.Retry(t.Context(), id)) })
	s.pass(t, 1)
	r.succeed(id)
	r.history(id, "failed", "dead", "succeeded")
	other = r.add(d, on(2, "a"), jobs.After(time.Hour))
	losing("control.cancel", func() { r.check(r.Cancel(t.Context(), other)) })
	losing("control.delete", func() { r.check(r.Delete(t.Context(), other)) })
	s.still(t)
	r.count(jobs.Succeeded, 1)
	r.wipe()
}

func TestNextJobDoesNotInheritAHoldWhoseReleaseWasLost(t *testing.T) {
	r, near, proxy := behindProxy(t, locking.Config{})
	s, d := newStage(), locked("d")
	r.work(slots(8), s.run, d)
	r.add(d, on(1, "a"))
	first, caller := s.next(t, 1), near.ask("a")
	near.inLine("a", 1)
	r.add(d, on(2, "a"))
	lost := proxy.DropRequest("attempts.finish")
	first.end <- nil
	testenv.Receive(t, lost)
	hold := testenv.Receive(t, caller)
	s.still(t)
	token := hold.Token("a")
	r.check(hold.Release(t.Context()))
	if second := s.next(t, 2); locking.FromContext(second.ctx).Token("a") <= token {
		t.Error("the second job has an old token")
	}
}

func TestJobDoesNotStartOnAClaimThatCameTooLate(t *testing.T) {
	const lease = time.Second
	r, near, proxy := behindProxy(t, locking.Config{Watchdog: lease, Node: "late"})
	s, d := newStage(), locked("d")
	id := r.add(d, on(1, "a"))
	var late atomic.Int32
	delayed := proxy.DelayReply("claims.claim", 2*lease)
	for range testenv.Partitions() - 1 { // each is asked, and only one has the job
		proxy.DelayReply("claims.claim", 2*lease)
	}
	stop := r.work(slots(8), func(context.Context, *job) (int, error) { return int(late.Add(1)), nil }, d)
	testenv.Receive(t, delayed)
	near.reach(jobs.Running, id)
	near.work(slots(8), s.run, d)
	successor := s.next(t, 1)
	time.Sleep(lease + 200*time.Millisecond) // until the reply has come
	stop()
	successor.end <- nil
	near.succeed(id)
	if late.Load() > 0 {
		t.Error("the handler ran on a lease that had ended")
	}
}

func TestLostHoldCancelsAJobBeforeItRunsElsewhere(t *testing.T) {
	r, near, proxy := behindProxy(t, locking.Config{Watchdog: 2 * time.Second})
	s, d := newStage(), locked("d")
	d.Attempts = 1
	r.work(slots(1), s.run, d)
	id := r.add(d, on(1, "a"))
	first := s.next(t, 1)
	proxy.BlackHole()
	defer proxy.Heal()
	near.work(slots(1), s.run, d)
	second := s.next(t, 1)
	wantError(t, context.Cause(first.ctx), locking.ErrLost)
	second.end <- nil
	near.succeed(id)
}

func TestDelayedJobStartsOnTimeAfterConnectionsDrop(t *testing.T) {
	r, near, proxy := behindProxy(t, locking.Config{})
	d, due := plain("d"), time.Now().Add(1500*time.Millisecond)
	r.work(slots(1), echo, d)
	id := near.add(d, on(1), jobs.At(due))
	time.Sleep(time.Until(due) - 100*time.Millisecond)
	proxy.Cut()
	near.succeed(id)
	if late := near.show(id).Reports[0].Started.Sub(due); late < 0 || late > 3*time.Second {
		t.Errorf("it started %v after it was due", late)
	}
}

func TestAllJobsFinishOnABadNetwork(t *testing.T) {
	r, near, proxy := behindProxy(t, locking.Config{Watchdog: 5 * time.Second})
	d := locked("d")
	ids := near.addMany(d, 1000, func(n int) []string { return []string{fmt.Sprint(n % 50), fmt.Sprint("k", n%100)} })
	r.work(slots(16), func(ctx context.Context, j *job) (int, error) {
		if time.Sleep(time.Millisecond); j.Args.N%7 == 0 && j.Attempt == 1 {
			return 0, errBroken
		}
		return echo(ctx, j)
	}, d)
	random := rand.New(rand.NewPCG(1, 2))
	for faults := 0; faults < 100 && near.counts()[jobs.Succeeded] < len(ids); faults++ {
		switch op := []string{"attempts.finish", "attempts.again", "claims.claim"}[random.IntN(3)]; random.IntN(5) {
		case 0:
			proxy.Cut()
		case 1, 2:
			proxy.DropRequest(op)
		default:
			proxy.DropReply(op)
		}
		time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
	}
	near.count(jobs.Succeeded, len(ids))
	near.wipe()
}

func TestAcceptedCompletionIsNeverUndone(t *testing.T) {
	r, d := newRig(t), locked("d")
	const lease = time.Second
	d.Lock.Lease = lease
	var runs sync.Map // by ID, of *atomic.Int32
	run := func(_ context.Context, j *job) (int, error) {
		count, _ := runs.LoadOrStore(j.ID, new(atomic.Int32))
		n := count.(*atomic.Int32).Add(1)
		if n == 1 {
			time.Sleep(lease + time.Duration(j.Args.N-100)*time.Millisecond/4)
		}
		return int(n), nil
	}
	config := jobs.WorkerConfig{Queues: map[string]int{jobs.DefaultQueue: 200}, CrashLimit: 100}
	ids := r.addMany(d, 200, func(n int) []string { return []string{fmt.Sprint(n)} })
	stops := []func(){r.work(config, run, d), r.peer(nil, locking.Config{}).work(config, run, d)}
	results := map[jobs.ID]int{}
	for _, id := range ids {
		results[id] = r.ends(id, nil)
	}
	time.Sleep(lease)
	for _, stop := range stops {
		stop()
	}
	for id, result := range results {
		details := r.show(id)
		if details.State != jobs.Succeeded || r.ends(id, nil) != result || strings.Count(fmt.Sprint(details.Reports), "succeeded") != 1 {
			t.Errorf("a job that gave %d is %+v", result, details)
		}
	}
	r.audit()
}

func TestWorkResumesAfterRedisRestarts(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, "--appendonly", "yes", "--appendfsync", "always")
	r, s, d := rigOn(t, server.Client(t), locking.Config{}), newStage(), locked("d")
	r.work(slots(1), s.run, d)
	ids := r.addMany(d, 2, always("a"))
	first := s.next(t, 0)
	server.Kill()
	first.end <- nil
	_, err := d.Enqueue(t.Context(), r.Client, on(9, "a"))
	wantError(t, err, locking.ErrUnavailable)
	r.check(server.Restart())
	s.pass(t, 1)
	r.succeed(ids...)
	r.history(ids[0], "succeeded")
}

func TestWorkerRefusesAServerThatEvicts(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.NewRedis(t, "--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru").Client(t), locking.Config{})
	if err := jobs.NewWorker(r.Client, jobs.WorkerConfig{}).Run(t.Context()); !strings.Contains(fmt.Sprint(err), "allkeys-lru") {
		t.Errorf("got %v", err)
	}
}

func TestFullServerRefusesNewJobsAndFinishesTheRest(t *testing.T) {
	t.Parallel()
	const lease = 2 * time.Second
	server := testenv.NewRedis(t)
	r, s, d := rigOn(t, server.Client(t), locking.Config{Watchdog: lease}), newStage(), locked("d")
	r.work(slots(1), s.run, d)
	ids, later := r.addMany(d, 2, always("a")), r.add(d, on(2, "a"), jobs.After(time.Hour))
	first := s.next(t, 0)
	r.check(server.Do("config", "set", "maxmemory", "1").Err())
	if _, err := d.Enqueue(t.Context(), r.Client, on(9, "a")); !errors.Is(err, jobs.ErrFull) {
		t.Errorf("enqueue gave %v", err)
	}
	if !store.Sleep(first.ctx, lease+200*time.Millisecond) {
		t.Fatalf("the running job ended by %v", context.Cause(first.ctx))
	}
	first.end <- nil
	s.pass(t, 1)
	r.succeed(ids...)
	// Operators must be able to make room.
	if tally, err := r.DeleteAll(t.Context(), jobs.Filter{}, jobs.Bulk{}); tally.Changed != 3 || err != nil {
		t.Errorf("deleting gave %+v, %v, beside job %s", tally, err, later)
	}
	r.check(server.Do("config", "set", "maxmemory", "0").Err())
	r.add(d, on(3, "a"))
	s.pass(t, 3)
}
