package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// audit checks, while no job moves, that the counts, the lists and the stored jobs agree.
func (r rig) audit() {
	r.t.Helper()
	listed := jobs.Counts{}
	all := r.list(jobs.Filter{}, 1000)
	for _, summary := range all {
		listed[summary.State]++
	}
	if counted := r.counts(); !maps.Equal(listed, counted) {
		r.t.Errorf("listed %v, counted %v", listed, counted)
	}
	partitions, err := r.Locker().Store().Open(r.t.Context())
	r.check(err)
	stored := 0
	for _, p := range partitions {
		stored += int(p.Store.Redis.HLen(r.t.Context(), p.Key(store.Jobs)).Val())
	}
	if stored != len(all) {
		r.t.Errorf("%d jobs are stored, and %d listed", stored, len(all))
	}
}

// leftovers returns what Redis has of the namespace, but for its settings, its totals and its live nodes.
func (r rig) leftovers(spared ...store.Table) (left []string) {
	ctx, s := r.t.Context(), r.Locker().Store()
	keys, err := s.Redis.Keys(ctx, s.Namespace+":*").Result()
	r.check(err)
	for _, key := range keys {
		table := store.Table(key[strings.LastIndexByte(key, ':')+1:])
		var entries []string
		if s.Redis.Type(ctx, key).Val() == "zset" {
			entries = s.Redis.ZRange(ctx, key, 0, -1).Val()
		} else {
			entries = s.Redis.HKeys(ctx, key).Val()
		}
		entries = slices.DeleteFunc(entries, func(entry string) bool {
			word, _, _ := strings.Cut(entry, " ")
			return table == store.Nodes || slices.Contains(spared, table) || table == store.Timers && word == "nodes" ||
				table == store.Counts && strings.Contains(entry, " +") ||
				table == store.Meta && (slices.Contains([]string{"format", "counter", "due", "sender", "idle", "swept"}, word) ||
					entry == "done" && s.Redis.HGet(ctx, key, entry).Val() == "0")
		})
		if len(entries) > 0 {
			left = append(left, fmt.Sprintf("%s has %d: %q", table, len(entries), entries[:min(len(entries), 3)]))
		}
	}
	return left
}

func (r rig) awaitNothingLeft(spared ...store.Table) {
	r.t.Helper()
	if testenv.Await("nothing left", func() bool { return len(r.leftovers(spared...)) == 0 }) != nil {
		r.t.Fatalf("left in Redis: %q", r.leftovers(spared...))
	}
}

// wipe deletes all jobs, and checks that nothing is left of them. A worker must be running.
func (r rig) wipe() {
	r.t.Helper()
	r.audit()
	_, err := r.DeleteAll(r.t.Context(), jobs.Filter{}, jobs.Bulk{})
	r.check(err)
	r.awaitNothingLeft(store.Alarms) // they last as long as a lease
}

func TestJobsThatHaveAgedOutLeaveNothing(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Watchdog: 5 * time.Second})
	d := locked("brief")
	d.Unique, d.StartWithin = jobs.Unique{Key: "#{N}", For: time.Second}, time.Hour
	r.addMany(d, 2000, func(n int) []string {
		keys := []string{fmt.Sprint("own", n), fmt.Sprint("pair", n/2)}
		if n%100 == 0 {
			keys = append(keys, strings.Repeat("a", 1000), strings.Repeat("b", 1000), strings.Repeat("c", 1000)) // long arguments
		}
		return keys
	})
	r.work(jobs.WorkerConfig{KeepFor: 100 * time.Millisecond}, func(_ context.Context, j *job) (int, error) {
		if j.Args.N%10 == 0 && j.Attempt == 1 {
			return 0, errBroken
		}
		return 0, nil
	}, d)
	r.awaitNothingLeft()
	if queues, _ := r.Queues(t.Context()); queues[0].Totals[jobs.Succeeded] != 2000 {
		t.Errorf("the totals are %v", queues[0].Totals)
	}
}

func TestRandomOperationsKeepTheTablesRight(t *testing.T) {
	t.Parallel()
	for seed, partitions := range []int{testenv.Partitions(), 3} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			shuffle(rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{Partitions: partitions}), uint64(seed), 1500)
		})
	}
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		engine, err := embedded.InMemory()
		testenv.Check(t, err)
		t.Cleanup(func() { engine.Close() })
		shuffle(rigOn(t, engine.Client(), locking.Config{}), 2, 200)
	})
}

