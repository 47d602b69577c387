package locking_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// shortLease is as short as a watchdog lease can be on a loaded machine.
const shortLease = 1500 * time.Millisecond

// patientLocker returns a locker on the shared server whose requests outwait any load.
func patientLocker(t *testing.T, watchdog time.Duration) *locking.Locker {
	t.Helper()
	return newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{Watchdog: watchdog, Wait: testenv.Patience})
}

// peerOf returns another node of a locker's namespace.
func peerOf(t *testing.T, l *locking.Locker, rdb redis.UniversalClient) *locking.Locker {
	t.Helper()
	peer := newLocker(t, rdb, l.Config())
	testenv.Check(t, peer.Check(t.Context()))
	return peer
}

// peerByProxy returns another node whose connections to the shared server can be broken.
func peerByProxy(t *testing.T, l *locking.Locker) (*locking.Locker, *testenv.Proxy) {
	t.Helper()
	proxy := testenv.NewProxy(t, testenv.SharedRedis(t).Addr)
	peer := peerOf(t, l, proxy.Client(t))
	t.Cleanup(proxy.Stop)
	testenv.Check(t, peer.Do(t.Context(), locking.Exclusive("loads the script"), noWork))
	return peer, proxy
}

func noWork(context.Context) error { return nil }

func take(ctx context.Context, t *testing.T, l *locking.Locker, request locking.Request) *locking.Hold {
	t.Helper()
	hold, err := l.Acquire(ctx, request)
	testenv.Check(t, err)
	return hold
}

func giveBack(t *testing.T, holds ...*locking.Hold) {
	t.Helper()
	for _, hold := range holds {
		testenv.Check(t, hold.Release(t.Context()))
	}
}

func errorIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func refusedNow(ctx context.Context, t *testing.T, l *locking.Locker, request locking.Request) {
	t.Helper()
	errorIs(t, l.Do(ctx, request.Wait(locking.NoWait), noWork), locking.ErrBusy)
}

func freeNow(t *testing.T, l *locking.Locker, keys ...string) {
	t.Helper()
	testenv.Check(t, l.Do(t.Context(), locking.Exclusive(keys...).Wait(locking.NoWait), noWork))
}

// lossOf waits for a hold to be lost.
func lossOf(t *testing.T, hold *locking.Hold) {
	t.Helper()
	testenv.Receive(t, hold.Context().Done())
	errorIs(t, context.Cause(hold.Context()), locking.ErrLost)
	errorIs(t, hold.Err(), locking.ErrLost)
}

// inLine returns how many waiters the namespace has in Redis.
func inLine(t *testing.T, l *locking.Locker) (n int) {
	t.Helper()
	partitions, err := l.Store().Open(t.Context())
	testenv.Check(t, err)
	for _, p := range partitions {
		n += int(l.Store().Redis.HLen(t.Context(), p.Key(store.Waiters)).Val())
	}
	return n
}

// lineUp starts a request, and returns once it waits in Redis. The function it returns waits for the grant.
func lineUp(t *testing.T, l *locking.Locker, request locking.Request) func() *locking.Hold {
	t.Helper()
	before := inLine(t, l)
	var hold *locking.Hold
	done := make(chan error, 1)
	go func() {
		var err error
		hold, err = l.Acquire(t.Context(), request)
		done <- err
	}()
	testenv.Eventually(t, "the request waits", func() bool { return inLine(t, l) > before || len(done) > 0 })
	return func() *locking.Hold {
		t.Helper()
		testenv.Check(t, testenv.Receive(t, done))
		return hold
	}
}

// nothingStored reports whether Redis has no holder or waiter of the namespace.
func nothingStored(t *testing.T, l *locking.Locker) bool {
	t.Helper()
	keys, err := l.Store().Redis.Keys(t.Context(), l.Config().Namespace+":*").Result()
	testenv.Check(t, err)
	return !slices.ContainsFunc(keys, func(key string) bool {
		return !strings.HasSuffix(key, ":"+string(store.Meta)) && !strings.HasSuffix(key, ":"+string(store.Alarms))
	})
}
