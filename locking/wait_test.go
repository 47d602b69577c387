package locking_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestLiveWaitersKeepTheirOrderForEver(t *testing.T) {
	t.Parallel()
	const waiterLease = 400 * time.Millisecond // a waiter's lease is at most the watchdog's
	l := patientLocker(t, waiterLease)
	request := locking.Exclusive("k").Lease(time.Minute)
	hold := take(t.Context(), t, l, request)
	waiters := []func() *locking.Hold{lineUp(t, l, request), lineUp(t, l, request), lineUp(t, l, request)}
	time.Sleep(10 * waiterLease)
	testenv.Eventually(t, "all three still wait", func() bool { return inLine(t, l) == 3 })
	for _, granted := range waiters {
		token := hold.Token("k")
		giveBack(t, hold)
		if hold = granted(); hold.Token("k") <= token {
			t.Errorf("token %d follows %d", hold.Token("k"), token)
		}
	}
}

// It is not parallel, because it keeps the shared server busy.
func TestWaitersThatTimeOutLeaveNothingInLine(t *testing.T) {
	l := patientLocker(t, 0)
	hold := take(t.Context(), t, l, locking.Exclusive("k"))
	var group sync.WaitGroup
	for range 1000 {
		group.Go(func() {
			err := l.Do(t.Context(), locking.Exclusive("k", "other").Wait(200*time.Millisecond), noWork)
			if !errors.Is(err, locking.ErrBusy) {
				t.Error(err)
			}
		})
	}
	group.Wait()
	if giveBack(t, hold); !nothingStored(t, l) {
		t.Error("something is left in Redis")
	}
	freeNow(t, l, "k", "other")
}

// It is not parallel, because it keeps the shared server busy.
func TestCancelledRequestsLeakNoKey(t *testing.T) {
	l := patientLocker(t, time.Hour) // so that nothing heals by lapsing
	slow, proxy := peerByProxy(t, l)
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 10 {
		proxy.Delay(time.Duration(round%2)*10*time.Millisecond, time.Duration(round%3)*10*time.Millisecond)
		var group sync.WaitGroup
		for range 500 {
			request := locking.Exclusive(strconv.Itoa(random.IntN(200)), strconv.Itoa(random.IntN(2000)))
			patience := time.Duration(random.IntN(100_000)) * time.Microsecond
			group.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if err := slow.Do(ctx, request, noWork); err != nil && !errors.Is(err, context.DeadlineExceeded) {
					t.Error(err)
				}
			})
		}
		group.Wait()
	}
	testenv.Eventually(t, "every key is free", func() bool { return nothingStored(t, l) })
}

func TestWaiterIsGrantedWithoutItsSubscription(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*testenv.Proxy){
		"cut":         func(p *testenv.Proxy) { p.CutSubscribers() },
		"black-holed": (*testenv.Proxy).BlackHoleSubscribers,
	} {
		t.Run(name, func(t *testing.T) {
			l := patientLocker(t, 0)
			peer, proxy := peerByProxy(t, l)
			hold := take(t.Context(), t, l, locking.Exclusive("k"))
			granted := lineUp(t, peer, locking.Exclusive("k"))
			channel := l.Config().Namespace + ":" + peer.Store().Node
			testenv.Eventually(t, "the peer has subscribed", func() bool {
				return l.Store().Redis.PubSubNumSub(t.Context(), channel).Val()[channel] > 0
			})
			fault(proxy)
			began := time.Now()
			giveBack(t, hold)
			if giveBack(t, granted()); time.Since(began) > 3*time.Second {
				t.Errorf("the grant took %v", time.Since(began))
			}
		})
	}
}

// It is not parallel, because it counts goroutines.
func TestThousandsOfWaitersShareAFewConnections(t *testing.T) {
	const keys = 5000
	server := testenv.NewRedis(t)
	rdb := server.Client(t)
	l := newLocker(t, rdb, locking.Config{Wait: testenv.Patience, Watchdog: time.Hour})
	var holds []*locking.Hold
	for from := 0; from < keys; from += 1000 {
		var names []string
		for i := range 1000 {
			names = append(names, strconv.Itoa(from+i))
		}
		holds = append(holds, take(t.Context(), t, l, locking.Exclusive(names...)))
	}
	before := runtime.NumGoroutine()
	doomed, cancel := context.WithCancel(t.Context())
	var cancelled, granted sync.WaitGroup
	for i := range keys {
		ctx, group, want := t.Context(), &granted, error(nil)
		if i%2 == 0 {
			ctx, group, want = doomed, &cancelled, context.Canceled
		}
		group.Go(func() {
			if err := l.Do(ctx, locking.Exclusive(strconv.Itoa(i)), noWork); !errors.Is(err, want) {
				t.Errorf("got %v, want %v", err, want)
			}
		})
	}
	testenv.Eventually(t, "all wait", func() bool { return inLine(t, l) == keys })
	if extra, connections := runtime.NumGoroutine()-before-keys, rdb.PoolStats().TotalConns; extra > 50 || connections > 50 {
		t.Errorf("the waiters cost %d goroutines and %d connections", extra, connections)
	}
	cancel()
	cancelled.Wait()
	giveBack(t, holds...)
	granted.Wait()
	testenv.Eventually(t, "nothing is left", func() bool { return nothingStored(t, l) && runtime.NumGoroutine() < before+50 })
}

