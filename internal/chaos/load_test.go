package chaos

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

const (
	// All processes act on the same beat, so that they contend and their calls share batches.
	beat    = 200 * time.Millisecond
	readers = math.MaxInt32 // the room of a shared key
)

// A task is the argument of a job.
type task struct {
	Keys  []string
	Takes time.Duration
	Fails bool // on its first attempt
}

var (
	plainJob  = jobs.Definition[task, jobs.None]{Name: "plain", Attempts: 1000, Backoff: soon}
	lockedJob = jobs.Definition[task, jobs.None]{
		Name: "locked", Attempts: 1000, Backoff: soon, Lock: locking.Spec[task]{Key: "#{Keys}"},
	}
	tickJob = jobs.Definition[string, jobs.None]{Name: "tick"}
)

func soon(int) time.Duration { return beat }

// schedules have rules under which every tick makes a job.
func schedules() (all []cron.Schedule) {
	for _, name := range []string{"north", "east", "south", "west"} {
		all = append(all, cron.Schedule{
			Name: name, Expr: "* * * * * *", Job: cron.Job(tickJob, name), Overlap: cron.OverlapAllow, Missed: cron.MissedAll,
		})
	}
	return all
}

// makeLoad runs callers, each of which acts once a period unless it is still busy.
func (n *node) makeLoad(ctx context.Context) {
	var callers sync.WaitGroup
	defer callers.Wait()
	var stream uint64
	start := func(count int, period time.Duration, act func(context.Context, *rand.Rand)) {
		for range count {
			stream++
			random := rand.New(rand.NewPCG(n.Seed, stream))
			callers.Go(func() {
				for store.Sleep(ctx, period-now()%period) && !n.hadEnough() {
					act(ctx, random)
				}
			})
		}
	}
	start(4*n.Load, beat, n.lockBriefly)
	start(2, beat, n.lockForLong)
	start(1, beat, n.enqueue)
	start(1, beat, n.order)
	start(1, 3*beat, n.sellDirectly)
	start(1, 3*beat, n.startRun)
}

// someKeys returns one key, or now and then two, which mostly lie in different partitions.
func (n *node) someKeys(random *rand.Rand) []string {
	keys := []string{fmt.Sprint("key:", random.IntN(40*n.Load))}
	if random.IntN(10) == 0 {
		keys = append(keys, fmt.Sprint("key:", random.IntN(40*n.Load)))
	}
	return slices.Compact(keys)
}

func (n *node) lockBriefly(ctx context.Context, random *rand.Rand) {
	keys, takes := n.someKeys(random), time.Duration(random.IntN(2))*5*time.Millisecond
	switch random.IntN(20) {
	case 0:
		n.lock(ctx, locking.Permits(2, "pool").Wait(beat), 2, takes)
	case 1:
		n.lock(ctx, locking.Exclusive(keys...).Wait(locking.NoWait), 1, takes)
	case 2, 3, 4:
		n.lock(ctx, locking.Shared(keys...).Wait(beat), readers, takes)
	default:
		n.lock(ctx, locking.Exclusive(keys...).Wait(2*beat), 1, takes)
	}
}

// lockForLong keeps a few keys always held and waited for, so that every fault meets a lease.
func (n *node) lockForLong(ctx context.Context, random *rand.Rand) {
	request := locking.Exclusive(fmt.Sprint("long:", random.IntN(4)))
	if random.IntN(4) == 0 {
		request = request.And(locking.Exclusive("long:4"))
	}
	if random.IntN(4) == 0 {
		request = request.Lease(lease / 2)
	}
	n.lock(ctx, request, 1, between(random, 0, 2*lease))
}

func (n *node) lock(ctx context.Context, request locking.Request, room int, takes time.Duration) {
	hold, err := n.locker.Acquire(ctx, request)
	if !n.succeeded(ctx, err) {
		n.record(event{Kind: lockRefused})
		return
	}
	n.keep(hold, lockHeld, room, takes)
	n.succeeded(ctx, hold.Release(ctx))
}

// keep uses a hold for some time, and records for how long it surely stood: up to
// the last reading of the clock after which its context and its lease were live.
func (n *node) keep(hold *locking.Hold, as kind, room int, takes time.Duration) {
	e := event{Kind: stillHeld, From: now()}
	for _, key := range hold.Keys() {
		e.Keys = append(e.Keys, heldKey{key, room, hold.Token(key)})
	}
	for at := now(); hold.Context().Err() == nil && hold.Err() == nil; at = now() {
		e.To = at
		left := e.From + takes - at
		if left <= 0 {
			break
		}
		if left > beat {
			n.record(e) // in case the process is killed
		}
		store.Sleep(hold.Context(), min(left, beat))
	}
	e.Kind = as
	n.record(e)
}

func (n *node) enqueue(ctx context.Context, random *rand.Rand) {
	var all []jobs.Submission
	for i := range 14 * n.Load {
		definition, t := plainJob, task{Fails: random.IntN(100) == 0}
		if i%14 == 0 {
			definition, t.Keys = lockedJob, n.someKeys(random)
		}
		if random.IntN(500) == 0 {
			t.Takes = between(random, 0, lease)
		}
		var options []jobs.Option
		if random.IntN(50) == 0 {
			options = append(options, jobs.After(2*beat))
		}
		submission, err := definition.Submission(t, options...)
		if n.succeeded(ctx, err) {
			all = append(all, submission)
		}
	}
	ids, err := n.client.Submit(ctx, all)
	n.succeeded(ctx, err)
	accepted := event{Kind: jobAccepted}
	for _, id := range ids {
		if id != "" {
			accepted.IDs = append(accepted.IDs, string(id))
		}
	}
	if accepted.IDs != nil {
		n.record(accepted)
	}
}

func (n *node) handleJobs(worker *jobs.Worker) error {
	run := func(ctx context.Context, job *jobs.Job[task]) (jobs.None, error) {
		if job.Args.Keys != nil {
			n.keep(locking.FromContext(ctx), jobHeld, 1, job.Args.Takes)
		} else if job.Args.Takes > 0 {
			store.Sleep(ctx, job.Args.Takes)
		}
		if job.Args.Fails && job.Attempt == 1 {
			return nil, errors.New("the first attempt fails")
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		n.record(event{Kind: jobRan, IDs: []string{string(job.ID)}})
		return nil, nil
	}
	return errors.Join(
		jobs.Handle(worker, plainJob, run),
		jobs.Handle(worker, lockedJob, run),
		jobs.Handle(worker, tickJob, func(_ context.Context, job *jobs.Job[string]) (jobs.None, error) {
			n.record(event{Kind: tickRan, IDs: []string{string(job.ID)}, Name: job.Args, Value: job.Tick.Unix()})
			return nil, nil
		}),
	)
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}
