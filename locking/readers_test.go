package locking_test

import (
	"errors"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestThousandsOfReadersAreListedRenewedAndRevoked(t *testing.T) {
	locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{})
	readers := make([]*locking.Hold, 3000)
	var group errgroup.Group
	for i := range readers {
		group.Go(func() (err error) {
			readers[i], err = locker.Acquire(t.Context(), locking.Shared("catalog"))
			return err
		})
	}
	testenv.Check(t, group.Wait())
	last, err := locker.Acquire(t.Context(), locking.Shared("catalog"))
	testenv.Check(t, err)
	page, err := locker.ListKeys(t.Context(), locking.KeyQuery{Limit: 1000})
	if testenv.Check(t, err); len(page.Keys) != 1 || page.Keys[0].Holding != len(readers)+1 {
		t.Fatalf("listed %d keys, want one with %d holders", len(page.Keys), len(readers)+1)
	}
	for _, reader := range readers {
		group.Go(func() error { return reader.Release(t.Context()) })
	}
	testenv.Check(t, group.Wait())

	write := locking.Exclusive("catalog").Wait(locking.NoWait)
	if _, err := locker.Acquire(t.Context(), write); !errors.Is(err, locking.ErrBusy) {
		t.Fatalf("a writer beside the last reader got %v", err)
	}
	retainer, err := locking.Retain(last.Context(), nil)
	testenv.Check(t, err)
	testenv.Check(t, retainer.Held()[0].Confirm(t.Context()))
	if n, err := locker.Revoke(t.Context(), "catalog", ""); n != 1 || err != nil {
		t.Fatalf("revoked %d holds: %v", n, err)
	}
	if err := retainer.Held()[0].Confirm(t.Context()); !errors.Is(err, locking.ErrLost) {
		t.Fatalf("renewing a revoked reader gave %v", err)
	}
	_, _ = retainer.Release(t.Context()), last.Release(t.Context()) // both say that it is lost
	_, err = locker.Acquire(t.Context(), locking.Exclusive("catalog"))
	testenv.Check(t, err)
}
