package contestant

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// A Node is what one Lockstep process needs to join a cell.
type Node struct {
	RedisAddr string
	// Cluster, in place of RedisAddr, has the addresses of a Redis Cluster.
	Cluster []string
	// Lease is the watchdog's, or 0 for the default.
	Lease time.Duration
}

// Locker connects with default settings, but for the lease.
func (n Node) Locker() (*locking.Locker, error) {
	options, config := harness.RedisOptions(n.RedisAddr), locking.Config{Namespace: "bench", Watchdog: n.Lease}
	if n.Cluster != nil {
		return locking.New(redis.NewClusterClient(&redis.ClusterOptions{Addrs: n.Cluster, MaintNotificationsConfig: options.MaintNotificationsConfig}), config)
	}
	return locking.New(redis.NewClient(options), config)
}

// LockstepLock is fair and fenced, and its watchdog is on.
var LockstepLock = Lock{harness.Contestant{Name: harness.Subject}, func(c *harness.Cell) (Locker, error) {
	locker, err := Node{RedisAddr: c.RedisAddr}.Locker()
	return lockstepOn(locker), err
}}

func lockstepOn(locker *locking.Locker) Locker {
	return func(ctx context.Context, key string) (func() error, error) {
		hold, err := locker.Acquire(ctx, locking.Exclusive(key).Wait(locking.Forever))
		return func() error { return hold.Release(ctx) }, err
	}
}
