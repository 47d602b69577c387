package locking_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// timeCallers times one caller, and then 256. Each calls turn with its own number.
func timeCallers(b *testing.B, turn func(ctx context.Context, caller string) error) {
	testenv.Check(b, turn(b.Context(), "first"))
	for _, callers := range []int{1, 256} {
		b.Run(fmt.Sprintf("callers=%d", callers), func(b *testing.B) {
			var turns atomic.Int64
			var group sync.WaitGroup
			for i := range callers {
				group.Go(func() {
					ctx, cancel := context.WithCancel(b.Context()) // one for all would queue them on its mutex
					defer cancel()
					for caller := strconv.Itoa(i); turns.Add(1) <= int64(b.N); {
						if err := turn(ctx, caller); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			group.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "holds/s")
		})
	}
}

func timeRequests(b *testing.B, locker *locking.Locker, request func(caller string) locking.Request) {
	timeCallers(b, func(ctx context.Context, caller string) error {
		return locker.Do(ctx, request(caller), func(context.Context) error { return nil })
	})
}

func BenchmarkLock(b *testing.B) {
	for _, kind := range []struct {
		name    string
		request func(caller string) locking.Request
	}{
		{"exclusive", func(caller string) locking.Request { return locking.Exclusive(caller) }},
		{"shared-one-key", func(string) locking.Request { return locking.Shared("catalog") }},
		{"16-permits-one-key", func(string) locking.Request { return locking.Permits(16, "api") }},
		{"four-keys", func(c string) locking.Request { return locking.Exclusive(c+"a", c+"b", c+"c", c+"d") }},
	} {
		b.Run(kind.name, func(b *testing.B) {
			timeRequests(b, newLocker(b, testenv.SharedRedis(b).Client(b), locking.Config{}), kind.request)
		})
	}
}

func BenchmarkGuard(b *testing.B) {
	locker := newLocker(b, testenv.SharedRedis(b).Client(b), locking.Config{})
	guarded := locking.Guard(locker, locking.Spec[refund]{Key: "order:#{Order}"}, locking.Skip[refund, int])
	timeCallers(b, func(ctx context.Context, caller string) error {
		_, err := guarded(ctx, refund{caller})
		return err
	})
}

func BenchmarkQuorum(b *testing.B) {
	servers := startFive(b)
	locker, request := servers.locker(b, locking.Config{}), func(caller string) locking.Request { return locking.Exclusive(caller) }
	b.Run("five-servers", func(b *testing.B) { timeRequests(b, locker, request) })
	servers[0].Kill()
	servers[1].Kill()
	b.Run("two-killed", func(b *testing.B) { timeRequests(b, locker, request) })
}

// BenchmarkListKeys times a first page among 100,000 held keys.
func BenchmarkListKeys(b *testing.B) {
	locker := newLocker(b, testenv.SharedRedis(b).Client(b), locking.Config{})
	for i := range 100 {
		occupy(b, locker, locking.Exclusive(numberedKeys(fmt.Sprintf("sku:%d:", i), 1000)...).Lease(time.Hour))
	}
	for _, prefix := range []string{"sku:", "sku:42:", "none"} {
		b.Run(prefix, func(b *testing.B) {
			for b.Loop() {
				_, err := locker.ListKeys(b.Context(), locking.KeyQuery{Prefix: prefix})
				testenv.Check(b, err)
			}
		})
	}
}
