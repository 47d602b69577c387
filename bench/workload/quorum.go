package workload

import (
	"context"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

var quorumLocks = harness.Workload{
	ID: "L5", Title: "RedLock on five servers, 256 goroutines, a key each",
	Contestants: []harness.Contestant{onFiveServers(contestant.LockstepQuorum), onFiveServers(contestant.RedsyncQuorum)},
	Metrics:     []harness.Metric{{Name: rate, Unit: "/s", Target: 1.5}},
}

func onFiveServers(quorum contestant.Quorum) harness.Contestant {
	quorum.Run = func(ctx context.Context, c *harness.Cell) (harness.Sample, error) {
		addrs := []string{c.RedisAddr}
		for len(addrs) < 5 {
			server, err := testenv.StartRedis()
			if err != nil {
				return nil, err
			}
			c.Defer(server.Stop)
			addrs = append(addrs, server.Addr)
		}
		return ownKeys(256)(ctx, c, contestant.Lock{Open: func(*harness.Cell) (contestant.Locker, error) { return quorum.Open(addrs) }})
	}
	return quorum.Contestant
}
