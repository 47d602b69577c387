package chaos

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// silence is how long a primary may be silent before it is replaced: enough for a busy machine.
const silence = 3 * time.Second

// A deployment is some Redis servers and the faults that they can suffer without
// losing data: one server syncs every write, and the others have one replica each.
type deployment struct {
	seeds        []string
	servers      []*testenv.Redis
	serverFaults []fault
}

var topologies = map[string]func(*trial) deployment{"single": single, "sentinel": sentinel, "cluster": cluster}

func single(tr *trial) deployment {
	server := testenv.NewRedis(tr, "--appendonly", "yes", "--appendfsync", "always", "--auto-aof-rewrite-min-size", "16mb")
	return deployment{[]string{server.Addr}, []*testenv.Redis{server}, append(tr.flushes(),
		fault{"Redis killed and restarted", func(random *rand.Rand) bool {
			server.Kill()
			time.Sleep(outage(random))
			testenv.Check(tr, server.Restart())
			return true
		}},
		fault{"Redis paused", func(random *rand.Rand) bool {
			server.Pause()
			time.Sleep(outage(random))
			server.Resume()
			return true
		}},
	)}
}

func sentinel(tr *trial) deployment {
	s := testenv.NewSentinel(tr, 1)
	for _, r := range s.Sentinels {
		testenv.Check(tr, r.Do("SENTINEL", "SET", testenv.SentinelName, "down-after-milliseconds", silence.Milliseconds()).Err())
	}
	rejoin := func(old, promoted *testenv.Redis) {
		testenv.Eventually(tr, "all sentinels to name the new primary", func() bool {
			return all(s.Sentinels, func(r *testenv.Redis) bool { return says(r, promoted.Addr, "INFO", "sentinel") })
		})
		tr.revive(old)
		host, port, _ := net.SplitHostPort(promoted.Addr)
		testenv.Check(tr, old.Do("REPLICAOF", host, port).Err()) // the sentinels would take ten seconds
	}
	return deployment{s.Addrs(), s.Servers, append(tr.flushes(),
		fault{"failover, primary killed", func(*rand.Rand) bool { return tr.failOver(s.Primary(), kill, rejoin) }},
		fault{"failover, primary alive", func(*rand.Rand) bool {
			return tr.failOver(s.Primary(), func(_, _ *testenv.Redis) { askForFailover(tr, s) }, rejoin)
		}},
	)}
}

func askForFailover(t testing.TB, s *testenv.Sentinel) {
	testenv.Eventually(t, "a sentinel to fail over", func() bool {
		return s.Sentinels[0].Do("SENTINEL", "FAILOVER", testenv.SentinelName).Err() == nil
	})
}

func cluster(tr *trial) deployment {
	c := testenv.NewCluster(tr, 1, "--cluster-node-timeout", fmt.Sprint(silence.Milliseconds()))
	someKey := func(random *rand.Rand) string {
		ps, err := tr.client.Locker().Store().Open(tr.Context())
		testenv.Check(tr, err)
		return ps[random.IntN(len(ps))].Key(store.Meta)
	}
	rejoin := func(old, _ *testenv.Redis) {
		tr.revive(old)
		testenv.Eventually(tr, "the cluster to be whole", func() bool {
			return all(c.Servers, func(r *testenv.Redis) bool {
				nodes, _ := r.Do("CLUSTER", "NODES").Text()
				return strings.Count(nodes, "slave") == len(c.Servers)/2 && !strings.Contains(nodes, "fail")
			})
		})
	}
	return deployment{c.Addrs(), c.Servers, append(tr.flushes(),
		fault{"failover, primary killed", func(random *rand.Rand) bool { return tr.failOver(c.PrimaryOf(someKey(random)), kill, rejoin) }},
		fault{"failover, primary alive", func(random *rand.Rand) bool {
			return tr.failOver(c.PrimaryOf(someKey(random)), func(_, replica *testenv.Redis) {
				testenv.Check(tr, replica.Do("CLUSTER", "FAILOVER").Err())
			}, rejoin)
		}},
		fault{"slot moved", func(random *rand.Rand) bool {
			testenv.Check(tr, c.MoveSlot(someKey(random), func() { time.Sleep(outage(random) / 2) }))
			time.Sleep(lease) // for the replicas to hear of it
			return true
		}},
	)}
}

func kill(primary, _ *testenv.Redis) { primary.Kill() }

func (tr *trial) revive(server *testenv.Redis) {
	if server.Do("PING").Err() != nil {
		testenv.Check(tr, server.Restart())
	}
}

// failOver deposes a primary, notes when its replica is promoted, and has it rejoin.
func (tr *trial) failOver(primary *testenv.Redis, depose, rejoin func(primary, replica *testenv.Redis)) bool {
	if primary == nil {
		tr.Fatal("there is no primary")
	}
	_, port, _ := net.SplitHostPort(primary.Addr)
	at := slices.IndexFunc(tr.servers, func(r *testenv.Redis) bool { return says(r, "master_port:"+port, "INFO", "replication") })
	if at < 0 {
		tr.Fatal("the primary has no replica")
	}
	replica := tr.servers[at]
	depose(primary, replica)
	testenv.Eventually(tr, "a promotion", replica.IsPrimary)
	tr.history.promotions = append(tr.history.promotions, now())
	time.Sleep(lease) // with no replica
	rejoin(primary, replica)
	testenv.Eventually(tr, "the old primary to be in step", func() bool {
		return says(primary, "master_link_status:up", "INFO", "replication") && says(replica, "state=online", "INFO", "replication")
	})
	time.Sleep(longestOutage + lease) // until even a node that was cut off has counted the replica
	return true
}

func (tr *trial) flushes() []fault {
	flush := func(what string) func(*rand.Rand) bool {
		return func(*rand.Rand) bool {
			for _, primary := range tr.primaries() {
				err := primary.Do(what, "FLUSH").Err()
				if redis.HasErrorPrefix(err, "unknown command") {
					return false // Redis 6.2 has no functions
				}
				testenv.Check(tr, err)
			}
			return true
		}
	}
	return []fault{{"scripts flushed", flush("SCRIPT")}, {"functions flushed", flush("FUNCTION")}}
}

func (d *deployment) primaries() []*testenv.Redis {
	return slices.DeleteFunc(slices.Clone(d.servers), func(r *testenv.Redis) bool { return !r.IsPrimary() })
}

func says(r *testenv.Redis, text string, command ...any) bool {
	reply, _ := r.Do(command...).Text()
	return strings.Contains(reply, text)
}

func all(servers []*testenv.Redis, holds func(*testenv.Redis) bool) bool {
	return !slices.ContainsFunc(servers, func(r *testenv.Redis) bool { return !holds(r) })
}
