package locking_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestEveryDeploymentGrantsQueuesAndRenewsAnyKey(t *testing.T) {
	t.Parallel()
	keys := []string{"a", "{a}b", "a{", "{}x", "库存:1", "a b", "a%20b", "a\x00", "-", "^a", "x:a", "\n+xo- 1", "\x1e", "\xff"}
	for name, connect := range map[string]func(*testing.T) redis.UniversalClient{
		"cluster": func(t *testing.T) redis.UniversalClient { return testenv.SharedCluster(t).Client(t) },
		"TLS and ACL": func(t *testing.T) redis.UniversalClient {
			return testenv.NewSecureRedis(t, "~shop:*", "resetchannels", "&shop:*", "+@all", "-@dangerous").Client(t)
		},
		"ACL without channels": func(t *testing.T) redis.UniversalClient {
			return testenv.NewSecureRedis(t, "~shop:*", "resetchannels", "+@all").Client(t)
		},
		"embedded": func(t *testing.T) redis.UniversalClient {
			engine, err := embedded.InMemory()
			testenv.Check(t, err)
			t.Cleanup(func() { engine.Close() })
			return engine.Client()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config := locking.Config{Namespace: "shop", Watchdog: 2 * shortLease, Wait: testenv.Patience}
			if name == "cluster" {
				config.Namespace, config.Partitions = testenv.Namespace(t), 16
			}
			l, ctx := newLocker(t, connect(t), config), t.Context()
			var holds []*locking.Hold
			for _, key := range keys {
				holds = append(holds, take(ctx, t, l, locking.Exclusive(key).Wait(locking.NoWait).Named(key)))
				refusedNow(ctx, t, l, locking.Shared(key))
			}
			errorIs(t, l.Do(ctx, locking.Permits(2, keys...).Wait(config.Watchdog), noWork), locking.ErrBusy)
			granted := lineUp(t, l, locking.Shared(keys...))
			giveBack(t, holds...)
			giveBack(t, granted(), take(ctx, t, l, locking.Shared(keys...)))
			holds = []*locking.Hold{take(ctx, t, l, locking.Permits(2, "a")), take(ctx, t, l, locking.Permits(2, "a"))}
			granted = lineUp(t, l, locking.Permits(2, "a"))
			giveBack(t, holds[0])
			giveBack(t, granted(), holds[1])
			freeNow(t, l, keys...)
			partitions, _ := l.Store().Open(ctx)
			_, err := partitions[0].Do(ctx, "upkeep.sweep")
			testenv.Check(t, err)
		})
	}
}

func TestHoldSurvivesAFailoverOrASlotMove(t *testing.T) {
	t.Parallel()
	survives := func(t *testing.T, rdb redis.UniversalClient, upheaval func(redisKey string) error) {
		l := newLocker(t, rdb, locking.Config{Watchdog: time.Hour, Wait: testenv.Patience})
		hold := take(t.Context(), t, l, locking.Exclusive("k"))
		token := hold.Token("k")
		partitions, _ := l.Store().Open(t.Context())
		testenv.Check(t, upheaval(partitions.Of("k").Key("locks")))
		testenv.Eventually(t, "the new primary is found", func() bool { return l.Do(t.Context(), locking.Exclusive("{k}2"), noWork) == nil })
		granted := lineUp(t, l, locking.Exclusive("k"))
		refusedNow(t.Context(), t, l, locking.Exclusive("k"))
		if giveBack(t, hold); granted().Token("k") <= token {
			t.Error("the token did not rise")
		}
	}
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		sentinel := testenv.NewSentinel(t, 1)
		survives(t, sentinel.Client(t), func(string) error {
			_, err := sentinel.Failover()
			return err
		})
	})
	t.Run("slot move", func(t *testing.T) {
		t.Parallel()
		cluster := testenv.NewCluster(t, 0)
		survives(t, cluster.Client(t), func(key string) error { return cluster.MoveSlot(key) })
	})
}