// shuffle does all that users and operators can do, at random, while workers come and go.
func shuffle(r rig, seed uint64, steps int) {
	t, ctx, random := r.t, r.t.Context(), rand.New(rand.NewPCG(seed, 0))
	kinds := []definition{plain("plain"), locked("locked"), locked("patient"), locked("hasty"), locked("unique"), locked("elsewhere"), locked("shared")}
	kinds[2].KeepPlace, kinds[3].Lock.Wait, kinds[4].Unique.Key, kinds[5].Queue, kinds[6].Lock.Shared = true, 5*time.Millisecond, "#{SKUs}", "other", true
	var mu sync.Mutex
	inside, succeeded := map[string]int{}, map[jobs.ID]bool{} // a writer counts as 1,000 readers
	enter := func(j *job, weight int) {
		mu.Lock()
		defer mu.Unlock()
		for _, key := range j.Args.SKUs {
			if inside[key] += weight; inside[key] > 1000 {
				t.Errorf("job %s shares key %s", j.ID, key)
			}
		}
	}
	run := func(ctx context.Context, j *job) (int, error) {
		if j.Kind != "plain" {
			weight := map[bool]int{true: 1, false: 1000}[j.Kind == "shared"]
			enter(j, weight)
			defer enter(j, -weight)
		}
		if !store.Sleep(ctx, time.Duration(j.Args.N%4)*time.Millisecond) {
			return 0, ctx.Err()
		}
		switch n := j.Args.N % 11; {
		case n == 0:
			return 0, jobs.Permanent(errBroken)
		case n == 1:
			return 0, jobs.Rejection("no")
		case n < 5 && j.Attempt < n:
			return 0, errBroken
		}
		mu.Lock()
		defer mu.Unlock()
		if succeeded[j.ID] {
			t.Errorf("job %s succeeded twice", j.ID)
		}
		succeeded[j.ID] = true
		return 0, nil
	}
	stop := r.work(slots(2), run, kinds...)
	r.peer(nil, locking.Config{}).work(slots(2), run, kinds[:4]...)
	ids := []jobs.ID{"none"}
	for n := range steps {
		recent := ids[len(ids)-1-random.IntN(min(len(ids), 20))]
		var err error
		switch roll := random.IntN(100); {
		case roll < 50:
			keys := slices.Compact([]string{fmt.Sprint("k", random.IntN(5)), fmt.Sprint("k", random.IntN(5))})
			options := []jobs.Option{
				jobs.After(time.Duration(random.IntN(20)) * time.Millisecond), jobs.Priority(random.IntN(3)),
				jobs.StartWithin(10 * time.Millisecond), func(s *jobs.Submission) { s.Locks = nil }, func(*jobs.Submission) {},
			}
			ids = append(ids, r.add(kinds[random.IntN(len(kinds))], on(n, keys...), options[random.IntN(len(options))]))
		case roll < 62:
			err = r.Cancel(ctx, recent)
		case roll < 80:
			err = r.Retry(ctx, recent)
		case roll < 88:
			err = r.Delete(ctx, recent)
		case roll < 90:
			err = r.Pause(ctx, "other")
		case roll < 94:
			err = r.Resume(ctx, "other")
		case roll < 99:
			_, err = r.Why(ctx, recent)
		default:
			stop()
			stop = r.work(slots(2), run, kinds...)
		}
		if !errors.Is(err, jobs.ErrRefused) && !errors.Is(err, jobs.ErrNotFound) {
			r.check(err)
		}
	}
	r.check(r.Resume(ctx, "other"))
	err := testenv.Await("all jobs to end", func() bool {
		counts := r.counts()
		return counts[jobs.Delayed]+counts[jobs.Queued]+counts[jobs.Parked]+counts[jobs.Running] == 0
	})
	if err != nil {
		t.Fatalf("%v: %v\n%q", err, r.counts(), r.leftovers())
	}
	mu.Lock()
	for _, summary := range r.list(jobs.Filter{}, 1000) {
		if succeeded[summary.ID] != (summary.State == jobs.Succeeded) {
			t.Errorf("a job is %+v, and its handler succeeded: %v", summary, succeeded[summary.ID])
		}
	}
	mu.Unlock()
	r.wipe()
}
