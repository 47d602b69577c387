package jobs_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the tests mostly wait; the command line still overrides this
	testenv.Main(m)
}

func newClient(t testing.TB, rdb redis.UniversalClient, config locking.Config) *jobs.Client {
	t.Helper()
	config.Namespace = cmp.Or(config.Namespace, testenv.Namespace(t))
	config.Partitions = cmp.Or(config.Partitions, testenv.Partitions())
	core, logged := observer.New(zap.ErrorLevel)
	config.Logger = cmp.Or(config.Logger, zap.New(core))
	t.Cleanup(func() {
		for _, entry := range logged.All() {
			if entry.Message != "job dead" {
				t.Fatalf("logged %s: %v", entry.Message, entry.ContextMap())
			}
		}
	})
	locker, err := locking.New(rdb, config)
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	return jobs.NewClient(locker)
}

// start runs a worker until the test ends, or until the function that it returns is called.
func start(t testing.TB, worker *jobs.Worker) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- worker.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		testenv.Check(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

type order struct {
	N    int
	SKUs []string
}

func TestJobsWithSharedKeysNeverOverlap(t *testing.T) {
	t.Parallel()
	const errOdd = jobs.Rejection("odd")
	for _, c := range []struct{ partitions, batch int }{{1, 1}, {1, 50}, {4, 1}, {4, 50}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			client := newClient(t, testenv.SharedRedis(t).Client(t), locking.Config{Partitions: c.partitions})
			def := jobs.Definition[order, int]{
				Name: "order", Lock: locking.Spec[order]{Key: "sku:#{SKUs}"},
				Backoff: func(int) time.Duration { return time.Millisecond },
			}
			var orders []order
			for n := range 300 {
				orders = append(orders, order{n, []string{fmt.Sprint(n % 3), fmt.Sprint(3 + n%7)}})
			}
			var inside [10]atomic.Int32
			worker := jobs.NewWorker(client, jobs.WorkerConfig{})
			testenv.Check(t, jobs.HandleBatch(worker, def, c.batch, func(_ context.Context, batch []*jobs.Job[order]) (outcomes []jobs.Outcome[int], _ error) {
				skus := map[int]bool{}
				for _, job := range batch {
					outcome := jobs.Outcome[int]{Result: job.Args.N}
					if job.Args.N%10 == 0 && job.Attempt == 1 {
						outcome.Err = errors.New("not yet")
					} else if job.Args.N%2 == 1 {
						outcome.Err = errOdd
					}
					outcomes, skus[job.Args.N%3], skus[3+job.Args.N%7] = append(outcomes, outcome), true, true
				}
				for sku := range skus {
					if inside[sku].Add(1) != 1 {
						t.Errorf("two holders of SKU %d", sku)
					}
					defer inside[sku].Add(-1)
				}
				time.Sleep(100 * time.Microsecond)
				return outcomes, nil
			}))
			ids, err := def.EnqueueAll(t.Context(), client, orders)
			testenv.Check(t, err)
			start(t, worker)
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			for n, id := range ids {
				if result, err := def.Await(ctx, client, id); n%2 == 1 && !errors.Is(err, errOdd) || n%2 == 0 && (err != nil || result != n) {
					t.Fatalf("order %d gave %d, %v", n, result, err)
				}
			}
		})
	}
}
