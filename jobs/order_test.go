package jobs_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// ask has a direct caller wait for keys, and gives its hold once it has them.
func (r rig) ask(keys ...string) <-chan *locking.Hold {
	granted := make(chan *locking.Hold, 1)
	go func() {
		hold, _ := r.Locker().Acquire(r.t.Context(), locking.Exclusive(keys...).Wait(locking.Forever))
		granted <- hold
	}()
	return granted
}

// apart returns a key in each of the first partitions.
func apart(partitions int) (keys []string) {
	for n := 0; len(keys) < partitions; n++ {
		if key := fmt.Sprint(len(keys), "-", n); store.Bucket(key)%partitions == len(keys) {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestParkedJobUsesNoSlotAndNoAttempt(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	release := r.hold("a")
	r.work(slots(1), s.run, d)
	parked := r.add(d, on(1, "a"))
	r.add(d, on(2, "b"))
	s.pass(t, 2)
	r.reach(jobs.Parked, parked)
	release()
	s.pass(t, 1)
	r.succeed(parked)
	r.history(parked, "succeeded")
}

func TestHandlerHoldsItsKeysWithRisingTokens(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	r.work(slots(4), s.run, d)
	r.addMany(d, 3, always("a", "b", "c"))
	last := map[string]int64{}
	for n := range 3 {
		running := s.next(t, n)
		for _, key := range running.Args.SKUs {
			token := locking.FromContext(running.ctx).Token(key)
			if token <= last[key] {
				t.Errorf("key %s has token %d after %d", key, token, last[key])
			}
			last[key] = token
			_, err := r.Locker().Acquire(t.Context(), locking.Exclusive(key).Wait(locking.NoWait))
			wantError(t, err, locking.ErrBusy)
			r.check(r.Locker().Do(running.ctx, locking.Exclusive(key).Wait(locking.NoWait), func(context.Context) error { return nil }))
		}
		running.end <- nil
	}
}

func TestJobsGetAKeyByPriorityThenAsTheyBecameDue(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	r.add(d, on(203, "a"), jobs.Priority(-1))
	r.addMany(d, 200, always("a"))
	due := time.Now().Add(300 * time.Millisecond)
	r.add(d, on(201, "a"), jobs.At(due.Add(time.Millisecond)))
	r.add(d, on(200, "a"), jobs.At(due))
	time.Sleep(time.Until(due) + 5*time.Millisecond)
	r.add(d, on(202, "a"))
	r.add(d, on(-1, "a"), jobs.Priority(1))
	r.work(slots(1), s.run, d)
	for n := -1; n <= 203; n++ {
		s.pass(t, n)
	}
}

func TestJobsAndCallersShareOneLine(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	r.work(slots(8), s.run, d)
	release := r.hold("a")
	r.add(d, on(1, "a"))
	r.inLine("a", 1)
	caller := r.ask("a")
	r.inLine("a", 2)
	r.add(d, on(2, "a"))
	r.inLine("a", 3)
	release()
	s.pass(t, 1)
	hold := testenv.Receive(t, caller)
	s.still(t)
	r.check(hold.Release(t.Context()))
	s.pass(t, 2)
}

func TestCallersPassJobsThatNoWorkerTakesAfterAGraceThatDoubles(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	r.work(slots(1), s.run, d)
	release := r.hold("a")
	ids := r.addMany(d, 3, always("a"))
	r.reach(jobs.Parked, ids...)
	for _, grace := range []time.Duration{time.Second, 2 * time.Second} {
		r.check(r.Pause(t.Context(), jobs.DefaultQueue))
		began := time.Now()
		release()
		if release = r.hold("a"); time.Since(began) < grace-10*time.Millisecond {
			t.Errorf("a caller passed after %v, within the grace of %v", time.Since(began), grace)
		}
		r.check(r.Resume(t.Context(), jobs.DefaultQueue))
		r.add(d, on(9, "{a}other")) // by when the worker has come for the first job in vain
		s.pass(t, 9)
	}
	release()
	s.pass(t, 0, 1, 2)
}

func TestOtherQueuesPassJobsThatNoWorkerTakes(t *testing.T) {
	r, s, d, other := newRig(t), newStage(), locked("d"), locked("other")
	other.Queue = "other"
	r.work(slots(1), s.run, d, other)
	release := r.hold("a")
	r.reach(jobs.Parked, r.add(d, on(1, "a")), r.add(d, on(2, "a")))
	r.add(d, on(0, "b"))
	busy := s.next(t, 0)
	r.reach(jobs.Parked, r.add(other, on(3, "a")))
	release()
	s.pass(t, 3)
	busy.end <- nil
	s.pass(t, 1, 2)
}

func TestJobGoesBackInLineUnderTheRightKeys(t *testing.T) {
	r, s, d, stale := newRig(t), newStage(), locked("d"), locked("d")
	stale.Lock.Key = "old"
	release := r.hold("a")
	home := func() jobs.Option { return jobs.WithID(jobs.NewID("a")) }
	ids := []jobs.ID{r.add(plain("d"), on(1, "a"), home()), r.add(stale, on(2, "a"), home()), r.add(d, on(3, "a"))}
	r.work(slots(8), s.run, d)
	r.inLine("a", 3)
	r.hold("old")
	release()
	s.pass(t, 1, 2, 3)
	r.succeed(ids...)
	r.history(ids[1], "succeeded")
}

func TestJobThatBacksOffLosesItsPlaceUnlessItKeepsIt(t *testing.T) {
	r, s := newRig(t), newStage()
	for keep, want := range map[bool][]int{false: {1, 0}, true: {0, 1}} {
		d := locked(fmt.Sprint(keep))
		d.KeepPlace = keep
		stop := r.work(slots(8), s.run, d)
		ids := r.addMany(d, 2, always("a"))
		s.next(t, 0).end <- jobs.RetryAfter(100*time.Millisecond, errBroken)
		s.pass(t, want...)
		r.succeed(ids...)
		stop()
	}
}

func TestRequeuedJobWaitsInLineOnce(t *testing.T) {
	t.Parallel()
	r, s, d := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Watchdog: time.Second}), newStage(), locked("d")
	release := r.hold("a")
	r.work(slots(8), s.run, d)
	id := r.add(plain("d"), on(1, "a"), jobs.WithID(jobs.NewID("a")))
	r.inLine("a", 1)
	before := r.show(id)
	time.Sleep(2200 * time.Millisecond) // past the lease that was in its way
	if after := r.show(id); !after.Since.Equal(before.Since) || after.State != jobs.Parked {
		t.Errorf("the job was %+v, and is %+v", before.Summary, after.Summary)
	}
	r.inLine("a", 1)
	release()
	s.pass(t, 1)
	r.succeed(id)
	r.wipe()
}

func TestUnknownKindsAreLeftForAnotherNode(t *testing.T) {
	r, s, old, young := newRig(t), newStage(), locked("old"), locked("young")
	r.work(slots(1), echo, old)
	ids := r.addMany(young, 300, always("a"))
	r.succeed(r.add(old, on(1, "b")), r.add(old, on(2, "a")))
	r.peer(nil, locking.Config{}).work(slots(8), s.run, young)
	for n := range ids {
		s.pass(t, n)
	}
	r.succeed(ids...)
	r.history(ids[0], "succeeded")
	r.wipe()
}

func TestBusyJobIsSkippedThoughAnotherNodeParkedIt(t *testing.T) {
	r, hasty := newRig(t), locked("hasty")
	hasty.Lock.Wait = locking.NoWait
	r.work(slots(1), echo, plain("other"))
	r.hold("a")
	id := r.add(hasty, on(1, "a"))
	r.reach(jobs.Parked, id)
	r.work(slots(1), echo, hasty)
	r.ends(id, jobs.ErrSkipped)
}

func TestWaitersOfEveryKeyGoOnHoweverAJobEnds(t *testing.T) {
	r, keys := newRig(t), apart(4)
	for _, how := range []string{"success", "error", "panic", "cancel", "timeout"} {
		d, started, end := locked(how), make(chan bool, 1), make(chan bool)
		if d.Attempts = 1; how == "timeout" {
			d.Timeout = 300 * time.Millisecond
		}
		r.work(slots(1), func(ctx context.Context, _ *job) (int, error) {
			started <- true
			if <-end; how == "cancel" || how == "timeout" {
				<-ctx.Done()
			}
			if how == "panic" {
				panic(how)
			}
			return 0, map[string]error{"error": errBroken, "cancel": ctx.Err(), "timeout": ctx.Err()}[how]
		}, d)
		id, follower := r.add(d, on(0, keys...)), locked("after-"+how)
		testenv.Receive(t, started)
		r.work(slots(1), echo, follower)
		parked, callers := []jobs.ID{r.add(follower, on(1, keys[0])), r.add(follower, on(1, keys[1]))}, []<-chan *locking.Hold{r.ask(keys[2]), r.ask(keys[3])}
		for _, key := range keys {
			r.inLine(key, 1)
		}
		began := time.Now()
		if close(end); how == "cancel" {
			r.check(r.Cancel(t.Context(), id))
		}
		r.succeed(parked...)
		for _, caller := range callers {
			r.check(testenv.Receive(t, caller).Release(t.Context()))
		}
		if time.Since(began) > 15*time.Second {
			t.Errorf("%s: the keys were left to lapse", how)
		}
	}
}

func TestJobEnqueuedAsTheHolderFinishesStartsWithoutASweep(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	const rounds = 10_000
	r.work(slots(64), s.run, d)
	// Several keys go side by side. A missed wake-up costs up to a second, until the next poll.
	began, slow := map[int]time.Time{}, 0
	for n := range 32 {
		began[n] = time.Now()
		r.add(d, on(n, fmt.Sprint(n)))
	}
	for range rounds {
		running := testenv.Receive(t, s)
		if time.Since(began[running.Args.N]) > 700*time.Millisecond {
			slow++
		}
		began[running.Args.N] = time.Now()
		running.end <- nil
		go func() { _, _ = d.Enqueue(t.Context(), r.Client, running.Args) }()
	}
	if slow > 5*32 { // a few stalls of the whole machine
		t.Errorf("%d of %d jobs waited for a poll", slow, rounds)
	}
}

func TestRateLimitHoldsAcrossNodesAndUsesNoSlot(t *testing.T) {
	r, d, free := newRig(t), plain("d"), plain("free")
	const limit, period = 5, 300 * time.Millisecond
	d.Rate = jobs.Rate{Key: "#{SKUs}", Limit: limit, Per: period}
	r.work(slots(1), echo, d, free)
	r.peer(nil, locking.Config{}).work(slots(4), echo, d)
	var starts []time.Time
	for _, id := range r.addMany(d, 4*limit, always("api")) {
		r.succeed(id, r.add(free, on(0)), r.add(d, on(0, string(id))))
		starts = append(starts, r.show(id).Reports[0].Started)
	}
	if !slices.IsSortedFunc(starts, time.Time.Compare) {
		t.Errorf("the jobs started out of order: %v", starts)
	}
	for i := limit; i < len(starts); i++ {
		if gap := starts[i].Sub(starts[i-limit]); gap < period {
			t.Errorf("%d jobs started within %v", limit+1, gap)
		}
	}
}

func TestSharedKeysAndPermitsLetSeveralJobsRun(t *testing.T) {
	r, s, reader, limited := newRig(t), newStage(), locked("reader"), locked("limited")
	reader.Lock.Shared, limited.Lock.Permits = true, 3
	r.work(slots(16), s.run, reader, limited)
	r.addMany(reader, 5, always("r"))
	r.addMany(limited, 5, always("p"))
	for range 5 + 3 {
		testenv.Receive(t, s)
	}
	s.still(t)
}

func TestJobThatSpansPartitionsWaitsParkedAndKeepsItsPlace(t *testing.T) {
	t.Parallel()
	r, s, d, keys := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Partitions: 4}), newStage(), locked("d"), apart(4)
	r.work(slots(1), s.run, d)
	release := r.hold(keys[2])
	wide := r.add(d, on(1, keys[:3]...))
	for _, key := range keys[:3] {
		r.inLine(key, 1)
	}
	r.because(wide, jobs.WhyHeld, keys[2])
	r.add(d, on(2, keys[1]))
	r.add(d, on(3, keys[3]))
	s.pass(t, 3)
	release()
	s.pass(t, 1, 2)
	r.count(jobs.Succeeded, 3)
	r.history(wide, "succeeded")
	r.wipe()
}

