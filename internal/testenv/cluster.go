package testenv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

const (
	clusterPrimaries = 3
	clusterSlots     = 16384

	// A replica is eligible however long its link has been down, and is seen to
	// be in step within a second even when nothing is written.
	clusterConfig = serverConfig + `cluster-enabled yes
cluster-node-timeout 2000
cluster-replica-validity-factor 0
repl-ping-replica-period 1
`
)

// Cluster is a Redis Cluster of three primaries, each with the same number of replicas.
type Cluster struct {
	Servers []*Redis // the first three start as primaries; server i starts as a replica of i%3
}

var sharedCluster = Shared(func() (*Cluster, error) { return StartCluster(0) })

// SharedCluster returns the cluster, without replicas, that all tests of this binary share.
func SharedCluster(t testing.TB) *Cluster {
	t.Helper()
	return sharedCluster(t)
}

// NewCluster starts a [Cluster] for this test, with extra redis-server arguments.
func NewCluster(t testing.TB, replicasEach int, args ...string) *Cluster {
	t.Helper()
	c, err := StartCluster(replicasEach, args...)
	return own(t, c, err)
}

// StartCluster starts a [Cluster] and waits until every server knows every other's role.
func StartCluster(replicasEach int, args ...string) (*Cluster, error) {
	c := &Cluster{}
	if err := c.start(clusterPrimaries*(1+replicasEach), args); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(size int, args []string) error {
	for i := range size {
		r, err := startRedis(clusterConfig, args)
		if err != nil {
			return err
		}
		c.Servers = append(c.Servers, r)
		commands := [][]any{{"CLUSTER", "SET-CONFIG-EPOCH", i + 1}}
		if i < clusterPrimaries {
			add := []any{"CLUSTER", "ADDSLOTS"}
			for slot := i * clusterSlots / clusterPrimaries; slot < (i+1)*clusterSlots/clusterPrimaries; slot++ {
				add = append(add, slot)
			}
			commands = append(commands, add)
		}
		for _, other := range c.Servers[:i] {
			commands = append(commands, []any{"CLUSTER", "MEET", "127.0.0.1", other.port.Number})
		}
		for _, command := range commands {
			if err := r.Do(command...).Err(); err != nil {
				return err
			}
		}
	}
	for i, r := range c.Servers[clusterPrimaries:] {
		primary := c.Servers[i%clusterPrimaries]
		if err := errors.Join(
			Await("a replica to meet its primary", func() bool { return r.Do("CLUSTER", "REPLICATE", primary.id()).Err() == nil }),
			Await("a replica to be in step", func() bool { return r.follows(primary) }),
		); err != nil {
			return err
		}
	}
	return Await("the cluster to form", func() bool {
		return !slices.ContainsFunc(c.Servers, func(r *Redis) bool {
			nodes, _ := r.Do("CLUSTER", "NODES").Text()
			return strings.Count(nodes, "slave") != size-clusterPrimaries || !r.clusterIsUp()
		})
	})
}

// Addrs returns the servers' addresses.
func (c *Cluster) Addrs() []string { return addrs(c.Servers) }

// URL returns a redis+cluster:// URL.
func (c *Cluster) URL() string { return "redis+cluster://" + strings.Join(c.Addrs(), ",") }

// Client returns a new client, which is closed when the test ends.
func (c *Cluster) Client(t testing.TB) *redis.ClusterClient {
	client := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: c.Addrs(), ContextTimeoutEnabled: true, MaintNotificationsConfig: noMaintenance(),
	})
	t.Cleanup(func() { client.Close() })
	return client
}

// PrimaryOf returns the running primary that serves a Redis key, or nil if there is none.
func (c *Cluster) PrimaryOf(key string) *Redis {
	for _, r := range c.Servers {
		if r.Do("EXISTS", key).Err() == nil {
			return r
		}
	}
	return nil
}

// Failover kills the primary of a Redis key and waits until a replica has taken
// its place. It returns the killed server, which rejoins as a replica if restarted.
func (c *Cluster) Failover(key string) (killed *Redis, err error) {
	if killed = c.PrimaryOf(key); killed == nil {
		return nil, fmt.Errorf("no primary serves %q", key)
	}
	killed.Kill()
	return killed, Await("the cluster to promote a replica", func() bool {
		return c.PrimaryOf(key) != nil && !slices.ContainsFunc(c.Servers, func(r *Redis) bool {
			return !r.process.ended() && !r.clusterIsUp()
		})
	})
}

// MoveSlot moves the hash slot of a Redis key to another primary, one key at a
// time. It calls each of halfway once the first key has moved.
func (c *Cluster) MoveSlot(key string, halfway ...func()) error {
	primaries := slices.DeleteFunc(slices.Clone(c.Servers), func(r *Redis) bool { return !r.IsPrimary() })
	at := slices.Index(primaries, c.PrimaryOf(key))
	if at < 0 {
		return fmt.Errorf("no primary serves %q", key)
	}
	from, to := primaries[at], primaries[(at+1)%len(primaries)]
	slot, err := from.Do("CLUSTER", "KEYSLOT", key).Int()
	if err != nil {
		return err
	}
	if err := errors.Join(
		to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", from.id()).Err(),
		from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", to.id()).Err(),
	); err != nil {
		return err
	}
	for {
		keys, err := from.Do("CLUSTER", "GETKEYSINSLOT", slot, 1).StringSlice()
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			break
		}
		if err := from.Do("MIGRATE", "127.0.0.1", to.port.Number, keys[0], 0, Patience.Milliseconds(), "REPLACE").Err(); err != nil {
			return err
		}
		for _, call := range halfway {
			call()
		}
		halfway = nil
	}
	// The new owner hears first, so that nobody is sent back to the old one.
	for _, r := range slices.Concat([]*Redis{to}, primaries) {
		if err := r.Do("CLUSTER", "SETSLOT", slot, "NODE", to.id()).Err(); err != nil {
			return err
		}
	}
	return nil
}

// Stop ends all servers.
func (c *Cluster) Stop() { stopAll(c.Servers) }

func (r *Redis) id() string {
	id, _ := r.Do("CLUSTER", "MYID").Text()
	return id
}

func (r *Redis) clusterIsUp() bool { return r.says("cluster_state:ok", "CLUSTER", "INFO") }
