package jobs_test

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

type (
	definition = jobs.Definition[order, int]
	job        = jobs.Job[order]
	handler    = func(context.Context, *job) (int, error)
)

var errBroken = errors.New("broken")

// plain defines a job with no keys and next to no backoff.
func plain(name string) definition {
	return definition{Name: name, Backoff: func(int) time.Duration { return time.Millisecond }}
}

// locked is [plain] for a job that holds its order's SKUs as keys.
func locked(name string) definition {
	d := plain(name)
	d.Lock.Key = "#{SKUs}"
	return d
}

func on(n int, keys ...string) order { return order{n, keys} }

func echo(_ context.Context, j *job) (int, error) { return j.Args.N, nil }

func fail(context.Context, *job) (int, error) { return 0, jobs.Permanent(errBroken) }

// A rig is one node in a namespace of its own. Its methods end the test on an error.
type rig struct {
	*jobs.Client
	t testing.TB
}

func newRig(t *testing.T) rig {
	t.Parallel()
	return rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{})
}

func rigOn(t testing.TB, rdb redis.UniversalClient, config locking.Config) rig {
	return rig{newClient(t, rdb, config), t}
}

// peer returns another node of the namespace.
func (r rig) peer(rdb redis.UniversalClient, config locking.Config) rig {
	config.Namespace = r.Locker().Store().Namespace
	config.Partitions = r.Locker().Config().Partitions
	return rigOn(r.t, cmp.Or(rdb, r.Locker().Store().Redis), config)
}

func (r rig) check(err error) {
	r.t.Helper()
	testenv.Check(r.t, err)
}

// work starts a worker that runs some definitions with one handler.
func (r rig) work(config jobs.WorkerConfig, fn handler, definitions ...definition) (stop func()) {
	r.t.Helper()
	worker := jobs.NewWorker(r.Client, config)
	for _, d := range definitions {
		r.check(jobs.Handle(worker, d, fn))
	}
	return start(r.t, worker)
}

func slots(n int) jobs.WorkerConfig {
	return jobs.WorkerConfig{Queues: map[string]int{jobs.DefaultQueue: n}, Drain: time.Millisecond}
}

func (r rig) add(d definition, args order, options ...jobs.Option) jobs.ID {
	r.t.Helper()
	id, err := d.Enqueue(r.t.Context(), r.Client, args, options...)
	r.check(err)
	return id
}

// addMany enqueues orders numbered from 0, with the keys that keys gives.
func (r rig) addMany(d definition, count int, keys func(n int) []string, options ...jobs.Option) []jobs.ID {
	r.t.Helper()
	orders := make([]order, count)
	for n := range orders {
		if orders[n].N = n; keys != nil {
			orders[n].SKUs = keys(n)
		}
	}
	ids, err := d.EnqueueAll(r.t.Context(), r.Client, orders, options...)
	r.check(err)
	return ids
}

func always(keys ...string) func(int) []string { return func(int) []string { return keys } }

// ends awaits a job, whose error must match want, and returns its result.
func (r rig) ends(id jobs.ID, want error) int {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), testenv.Patience)
	defer cancel()
	result, err := definition{}.Await(ctx, r.Client, id)
	if !errors.Is(err, want) {
		why, _ := r.Why(r.t.Context(), id)
		r.t.Fatalf("the job ended with %v, want %v\n%+v", err, want, why)
	}
	return result
}

func (r rig) succeed(ids ...jobs.ID) {
	r.t.Helper()
	for _, id := range ids {
		r.ends(id, nil)
	}
}

func (r rig) show(id jobs.ID) jobs.Details {
	r.t.Helper()
	details, err := r.Job(r.t.Context(), id)
	r.check(err)
	return details
}

// reach waits until each job is in a state.
func (r rig) reach(state jobs.State, ids ...jobs.ID) {
	r.t.Helper()
	for _, id := range ids {
		testenv.Eventually(r.t, "the state "+string(state), func() bool { return r.show(id).State == state })
	}
}

// history checks the outcomes of a job's attempts.
func (r rig) history(id jobs.ID, want ...string) {
	r.t.Helper()
	var got []string
	for _, report := range r.show(id).Reports {
		got = append(got, report.Outcome)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("the attempts were %q, want %q", got, want)
	}
}

func (r rig) counts() jobs.Counts {
	r.t.Helper()
	queues, err := r.Queues(r.t.Context())
	r.check(err)
	sum := jobs.Counts{}
	for _, queue := range queues {
		for state, n := range queue.Counts {
			sum[state] += n
		}
	}
	return sum
}

func (r rig) count(state jobs.State, want int) {
	r.t.Helper()
	testenv.Eventually(r.t, "the count of "+string(state), func() bool { return r.counts()[state] == want })
}

// list returns the jobs of all pages.
func (r rig) list(filter jobs.Filter, limit int) (all []jobs.Summary) {
	r.t.Helper()
	for cursor := ""; ; {
		page, err := r.List(r.t.Context(), filter, cursor, limit)
		r.check(err)
		if len(page.Jobs) > limit {
			r.t.Fatalf("a page has %d jobs, over its limit of %d", len(page.Jobs), limit)
		}
		if all, cursor = append(all, page.Jobs...), page.Next; cursor == "" {
			return all
		}
	}
}

func idsOf(list []jobs.Summary) (ids []jobs.ID) {
	for _, summary := range list {
		ids = append(ids, summary.ID)
	}
	return ids
}

// hold takes keys as a direct caller.
func (r rig) hold(keys ...string) (release func()) {
	r.t.Helper()
	hold, err := r.Locker().Acquire(r.t.Context(), locking.Exclusive(keys...).Wait(testenv.Patience).Named("test"))
	r.check(err)
	return func() { r.check(hold.Release(r.t.Context())) }
}

// inLine waits until a key has so many waiters.
func (r rig) inLine(key string, waiters int) {
	r.t.Helper()
	testenv.Eventually(r.t, "waiters for "+key, func() bool {
		state, err := r.Locker().Inspect(r.t.Context(), key)
		return err == nil && state.Waiting == waiters
	})
}

// A turn is an attempt that runs until the test ends it, or its context does.
type turn struct {
	*job
	ctx context.Context
	end chan error
}

// A stage is a handler that hands each attempt to the test.
type stage chan turn

func newStage() stage { return make(stage, 1000) }

func (s stage) run(ctx context.Context, j *job) (int, error) {
	end := make(chan error, 1)
	s <- turn{j, ctx, end}
	select {
	case err := <-end:
		return j.Args.N, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// next returns the next attempt to start, which must be of order n.
func (s stage) next(t testing.TB, n int) turn {
	t.Helper()
	got := testenv.Receive(t, s)
	if got.Args.N != n {
		t.Fatalf("order %d started, want %d", got.Args.N, n)
	}
	return got
}

// pass lets orders succeed, which must start in this order.
func (s stage) pass(t testing.TB, orders ...int) {
	t.Helper()
	for _, n := range orders {
		s.next(t, n).end <- nil
	}
}

// still checks that nothing starts for a while.
func (s stage) still(t testing.TB) {
	t.Helper()
	select {
	case got := <-s:
		t.Fatalf("order %d started", got.Args.N)
	case <-time.After(150 * time.Millisecond):
	}
}

func wantError(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