func TestOffersOfAnUnknownKindHideNoOthers(t *testing.T) {
	t.Parallel()
	r, s, known := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Partitions: 1}), newStage(), plain("known")
	stop := r.work(slots(1), echo, plain("other"))
	r.reach(jobs.Parked, r.addMany(plain("alien"), 15, nil)...) // all but one of a page of offers
	r.reach(jobs.Parked, r.addMany(known, 5, nil)...)
	stop()
	r.add(known, on(5))
	r.work(slots(4), s.run, known) // which claims two at a time
	for range 4 {
		if n := testenv.Receive(t, s).Args.N; n >= 4 {
			t.Errorf("order %d has passed older ones", n)
		}
	}
}

func TestJobThatGoesBackUnrunSpendsNoneOfItsRate(t *testing.T) {
	keys := apart(4)
	for name, c := range map[string]struct{ home, stored, wanted string }{
		"rate at home":   {keys[0], keys[1], keys[1]},
		"rate elsewhere": {keys[2], keys[1], keys[1]},
		"new keys":       {keys[0], "{" + keys[0] + "}old", keys[0]},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, s, d := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Partitions: 4}), newStage(), locked("d")
			d.Rate = jobs.Rate{Key: "{" + keys[0] + "}", Limit: 2, Per: time.Hour}
			stored, home := d, func() jobs.Option { return jobs.WithID(jobs.NewID(c.home)) }
			stored.Lock.Key = c.stored
			r.work(slots(1), s.run, d)
			r.add(d, on(1, c.wanted), home())
			s.pass(t, 1)
			release := r.hold(c.wanted)
			r.add(stored, on(2, c.wanted), home())
			r.inLine(c.wanted, 1)
			release()
			s.pass(t, 2)
			r.reach(jobs.Parked, r.add(d, on(3, c.wanted), home()))
			s.still(t)
		})
	}
}
