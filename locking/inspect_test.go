package locking_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// inspectUntil returns the first state of a key that satisfies done.
func inspectUntil(t *testing.T, locker *locking.Locker, key string, done func(locking.KeyState) bool) (state locking.KeyState) {
	t.Helper()
	testenv.Eventually(t, "the state of "+key, func() bool {
		var err error
		state, err = locker.Inspect(t.Context(), key)
		testenv.Check(t, err)
		return done(state)
	})
	return state
}

// standInLine has a request wait until the test ends, and returns once it is in line.
func standInLine(t *testing.T, locker *locking.Locker, key string, request locking.Request) {
	t.Helper()
	before, done := inspectUntil(t, locker, key, func(locking.KeyState) bool { return true }), make(chan struct{})
	go func() {
		defer close(done)
		_, _ = locker.Acquire(t.Context(), request.Wait(locking.Forever))
	}()
	t.Cleanup(func() { <-done })
	inspectUntil(t, locker, key, func(s locking.KeyState) bool { return s.Waiting > before.Waiting })
}

// allPages returns the keys of all pages, sorted, with the size of the largest page.
func allPages(t testing.TB, locker *locking.Locker, query locking.KeyQuery) (keys []string, largest int) {
	t.Helper()
	for {
		page, err := locker.ListKeys(t.Context(), query)
		testenv.Check(t, err)
		for _, state := range page.Keys {
			keys = append(keys, state.Key)
		}
		if largest = max(largest, len(page.Keys)); page.Next == "" {
			slices.Sort(keys)
			return slices.Compact(keys), largest
		}
		query.Cursor = page.Next
	}
}

func numberedKeys(prefix string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprintf("%s%04d", prefix, i))
	}
	return keys
}

func TestPagesListEveryKeyWithThePrefix(t *testing.T) {
	t.Parallel()
	odd := []string{"-", "-x", "a b\x00", "a%20", "a*", "a?[b]\\", "ab", "库存:1"}
	for _, locker := range []*locking.Locker{
		newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{}),
		newLocker(t, testenv.SharedCluster(t).Client(t), locking.Config{Partitions: 16}),
	} {
		skus := numberedKeys("sku:", 1000)
		occupy(t, locker, locking.Exclusive(skus...).Named(strings.Repeat("n", 64))) // long rows, which Redis scans in steps
		occupy(t, locker, locking.Shared(odd...))
		all := slices.Sorted(slices.Values(slices.Concat(skus, odd)))
		for _, prefix := range []string{"", "sku:", "sku:01", "-", "a ", "a%", "a*", "a?[b]\\", "库", "none"} {
			want := slices.DeleteFunc(slices.Clone(all), func(key string) bool { return !strings.HasPrefix(key, prefix) })
			if got, largest := allPages(t, locker, locking.KeyQuery{Prefix: prefix, Limit: 50}); !slices.Equal(got, want) || largest > 150 {
				t.Errorf("prefix %q gave %d keys, up to %d a page, want %d", prefix, len(got), largest, len(want))
			}
		}
		for _, cursor := range []string{"x", "999-0", "-1-0"} {
			if _, err := locker.ListKeys(t.Context(), locking.KeyQuery{Cursor: cursor}); err == nil {
				t.Errorf("cursor %q was accepted", cursor)
			}
		}
	}
}

func TestInspectShowsHoldersAndWaitersInOrder(t *testing.T) {
	t.Parallel()
	const key = "{a} b"
	locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{Node: "web.1"})
	hold := occupy(t, locker, locking.Exclusive(key).Named("POST /pay"))
	_, err := locker.Acquire(hold.Context(), locking.Exclusive(key))
	testenv.Check(t, err)
	standInLine(t, locker, key, locking.Shared(key).Named("first"))
	standInLine(t, locker, key, locking.Exclusive(key, "{a}2").Named("second"))
	standInLine(t, locker, key, locking.Permits(3, key).Named("third/3"))
	standInLine(t, locker, key, locking.Shared(key))
	state := inspectUntil(t, locker, key, func(s locking.KeyState) bool { return s.Holders[0].Depth == 2 })
	if h := state.Holders[0]; state.Holding != 1 || !strings.HasPrefix(h.Node, "web.1~") || h.Label != "POST /pay" || h.JobID != "" ||
		h.Mode != "exclusive" || h.Token != hold.Token(key) || h.LeaseLeft <= 0 || h.LeaseLeft > 30*time.Second {
		t.Errorf("the holder is %+v", h)
	}
	var got []string
	older := time.Hour
	for _, w := range state.Waiters {
		got = append(got, fmt.Sprint(w.Label, " ", w.Mode, " ", w.Permits, " ", len(w.Keys)))
		if w.Age <= 0 || w.Age >= older || w.Node != state.Holders[0].Node {
			t.Errorf("a waiter is %+v", w)
		}
		older = w.Age
	}
	if want := []string{"first shared 0 1", "second exclusive 0 2", "third/3 permit 3 1", " shared 0 1"}; !slices.Equal(got, want) {
		t.Errorf("the waiters are %q, want %q", got, want)
	}
}

