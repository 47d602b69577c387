// Package contestant puts Lockstep and its peers behind the same two
// interfaces. Every setting that differs from a library's default is here.
package contestant

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

// A Locker waits for a key until it has it or ctx ends.
type Locker func(ctx context.Context, key string) (release func() error, err error)

// A Lock is a lock library. Each Locker that it opens has connections of its own, as a node would.
type Lock struct {
	harness.Contestant
	Open func(*harness.Cell) (Locker, error)
}

// The lock peers.
var (
	Redsync = Lock{harness.Contestant{Name: "redsync"}, openRedsync}

	Redislock = Lock{harness.Contestant{Name: "redislock"}, func(c *harness.Cell) (Locker, error) {
		return redislockOn(peerClient(c)), nil
	}}

	// RedislockPipelined is aside because go-redis calls its auto-pipelining experimental.
	RedislockPipelined = Lock{harness.Contestant{Name: "redislock, auto-pipelined", Aside: true}, func(c *harness.Cell) (Locker, error) {
		client, err := peerClient(c).AutoPipeline()
		return redislockOn(client), err
	}}

	Rueidislock = Lock{harness.Contestant{Name: "rueidislock"}, openRueidislock(wait)}

	// RueidislockContended is for keys with many waiters.
	RueidislockContended = Lock{Rueidislock.Contestant, openRueidislock(waitAwake)}
)

// peerLease equals Lockstep's default, so that no peer renews more often.
const peerLease = 30 * time.Second

// peerClient has a connection for each goroutine of any workload. The default is ten a core.
func peerClient(c *harness.Cell) *redis.Client { return peerClientOf(c.RedisAddr) }

func peerClientOf(addr string) *redis.Client {
	options := harness.RedisOptions(addr)
	options.PoolSize = 256
	return redis.NewClient(options)
}

// polling is the pause between tries at a busy key. By default redsync pauses 50 to 250 ms, and redislock gives up.
type polling struct{}

func (polling) NextBackoff() time.Duration { return time.Millisecond + rand.N(9*time.Millisecond) }

func openRedsync(c *harness.Cell) (Locker, error) {
	return redsyncOn(redsync.New(goredis.NewPool(peerClient(c)))), nil
}

func redsyncOn(locks *redsync.Redsync) Locker {
	options := []redsync.Option{
		redsync.WithExpiry(peerLease), redsync.WithTries(1 << 30),
		redsync.WithRetryDelayFunc(func(int) time.Duration { return polling{}.NextBackoff() }),
	}
	return func(ctx context.Context, key string) (func() error, error) {
		mutex := locks.NewMutex(key, options...)
		return func() error {
			_, err := mutex.Unlock()
			return err
		}, mutex.LockContext(ctx)
	}
}

func redislockOn(client redis.Scripter) Locker {
	locks, options := redislock.New(client), &redislock.Options{RetryStrategy: polling{}}
	return func(ctx context.Context, key string) (func() error, error) {
		lock, err := locks.Obtain(ctx, key, peerLease, options)
		return func() error { return lock.Release(context.Background()) }, err
	}
}
