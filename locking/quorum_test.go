package locking_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

type fiveServers []*testenv.Redis

func startFive(t testing.TB) (servers fiveServers) {
	for range 5 {
		servers = append(servers, testenv.NewRedis(t))
	}
	return servers
}

func (servers fiveServers) locker(t testing.TB, config locking.Config) *locking.Locker {
	t.Helper()
	var clients []redis.UniversalClient
	for _, server := range servers {
		clients = append(clients, server.Client(t))
	}
	locker, err := locking.NewQuorum(clients, config)
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	return locker
}

// members returns a plain locker on each server, to see and to hold its one vote.
func (servers fiveServers) members(t *testing.T) (members []*locking.Locker) {
	for _, server := range servers {
		members = append(members, newLocker(t, server.Client(t), locking.Config{Namespace: "lockstep", Partitions: 1}))
	}
	return members
}

func awaitVotes(t *testing.T, members []*locking.Locker, key string, holders int) {
	t.Helper()
	for _, member := range members {
		inspectUntil(t, member, key, func(s locking.KeyState) bool { return s.Holding == holders })
	}
}

func wantQuorumError(t *testing.T, locker *locking.Locker, key string, want error) {
	t.Helper()
	if _, err := locker.Acquire(t.Context(), locking.Exclusive(key).Wait(locking.NoWait)); !errors.Is(err, want) {
		t.Fatalf("asking for %s gave %v, want %v", key, err, want)
	}
}

func TestQuorumExcludesWithTwoServersDownAndRefusesWithThree(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*testenv.Redis){"killed": (*testenv.Redis).Kill, "paused": (*testenv.Redis).Pause} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := startFive(t)
			config := locking.Config{Watchdog: 3 * time.Second, Wait: testenv.Patience}
			early, late := servers.locker(t, config), servers.locker(t, config)
			for _, server := range servers {
				t.Cleanup(server.Resume)
			}
			testenv.Check(t, early.Check(t.Context()))
			for _, member := range servers.members(t) {
				testenv.Eventually(t, "a hold on every server", func() bool {
					hold := occupy(t, early, locking.Exclusive("probe"))
					defer func() { _ = hold.Release(t.Context()) }()
					state, _ := member.Inspect(t.Context(), "probe")
					return state.Holding == 1
				})
			}
			long := occupy(t, early, locking.Exclusive("long"))
			awaitVotes(t, servers.members(t), "long", 1)
			stop(servers[0])
			stop(servers[3])
			leaseOver := time.After(config.Watchdog)

			// Were a turn to wait for the stopped servers, these would outlast the context.
			ctx, cancel := context.WithTimeout(t.Context(), 6*store.Patience)
			defer cancel()
			var inside atomic.Int32
			var group sync.WaitGroup
			for _, locker := range []*locking.Locker{early, late, early, late} {
				group.Go(func() {
					for range 25 {
						if err := locker.Do(ctx, locking.Exclusive("a"), func(context.Context) error {
							defer inside.Add(-1)
							if inside.Add(1) != 1 {
								return errors.New("two holders at once")
							}
							time.Sleep(time.Millisecond)
							return nil
						}); err != nil {
							t.Error(err)
							return
						}
					}
				})
			}
			group.Wait()
			<-leaseOver
			testenv.Check(t, long.Err())
			wantQuorumError(t, late, "long", locking.ErrBusy)

			stop(servers[4])
			wantQuorumError(t, late, "b", locking.ErrUnavailable)
			testenv.Receive(t, long.Context().Done())
			if cause := context.Cause(long.Context()); !errors.Is(cause, locking.ErrLost) {
				t.Errorf("without a majority the hold ended with %v", cause)
			}
		})
	}
}

func TestQuorumNeedsAMajorityAndCleansUpAfterAFailedTry(t *testing.T) {
	t.Parallel()
	servers := startFive(t)
	locker, members := servers.locker(t, locking.Config{Watchdog: time.Hour}), servers.members(t)
	var votes []*locking.Hold
	for _, member := range members[:3] {
		votes = append(votes, occupy(t, member, locking.Exclusive("a")))
	}
	wantQuorumError(t, locker, "a", locking.ErrBusy)
	awaitVotes(t, members[3:], "a", 0)
	testenv.Check(t, votes[2].Release(t.Context()))
	hold := occupy(t, locker, locking.Exclusive("a", "b").Wait(testenv.Patience))
	wantQuorumError(t, locker, "b", locking.ErrBusy)
	testenv.Check(t, hold.Release(t.Context()))
	awaitVotes(t, members[2:], "a", 0)
}