func TestLapsedHoldsAreNotShown(t *testing.T) {
	t.Parallel()
	locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{})
	occupy(t, locker, locking.Shared("a"))
	occupy(t, locker, locking.Shared("a", "b").Lease(time.Second))
	inspectUntil(t, locker, "a", func(s locking.KeyState) bool { return s.Holding == 1 })
	inspectUntil(t, locker, "b", func(s locking.KeyState) bool { return s.Holding == 0 })
	if keys, _ := allPages(t, locker, locking.KeyQuery{}); !slices.Equal(keys, []string{"a"}) {
		t.Errorf("listed %q", keys)
	}
}

func TestMostContendedKeysComeFirst(t *testing.T) {
	t.Parallel()
	locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{Partitions: 4})
	for key, waiters := range map[string]int{"a": 1, "b b": 4, "c": 0, "d": 2, "e": 3} {
		occupy(t, locker, locking.Exclusive(key))
		for range waiters {
			standInLine(t, locker, key, locking.Exclusive(key))
		}
	}
	for limit, want := range map[int]string{0: "b b:4 e:3 d:2 a:1 ", 2: "b b:4 e:3 "} {
		states, err := locker.Contended(t.Context(), limit)
		testenv.Check(t, err)
		got := ""
		for _, state := range states {
			got += fmt.Sprintf("%s:%d ", state.Key, state.Waiting)
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRevokeEndsOnlyTheNamedHold(t *testing.T) {
	t.Parallel()
	locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{Watchdog: 3 * time.Second})
	revoked, spared := occupy(t, locker, locking.Shared("a b")), occupy(t, locker, locking.Shared("a b"))
	state := inspectUntil(t, locker, "a b", func(s locking.KeyState) bool { return s.Holding == 2 })
	if n, err := locker.Revoke(t.Context(), "a b", state.Holders[0].ID); n != 1 || err != nil {
		t.Fatalf("revoked %d: %v", n, err)
	}
	inspectUntil(t, locker, "a b", func(s locking.KeyState) bool { return s.Holders[0].Revoked && !s.Holders[1].Revoked })
	testenv.Receive(t, revoked.Context().Done())
	if cause := context.Cause(revoked.Context()); !errors.Is(cause, locking.ErrLost) || spared.Err() != nil {
		t.Errorf("the revoked hold ended with %v, and the other with %v", cause, spared.Err())
	}

	testenv.Check(t, occupy(t, locker, locking.Exclusive("kept").AtLeast(time.Hour)).Release(t.Context()))
	inspectUntil(t, locker, "kept", func(s locking.KeyState) bool { return s.Holders[0].Kept })
	if n, err := locker.Revoke(t.Context(), "kept", ""); n != 1 || err != nil {
		t.Fatalf("revoked %d: %v", n, err)
	}
	occupy(t, locker, locking.Exclusive("kept").Wait(locking.NoWait))
}

func TestInspectNamesTheJobsThatHoldAndWait(t *testing.T) {
	t.Parallel()
	locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{})
	client, deduct := jobs.NewClient(locker), jobs.Definition[int, int]{Name: "stock.deduct", Lock: locking.Spec[int]{Key: "sku"}}
	worker, stopped := jobs.NewWorker(client, jobs.WorkerConfig{}), make(chan error, 1)
	testenv.Check(t, jobs.Handle(worker, deduct, func(context.Context, *jobs.Job[int]) (int, error) {
		<-t.Context().Done()
		return 0, nil
	}))
	var ids [2]jobs.ID
	for i := range ids {
		var err error
		ids[i], err = deduct.Enqueue(t.Context(), client, i)
		testenv.Check(t, err)
	}
	go func() { stopped <- worker.Run(t.Context()) }()
	t.Cleanup(func() { <-stopped })
	state := inspectUntil(t, locker, "sku", func(s locking.KeyState) bool { return s.Holding == 1 && s.Waiting == 1 })
	if h := state.Holders[0]; h.JobID != string(ids[0]) || h.JobKind != deduct.Name || h.Node == "" {
		t.Errorf("the holder is %+v", h)
	}
	if w := state.Waiters[0]; w.JobID != string(ids[1]) || w.JobKind != deduct.Name || w.Queue != jobs.DefaultQueue || w.Age > time.Hour {
		t.Errorf("the waiter is %+v", w)
	}
}