func TestWriterGetsInBetweenEndlessReaders(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	reader := take(t.Context(), t, l, locking.Shared("k"))
	writer := lineUp(t, l, locking.Exclusive("k"))
	refusedNow(t.Context(), t, l, locking.Shared("k"))
	first, second := lineUp(t, l, locking.Shared("k")), lineUp(t, l, locking.Shared("k"))
	giveBack(t, reader)
	writing := writer()
	if n := inLine(t, l); n != 2 {
		t.Errorf("%d readers wait for the writer", n)
	}
	giveBack(t, writing)
	giveBack(t, first(), second()) // both are in before either leaves
}

func TestOnlyTheDeadReaderLapses(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, shortLease)
	doomed, _ := peerByProxy(t, l)
	dead, live := take(t.Context(), t, doomed, locking.Shared("k")), take(t.Context(), t, l, locking.Shared("k"))
	doomed.Close()
	lossOf(t, dead)
	errorIs(t, l.Do(t.Context(), locking.Exclusive("k").Wait(shortLease*3/2), noWork), locking.ErrBusy)
	giveBack(t, live)
	freeNow(t, l, "k")
}

func TestPermitsAreCountedByTheLowestLimit(t *testing.T) {
	t.Parallel()
	l, ctx := patientLocker(t, 0), t.Context()
	strict, lenient := take(ctx, t, l, locking.Permits(2, "k")), take(ctx, t, l, locking.Permits(5, "k"))
	for _, request := range []locking.Request{locking.Permits(5, "k"), locking.Shared("k"), locking.Exclusive("k")} {
		refusedNow(ctx, t, l, request)
	}
	third, fourth := lineUp(t, l, locking.Permits(3, "k")), lineUp(t, l, locking.Permits(3, "k"))
	giveBack(t, strict)
	holds := []*locking.Hold{lenient, third(), fourth()}
	refusedNow(ctx, t, l, locking.Permits(5, "k"))
	giveBack(t, holds...)
	freeNow(t, l, "k")
}

func TestMixedRequestsNeverConflict(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	for _, partitions := range []int{1, 16} {
		config := locking.Config{Namespace: testenv.Namespace(t), Partitions: partitions, Wait: testenv.Patience}
		nodes := []*locking.Locker{newLocker(t, server.Client(t), config), newLocker(t, server.Client(t), config)}
		// A key's load is 1 for each reader, 100 for each of two permits and 10,000 for a writer.
		var loads [4]atomic.Int64
		var group sync.WaitGroup
		for seed := range 8 {
			group.Go(func() {
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				for range 30 {
					var request locking.Request
					weights := map[int]int64{}
					for _, k := range random.Perm(len(loads))[:1+random.IntN(3)] {
						key, mode := strconv.Itoa(k), random.IntN(3)
						request = request.And([]locking.Request{locking.Shared(key), locking.Permits(2, key), locking.Exclusive(key)}[mode])
						weights[k] = []int64{1, 100, 10_000}[mode]
					}
					err := nodes[seed%2].Do(t.Context(), request, func(context.Context) error {
						for k, weight := range weights {
							if load := loads[k].Add(weight); load > 100 && load != 200 && load != 10_000 {
								t.Errorf("key %d has the load %d", k, load)
							}
							defer loads[k].Add(-weight)
						}
						time.Sleep(200 * time.Microsecond)
						return nil
					})
					if err != nil {
						t.Error(err)
					}
				}
			})
		}
		if group.Wait(); !nothingStored(t, nodes[0]) {
			t.Error("something is left in Redis")
		}
	}
}

func TestRefusedRequestHoldsNoneOfItsKeys(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	take(t.Context(), t, l, locking.Exclusive("c"))
	err := l.Do(t.Context(), locking.Exclusive("a", "b", "c", "d").Wait(locking.NoWait).Message("try later"), noWork)
	if busy, ok := errors.AsType[*locking.BusyError](err); !ok || busy.Error() != "try later" || len(busy.Keys) != 4 {
		t.Errorf("got %#v", err)
	}
	freeNow(t, l, "a", "b", "d")
}
