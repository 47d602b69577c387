package locking_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestReentryNeedsNoRedisAndKeepsTheToken(t *testing.T) {
	t.Parallel()
	l, proxy := peerByProxy(t, patientLocker(t, 0))
	outer := take(t.Context(), t, l, locking.Exclusive("a", "b"))
	proxy.BlackHole()
	inner := take(outer.Context(), t, l, locking.Shared("a"))
	innermost := take(inner.Context(), t, l, locking.Exclusive("a", "b"))
	if token := innermost.Token("b"); token == 0 || token != outer.Token("b") || innermost.Token("c") != 0 {
		t.Errorf("the token is %d inside and %d outside", token, outer.Token("b"))
	}
	giveBack(t, innermost, inner)
	proxy.Heal()
	refusedNow(t.Context(), t, l, locking.Exclusive("a"))
	giveBack(t, outer)
	freeNow(t, l, "a", "b")
}

func TestGoroutinesThatReenterTakeTurns(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	outer, count := take(t.Context(), t, l, locking.Exclusive("a", "b")), 0
	var group sync.WaitGroup
	for i := range 50 {
		group.Go(func() {
			request := []locking.Request{locking.Exclusive("a", "b"), locking.Exclusive("b", "a"), locking.Exclusive("b")}[i%3]
			if err := l.Do(outer.Context(), request, func(context.Context) error {
				read := count
				time.Sleep(100 * time.Microsecond)
				count = read + 1
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
	}
	if group.Wait(); count != 50 {
		t.Errorf("50 increments made %d", count)
	}
}

func TestTurnLastsUntilItsInnerHoldsHaveEnded(t *testing.T) {
	t.Parallel()
	l, request := patientLocker(t, 0), locking.Exclusive("k")
	outer := take(t.Context(), t, l, request)
	middle := take(outer.Context(), t, l, request)
	inner := take(context.WithoutCancel(middle.Context()), t, l, request)
	giveBack(t, middle)
	refusedNow(outer.Context(), t, l, request)
	giveBack(t, inner)
	giveBack(t, take(outer.Context(), t, l, request.Wait(locking.NoWait)), outer)
}

func TestUpgradeFailsAtOnce(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	outer := take(t.Context(), t, l, locking.Shared("read").And(locking.Permits(3, "pool")))
	for _, request := range []locking.Request{
		locking.Exclusive("new", "read"), locking.Exclusive("pool"), locking.Permits(2, "pool"), locking.Shared("pool"),
	} {
		errorIs(t, l.Do(outer.Context(), request, noWork), locking.ErrUpgrade)
	}
	freeNow(t, l, "new")
	again := locking.Shared("read").Wait(locking.NoWait)
	giveBack(t, take(outer.Context(), t, l, again), take(outer.Context(), t, l, again.And(locking.Permits(3, "pool"))))
}

func TestEndedOrLostHoldIsNotReentered(t *testing.T) {
	t.Parallel()
	l, request := patientLocker(t, 0), locking.Exclusive("k")
	ended := take(t.Context(), t, l, request)
	giveBack(t, ended)
	lost := take(t.Context(), t, l, request.Lease(500*time.Millisecond))
	take(t.Context(), t, l, request)
	errorIs(t, l.Do(ended.Context(), request, noWork), context.Canceled)
	errorIs(t, l.Do(lost.Context(), request, noWork), locking.ErrLost)
	refusedNow(context.WithoutCancel(ended.Context()), t, l, request)
	refusedNow(context.WithoutCancel(lost.Context()), t, l, request)
}

func TestHoldOfAnotherNamespaceIsNotReentered(t *testing.T) {
	t.Parallel()
	one, other := patientLocker(t, 0), patientLocker(t, 0)
	take(t.Context(), t, other, locking.Exclusive("k"))
	refusedNow(take(t.Context(), t, one, locking.Exclusive("k")).Context(), t, other, locking.Exclusive("k"))
}

func TestInnerHoldKeepsTheKeyAfterTheOuterEnds(t *testing.T) {
	t.Parallel()
	l, request := patientLocker(t, shortLease), locking.Exclusive("k")
	outer := take(t.Context(), t, l, request)
	inner := take(context.WithoutCancel(outer.Context()), t, l, request)
	giveBack(t, outer)
	errorIs(t, l.Do(t.Context(), request.Wait(shortLease*11/10), noWork), locking.ErrBusy)
	giveBack(t, inner)
	freeNow(t, l, "k")
}

func TestNestedRequestPassesThoseWhoWaitForItsHolder(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	a := take(t.Context(), t, l, locking.Exclusive("a"))
	both := lineUp(t, l, locking.Exclusive("a", "b"))
	giveBack(t, take(a.Context(), t, l, locking.Exclusive("b")), a)
	giveBack(t, both())
}

func TestRetainerKeepsAndFencesEveryKeyUntilItEnds(t *testing.T) {
	t.Parallel()
	l, refusal := patientLocker(t, 0), errors.New("fenced out")
	around := take(t.Context(), t, l, locking.Exclusive("around"))
	var fenced []string
	retainer, err := locking.Retain(context.WithoutCancel(around.Context()), func(_ context.Context, held []locking.Held) error {
		for _, h := range held {
			if fenced = append(fenced, h.Key); h.Key == "refused" {
				return refusal
			}
		}
		return nil
	})
	testenv.Check(t, err)
	giveBack(t, around)
	for _, key := range []string{"inside", "inside", "around"} {
		testenv.Check(t, l.Do(retainer.Context(), locking.Exclusive(key).Wait(locking.NoWait), noWork))
	}
	errorIs(t, l.Do(retainer.Context(), locking.Exclusive("refused"), noWork), refusal)
	if !slices.Equal(fenced, []string{"inside", "refused"}) || len(retainer.Held()) != 3 {
		t.Errorf("fenced %q and retained %v", fenced, retainer.Held())
	}
	for _, held := range retainer.Held() {
		testenv.Check(t, held.Confirm(t.Context()))
		refusedNow(t.Context(), t, l, locking.Exclusive(held.Key))
	}
	testenv.Check(t, retainer.Release(t.Context()))
	freeNow(t, l, "around", "inside", "refused")
}

func TestRetainerLearnsOfALoss(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	hold := take(t.Context(), t, l, locking.Exclusive("k"))
	retainer, err := locking.Retain(context.WithoutCancel(hold.Context()), nil)
	testenv.Check(t, err)
	held := retainer.Held()[0]
	_, err = l.Revoke(t.Context(), "k", held.Hold)
	testenv.Check(t, err)
	errorIs(t, held.Confirm(t.Context()), locking.ErrLost)
	errorIs(t, context.Cause(retainer.Context()), locking.ErrLost)
	_, err = locking.Retain(hold.Context(), nil)
	errorIs(t, err, locking.ErrLost)

	floor := held.Token + time.Hour.Microseconds()
	testenv.Check(t, held.Lift(t.Context(), floor))
	errorIs(t, retainer.Release(t.Context()), locking.ErrLost)
	errorIs(t, hold.Release(t.Context()), locking.ErrLost)
	if token := take(t.Context(), t, l, locking.Exclusive("k")).Token("k"); token <= floor {
		t.Errorf("token %d is not above %d", token, floor)
	}
}