func TestGrantThatNoReplicaHasDoesNotCount(t *testing.T) {
	t.Parallel()
	primary := testenv.NewRedis(t)
	replica := testenv.NewReplica(t, primary)
	l := newLocker(t, primary.Client(t), locking.Config{Watchdog: time.Hour, Wait: testenv.Patience})
	token := take(t.Context(), t, l, locking.Exclusive("{k}1")).Token("{k}1")
	replica.Pause()
	errorIs(t, l.Do(t.Context(), locking.Exclusive("k"), func(context.Context) error {
		t.Error("the work started")
		return nil
	}), locking.ErrUnavailable)
	testenv.Eventually(t, "the grant is given back", func() bool {
		state, err := l.Inspect(t.Context(), "k")
		return err == nil && len(state.Holders) == 0
	})
	replica.Resume()
	testenv.Check(t, l.Do(t.Context(), locking.Exclusive("{k}2"), noWork)) // the replica has caught up
	primary.Kill()
	testenv.Check(t, replica.Do("replicaof", "no", "one").Err())
	promoted := peerOf(t, l, replica.Client(t))
	refusedNow(t.Context(), t, promoted, locking.Exclusive("{k}1"))
	if next := take(t.Context(), t, promoted, locking.Exclusive("k").Wait(locking.NoWait)).Token("k"); next <= token {
		t.Errorf("token %d follows %d", next, token)
	}
}

func TestEvictingServerIsRefusedAndAFullOneStillServes(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t, "--maxmemory-policy", "allkeys-lru")
	l := newLocker(t, server.Client(t), locking.Config{Watchdog: shortLease})
	for _, err := range []error{l.Check(t.Context()), l.Do(t.Context(), locking.Exclusive("k"), noWork)} {
		if err == nil || !strings.Contains(err.Error(), "allkeys-lru") {
			t.Errorf("got %v", err)
		}
	}
	testenv.Check(t, server.Do("config", "set", "maxmemory-policy", "noeviction").Err())
	hold := take(t.Context(), t, l, locking.Exclusive("k"))
	testenv.Check(t, server.Do("config", "set", "maxmemory", "1").Err())
	errorIs(t, l.Do(t.Context(), locking.Exclusive("k").Wait(shortLease*11/10), noWork), locking.ErrBusy)
	giveBack(t, hold)
	freeNow(t, l, "k")
}

func TestFlushLosesHoldsButNotWaitersOrTokens(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	l := newLocker(t, server.Client(t), locking.Config{Watchdog: shortLease, Wait: testenv.Patience})
	hold := take(t.Context(), t, l, locking.Exclusive("k"))
	granted := lineUp(t, l, locking.Exclusive("k"))
	testenv.Check(t, server.Do("flushall").Err())
	testenv.Check(t, server.Do("script", "flush").Err())
	next := granted()
	if lossOf(t, hold); next.Token("k") <= hold.Token("k") {
		t.Errorf("token %d follows %d", next.Token("k"), hold.Token("k"))
	}
}

func TestCallsFailWhileRedisIsDownAndResumeAfter(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	config := locking.Config{Namespace: "shop", Wait: testenv.Patience}
	l, unused := newLocker(t, server.Client(t), config), newLocker(t, server.Client(t), config)
	take(t.Context(), t, l, locking.Exclusive("k"))
	granted := lineUp(t, l, locking.Exclusive("k"))
	server.Kill()
	for _, node := range []*locking.Locker{l, unused} {
		errorIs(t, node.Do(t.Context(), locking.Exclusive("other"), noWork), locking.ErrUnavailable)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	errorIs(t, l.Do(ctx, locking.Exclusive("other"), noWork), context.DeadlineExceeded)
	testenv.Check(t, server.Restart())
	giveBack(t, granted())
	testenv.Eventually(t, "the other node works", func() bool { return unused.Do(t.Context(), locking.Exclusive("other"), noWork) == nil })
}

// A countingClient counts the commands that are sent through Process.
type countingClient struct {
	*redis.Client
	commands atomic.Int64
}

func (c *countingClient) Process(ctx context.Context, cmd redis.Cmder) error {
	c.commands.Add(1)
	return c.Client.Process(ctx, cmd)
}

func TestWaiterDoesNotSpinOnAClosedClient(t *testing.T) {
	t.Parallel()
	rdb := &countingClient{Client: testenv.SharedRedis(t).Client(t)}
	l := newLocker(t, rdb, locking.Config{})
	take(t.Context(), t, l, locking.Exclusive("k"))
	done := make(chan error, 1)
	go func() { done <- l.Do(t.Context(), locking.Exclusive("k").Wait(2*time.Second), noWork) }()
	testenv.Eventually(t, "the request waits", func() bool { return inLine(t, l) == 1 })
	testenv.Check(t, rdb.Close())
	if err, n := testenv.Receive(t, done), rdb.commands.Load(); err == nil || n > 100 {
		t.Errorf("the waiter tried %d times, and ended with %v", n, err)
	}
}
