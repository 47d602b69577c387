package locking_test

import (
	"context"
	"flag"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestMain(m *testing.M) {
	// Most tests only wait for leases. The command line overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	testenv.Main(m)
}

func newLocker(t testing.TB, rdb redis.UniversalClient, config locking.Config) *locking.Locker {
	t.Helper()
	if config.Namespace == "" {
		config.Namespace = testenv.Namespace(t)
	}
	if config.Partitions == 0 {
		config.Partitions = testenv.Partitions()
	}
	locker, err := locking.New(rdb, config)
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	return locker
}

func TestRequestsInAnyOrderFinishAndNeverOverlap(t *testing.T) {
	t.Parallel()
	for _, partitions := range []int{1, 16} {
		locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{Partitions: partitions, Wait: testenv.Patience})
		inside := map[string]*atomic.Int32{"a": {}, "b": {}}
		work := func(keys ...string) func(context.Context) error {
			return func(context.Context) error {
				for _, key := range keys {
					if inside[key].Add(1) != 1 {
						t.Errorf("two holders of %s", key)
					}
					defer inside[key].Add(-1)
				}
				return nil
			}
		}
		ways := []func() error{
			func() error { return locker.Do(t.Context(), locking.Exclusive("a", "b"), work("a", "b")) },
			func() error { return locker.Do(t.Context(), locking.Exclusive("b", "a"), work("a", "b")) },
			func() error { return locker.Do(t.Context(), locking.Exclusive("a", "a"), work("a")) },
			func() error {
				return locker.Do(t.Context(), locking.Exclusive("a"), func(ctx context.Context) error {
					return locker.Do(ctx, locking.Exclusive("b"), work("a", "b"))
				})
			},
		}
		var group sync.WaitGroup
		for _, way := range ways {
			group.Go(func() {
				for range 500 {
					if err := way(); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		group.Wait()
	}
}