func TestQuorumFreesAGrantThatComesAfterTheRelease(t *testing.T) {
	t.Parallel()
	servers := startFive(t)[:3]
	slow := testenv.NewProxy(t, servers[2].Addr)
	locker, err := locking.NewQuorum([]redis.UniversalClient{servers[0].Client(t), servers[1].Client(t), slow.Client(t)}, locking.Config{Watchdog: time.Hour})
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	members := servers.members(t)
	testenv.Eventually(t, "the slow server's vote", func() bool {
		occupy(t, locker, locking.Exclusive("probe"+testenv.Namespace(t)))
		keys, _ := allPages(t, members[2], locking.KeyQuery{Prefix: "probe"})
		return len(keys) > 0
	})
	dropped := slow.DropRequest("x:late") // it is resent after a pause, in which a release could pass it
	hold := occupy(t, locker, locking.Exclusive("late").AtLeast(time.Hour))
	testenv.Receive(t, dropped)
	testenv.Check(t, hold.Release(t.Context()))
	inspectUntil(t, members[2], "late", func(s locking.KeyState) bool { return s.Holding == 1 && s.Holders[0].Kept })
}

func TestQuorumHoldsAreReenteredRetainedAndGuardedLikeAnyOther(t *testing.T) {
	t.Parallel()
	servers := startFive(t)
	servers[1].Kill()
	locker, live := servers.locker(t, locking.Config{}), fiveServers{servers[0], servers[2], servers[3], servers[4]}
	retainer, err := locking.Retain(t.Context(), func(context.Context, []locking.Held) error { return nil })
	testenv.Check(t, err)
	token, err := locking.Guard(locker, locking.Spec[string]{Key: "#{it}"}, func(ctx context.Context, key string) (int64, error) {
		return locking.FromContext(ctx).Token(key), locker.Do(ctx, locking.Exclusive(key).Wait(locking.NoWait), func(context.Context) error { return nil })
	})(retainer.Context(), "a")
	if token != 0 || err != nil {
		t.Fatalf("got token %d and %v", token, err)
	}
	wantQuorumError(t, locker, "a", locking.ErrBusy)
	testenv.Check(t, retainer.Held()[0].Confirm(t.Context()))
	testenv.Check(t, retainer.Release(t.Context()))

	hold := occupy(t, locker, locking.Exclusive("a"))
	retainer, err = locking.Retain(hold.Context(), nil)
	testenv.Check(t, err)
	for _, member := range live.members(t)[:3] {
		_, err := member.Revoke(t.Context(), "a", "")
		testenv.Check(t, err)
	}
	if err := retainer.Held()[0].Confirm(t.Context()); !errors.Is(err, locking.ErrLost) || !errors.Is(hold.Err(), locking.ErrLost) {
		t.Errorf("revoked on a majority, the hold gave %v and %v", err, hold.Err())
	}

	testenv.Check(t, servers[1].Restart())
	servers[0].Kill()
	servers[2].Kill()
	testenv.Eventually(t, "the vote of a server that came up late", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		_, err := locker.Acquire(ctx, locking.Exclusive(testenv.Namespace(t)))
		return err == nil
	})
}

func TestQuorumRefusesWhatItCannotGive(t *testing.T) {
	t.Parallel()
	servers := startFive(t)[:3]
	locker := servers.locker(t, locking.Config{})
	_, shared := locker.Acquire(t.Context(), locking.Shared("a"))
	_, listed := locker.ListKeys(t.Context(), locking.KeyQuery{})
	_, revoked := locker.Revoke(t.Context(), "a", "")
	for _, err := range []error{shared, listed, revoked} {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("got %v", err)
		}
	}
	a, b := servers[0].Client(t), servers[1].Client(t)
	for want, clients := range map[string][]redis.UniversalClient{
		"at least 3": {a, b}, "same server": {a, b, servers[0].Client(t)}, "no Redis client": {a, b, nil},
	} {
		if _, err := locking.NewQuorum(clients, locking.Config{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for _, start := range []func(){
		func() { locking.Guard(locker, locking.Spec[int]{Key: "a", Permits: 2}, locking.Skip[int, int]) },
		func() { jobs.NewClient(locker) },
	} {
		if got := panicOf(start); !strings.Contains(got, "quorum") {
			t.Errorf("got %s", got)
		}
	}
}
