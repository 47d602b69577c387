package contestant

import (
	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// A Quorum is a RedLock library, which opens a Locker on some independent servers.
type Quorum struct {
	harness.Contestant
	Open func(addrs []string) (Locker, error)
}

// The RedLock libraries.
var (
	LockstepQuorum = Quorum{LockstepLock.Contestant, func(addrs []string) (Locker, error) {
		var clients []redis.UniversalClient
		for _, addr := range addrs {
			clients = append(clients, redis.NewClient(harness.RedisOptions(addr)))
		}
		locker, err := locking.NewQuorum(clients, locking.Config{Namespace: "bench"})
		return lockstepOn(locker), err
	}}

	RedsyncQuorum = Quorum{Redsync.Contestant, func(addrs []string) (Locker, error) {
		var pools []redsyncredis.Pool
		for _, addr := range addrs {
			pools = append(pools, goredis.NewPool(peerClientOf(addr)))
		}
		return redsyncOn(redsync.New(pools...)), nil
	}}
)
