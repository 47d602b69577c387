package locking_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestKeyIsFreeAtOnceAfterCancellationOrPanic(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	ctx, cancel := context.WithCancel(t.Context())
	errorIs(t, l.Do(ctx, locking.Exclusive("k"), func(ctx context.Context) error {
		cancel()
		refusedNow(t.Context(), t, l, locking.Exclusive("k")) // the work has not stopped yet
		return ctx.Err()
	}), context.Canceled)
	freeNow(t, l, "k")
	defer func() {
		if recover() != "boom" {
			t.Error("the panic did not reach the caller")
		}
		freeNow(t, l, "k")
	}()
	_ = l.Do(t.Context(), locking.Exclusive("k"), func(context.Context) error { panic("boom") })
}

func TestLostReplyChangesNothing(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 2*shortLease)
	peer, proxy := peerByProxy(t, l)
	request := locking.Exclusive("k")
	dropped := proxy.DropReply("holds.acquire")
	hold := take(t.Context(), t, peer, request.Wait(locking.NoWait))
	testenv.Receive(t, dropped)
	testenv.Receive(t, proxy.DropReply("holds.renew"))
	dropped = proxy.DropReply("holds.acquire")
	granted := lineUp(t, peer, request)
	testenv.Receive(t, dropped)
	dropped = proxy.DropReply("holds.release")
	giveBack(t, hold)
	testenv.Receive(t, dropped)
	if giveBack(t, granted()); !nothingStored(t, l) {
		t.Error("something is left in Redis")
	}
}

func TestDroppedReleaseIsNotInherited(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, shortLease)
	retainer, err := locking.Retain(t.Context(), func(context.Context, []locking.Held) error { return nil })
	testenv.Check(t, err)
	testenv.Check(t, l.Do(retainer.Context(), locking.Exclusive("k"), noWork))
	retainer.Abandon()
	refusedNow(context.WithoutCancel(retainer.Context()), t, l, locking.Exclusive("k"))
	giveBack(t, take(t.Context(), t, l, locking.Exclusive("k")))
}

func TestCutOffHolderIsToldBeforeTheNextIsGranted(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 2*shortLease)
	peer, proxy := peerByProxy(t, l)
	hold := take(t.Context(), t, peer, locking.Exclusive("a", "b", "c"))
	granted := lineUp(t, l, locking.Exclusive("b"))
	proxy.BlackHole()
	next := granted()
	errorIs(t, context.Cause(hold.Context()), locking.ErrLost)
	proxy.Heal()
	errorIs(t, hold.Release(t.Context()), locking.ErrLost)
	refusedNow(t.Context(), t, peer, locking.Exclusive("b"))
	giveBack(t, next)
}

func TestHoldSurvivesAnOutageOfAThirdOfItsLease(t *testing.T) {
	t.Parallel()
	const lease = 2 * shortLease
	l := patientLocker(t, lease)
	peer, proxy := peerByProxy(t, l)
	hold := take(t.Context(), t, peer, locking.Exclusive("before"))
	testenv.Receive(t, proxy.DropRequest("holds.renew"))
	proxy.Refuse()
	proxy.Cut()
	time.Sleep(lease / 3)
	proxy.Heal()
	later := take(t.Context(), t, peer, locking.Exclusive("after"))
	time.Sleep(lease * 11 / 10)
	refusedNow(t.Context(), t, l, locking.Exclusive("before"))
	refusedNow(t.Context(), t, l, locking.Exclusive("after"))
	giveBack(t, hold, later)
}

func TestWorkDoesNotStartOnALateGrant(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	peer, proxy := peerByProxy(t, l)
	delayed := proxy.DelayReply("holds.acquire", 2*time.Second)
	done := make(chan error, 1)
	go func() { done <- peer.Do(t.Context(), locking.Exclusive("k").Lease(time.Second), noWork) }()
	testenv.Receive(t, delayed)
	hold := take(t.Context(), t, l, locking.Exclusive("k"))
	testenv.Eventually(t, "the late caller waits again", func() bool { return len(done) > 0 || inLine(t, l) == 1 })
	if len(done) > 0 {
		t.Fatalf("it ended beside another holder, with %v", <-done)
	}
	giveBack(t, hold)
	testenv.Check(t, testenv.Receive(t, done))
}

