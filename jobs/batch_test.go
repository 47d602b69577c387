package jobs_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// batches starts a batch handler that gives each job the outcome of each, and returns the orders of its calls.
func (r rig) batches(d definition, size int, each func(context.Context, *job) error) <-chan []int {
	worker, calls := jobs.NewWorker(r.Client, slots(4)), make(chan []int, 100)
	r.check(jobs.HandleBatch(worker, d, size, func(ctx context.Context, batch []*job) (outcomes []jobs.Outcome[int], _ error) {
		var orders []int
		defer func() { calls <- orders }()
		for _, j := range batch {
			orders = append(orders, j.Args.N)
		}
		for _, j := range batch {
			outcomes = append(outcomes, jobs.Outcome[int]{Result: j.Args.N, Err: each(ctx, j)})
		}
		return outcomes, nil
	}))
	start(r.t, worker)
	return calls
}

func wantCalls(t *testing.T, calls <-chan []int, want ...[]int) {
	t.Helper()
	for _, orders := range want {
		if got := testenv.Receive(t, calls); !slices.Equal(got, orders) {
			t.Fatalf("a batch was %v, want %v", got, orders)
		}
	}
}

func TestBatchJoinsJobsThatShareOneKeyUnderAllTheirKeys(t *testing.T) {
	r, d := newRig(t), locked("d")
	release := r.hold("{s}hot")
	calls := r.batches(d, 4, func(ctx context.Context, j *job) error {
		for _, key := range j.Args.SKUs {
			_, err := r.Locker().Acquire(t.Context(), locking.Exclusive(key).Wait(locking.NoWait))
			if wantError(t, err, locking.ErrBusy); locking.FromContext(ctx).Token(key) == 0 {
				t.Errorf("the batch does not hold %s", key)
			}
		}
		return nil
	})
	ids := r.addMany(d, 9, func(n int) []string { return []string{"{s}hot", fmt.Sprint("{s}", n)} })
	r.reach(jobs.Parked, ids...)
	release()
	wantCalls(t, calls, []int{0, 1, 2, 3}, []int{4, 5, 6, 7}, []int{8})
	r.succeed(ids...)
	r.wipe()
}

func TestBatchDoesNotPassAnEarlierCaller(t *testing.T) {
	r, d := newRig(t), locked("d")
	release := r.hold("a")
	calls := r.batches(d, 10, func(context.Context, *job) error { return nil })
	r.reach(jobs.Parked, r.addMany(d, 2, always("a"))...)
	caller := r.ask("a")
	r.inLine("a", 3)
	r.reach(jobs.Parked, r.add(d, on(2, "a")))
	release()
	r.check(testenv.Receive(t, caller).Release(t.Context()))
	wantCalls(t, calls, []int{0, 1}, []int{2})
}

func TestBatchThatFailsAsAWholeCostsTheInnocentNothing(t *testing.T) {
	r, d := newRig(t), locked("d")
	const soldOut = jobs.Rejection("sold out")
	d.Attempts = 1
	ids := r.addMany(d, 4, always("a"))
	calls := r.batches(d, 10, func(_ context.Context, j *job) error {
		if j.Args.N == 1 {
			panic("poison")
		}
		return map[int]error{2: soldOut}[j.Args.N]
	})
	wantCalls(t, calls, []int{0, 1, 2, 3}, []int{0}, []int{1}, []int{2}, []int{3})
	for n, want := range []error{nil, jobs.ErrDead, soldOut, nil} {
		r.ends(ids[n], want)
	}
	r.history(ids[3], "succeeded")
}

func TestBatchThatTimesOutCostsTheInnocentNothing(t *testing.T) {
	r, d := newRig(t), locked("d")
	d.Attempts, d.Timeout = 1, 500*time.Millisecond
	r.hangingBatch(d)
}

// hangingBatch runs three jobs, of which the second hangs every call that it is in.
func (r rig) hangingBatch(d definition) {
	ids := r.addMany(d, 3, always("a"))
	worker := jobs.NewWorker(r.Client, slots(1))
	r.check(jobs.HandleBatch(worker, d, 10, func(ctx context.Context, batch []*job) ([]jobs.Outcome[int], error) {
		if slices.ContainsFunc(batch, func(j *job) bool { return j.Args.N == 1 }) {
			<-ctx.Done()
		}
		return make([]jobs.Outcome[int], len(batch)), ctx.Err()
	}))
	start(r.t, worker)
	r.succeed(ids[0], ids[2])
	r.ends(ids[1], jobs.ErrDead)
}

func TestBatchThatOutlastsAFixedLeaseIsTakenApart(t *testing.T) {
	r, d := newRig(t), locked("d")
	d.Attempts, d.Lock.Lease = 1, 2*time.Second
	r.hangingBatch(d)
}