func TestLeasesHoldWhenRedisAndNodesDisagreeAboutTheTime(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{-5 * time.Minute, 5 * time.Minute} {
		t.Run(skew.String(), func(t *testing.T) {
			t.Parallel()
			clock := testenv.NewClock(t, testenv.SharedRedis(t))
			testenv.Check(t, clock.Advance(skew))
			l := newLocker(t, clock.Client(t), locking.Config{Watchdog: shortLease, Wait: testenv.Patience})
			peer := peerOf(t, l, clock.Client(t))
			hold := take(t.Context(), t, peer, locking.Exclusive("k"))
			if off := time.Until(time.UnixMicro(hold.Token("k"))); (off - skew).Abs() > testenv.Patience {
				t.Fatalf("the clocks are %v apart", off)
			}
			errorIs(t, l.Do(t.Context(), locking.Exclusive("k").Wait(shortLease*11/10), noWork), locking.ErrBusy)
			testenv.Check(t, hold.Err())
			peer.Close()
			giveBack(t, take(t.Context(), t, l, locking.Exclusive("k")))
		})
	}
}

func TestHandedOverHoldIsRenewed(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, shortLease)
	first := take(t.Context(), t, l, locking.Exclusive("k"))
	granted := lineUp(t, l, locking.Exclusive("k"))
	giveBack(t, first)
	hold := granted()
	errorIs(t, l.Do(t.Context(), locking.Exclusive("k").Wait(shortLease*11/10), noWork), locking.ErrBusy)
	giveBack(t, hold)
	errorIs(t, hold.Release(t.Context()), locking.ErrNotHeld)
}

func TestFixedLeaseIsNeverRenewed(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	err := l.Do(t.Context(), locking.Exclusive("k").Lease(time.Second), func(ctx context.Context) error {
		giveBack(t, take(t.Context(), t, l, locking.Exclusive("k")))
		errorIs(t, context.Cause(ctx), locking.ErrLost)
		return nil
	})
	errorIs(t, err, locking.ErrLost)
}

func TestAtLeastKeepsTheKeyAfterRelease(t *testing.T) {
	t.Parallel()
	l, began := patientLocker(t, time.Hour), time.Now()
	testenv.Check(t, l.Do(t.Context(), locking.Exclusive("k").AtLeast(time.Second), noWork))
	if take(t.Context(), t, l, locking.Exclusive("k")); time.Since(began) < time.Second-time.Millisecond {
		t.Errorf("the key was free after %v", time.Since(began))
	}
}

func TestRevokedHoldIsLostButKeepsItsKeyUntilReleased(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 4*shortLease)
	hold := take(t.Context(), t, l, locking.Exclusive("a", "b", "c"))
	_, err := l.Revoke(t.Context(), "b", "")
	testenv.Check(t, err)
	lossOf(t, hold)
	refusedNow(t.Context(), t, l, locking.Exclusive("b"))
	errorIs(t, hold.Release(t.Context()), locking.ErrLost)
	testenv.Check(t, l.Do(t.Context(), locking.Exclusive("a", "b", "c").Wait(shortLease), noWork))
}

func TestClosingEndsHoldsAndWaits(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	hold := take(t.Context(), t, l, locking.Exclusive("k"))
	done := make(chan error, 1)
	go func() { done <- l.Do(t.Context(), locking.Exclusive("k").Wait(locking.Forever), noWork) }()
	testenv.Eventually(t, "the request waits", func() bool { return inLine(t, l) == 1 })
	l.Close()
	lossOf(t, hold)
	errorIs(t, testenv.Receive(t, done), locking.ErrClosed)
	errorIs(t, l.Do(t.Context(), locking.Exclusive("other"), noWork), locking.ErrClosed)
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	var many []string
	for i := range 1001 {
		many = append(many, strconv.Itoa(i))
	}
	for cause, request := range map[string]locking.Request{
		"no keys":         locking.Exclusive(),
		"empty":           locking.Shared("a", ""),
		"1 KiB":           locking.Exclusive(strings.Repeat("k", 1025)),
		"1,000":           locking.Exclusive(many...),
		"permit, not 0":   locking.Permits(0, "k"),
		"permit, not -1":  locking.Permits(-1, "k"),
		"below the least": locking.Exclusive("k").Lease(-time.Second),
		"over the limit":  locking.Exclusive("k").Lease(locking.Forever),
		"AtLeast":         locking.Exclusive("k").AtLeast(-time.Second),
	} {
		if err := l.Do(t.Context(), request, noWork); err == nil || errors.Is(err, locking.ErrBusy) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	freeNow(t, l, append(many[:999], strings.Repeat("\n", 1024))...)

	for cause, config := range map[string]locking.Config{
		"namespace": {Namespace: "{a}"}, "partitions": {Partitions: 257}, "watchdog": {Watchdog: -1}, "replicas": {MinReplicas: -1},
	} {
		if _, err := locking.New(l.Store().Redis, config); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	for _, rdb := range []redis.UniversalClient{nil, (*redis.Client)(nil), &redis.Ring{}} {
		if _, err := locking.New(rdb, locking.Config{}); err == nil {
			t.Errorf("a client of type %T was accepted", rdb)
		}
	}
}
