package chaos

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func newClient(t *testing.T, rdb redis.UniversalClient) *jobs.Client {
	t.Cleanup(func() { rdb.Close() })
	locker, err := locking.New(rdb, locking.Config{Partitions: partitions})
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	testenv.Check(t, locker.Check(t.Context()))
	return jobs.NewClient(locker)
}

func TestDeposedPrimaryAcceptsNoJobFromANodeThatMissedTheNews(t *testing.T) {
	t.Parallel()
	s := testenv.NewSentinel(t, 1)
	p := plan{Topology: "sentinel", Seeds: s.Addrs(), Routes: map[string]string{}}
	for _, server := range s.Servers {
		p.Routes[server.Addr] = server.Addr
	}
	for _, sentinel := range s.Sentinels {
		proxy := testenv.NewProxy(t, sentinel.Addr)
		proxy.BlackHoleSubscribers()
		p.Routes[sentinel.Addr] = proxy.Addr
	}
	client := newClient(t, p.redis())
	askForFailover(t, s)
	testenv.Eventually(t, "a promotion", s.Servers[1].IsPrimary)
	var id jobs.ID
	testenv.Eventually(t, "a job to be accepted", func() bool {
		var err error
		id, err = plainJob.Enqueue(t.Context(), client, task{})
		return err == nil
	})
	if _, err := newClient(t, s.Servers[1].Client(t)).Job(t.Context(), id); err != nil {
		t.Fatalf("on the new primary: %v", err)
	}
}

func TestPrimaryCarriesOnWhenItsReplicaDies(t *testing.T) {
	t.Parallel()
	primary := testenv.NewRedis(t)
	replica := testenv.NewReplica(t, primary)
	client := newClient(t, primary.Client(t))
	replica.Kill()
	testenv.Eventually(t, "a job to be accepted", func() bool {
		_, err := plainJob.Enqueue(t.Context(), client, task{})
		return err == nil
	})
}

func TestDeposedPrimaryAcceptsNoJobFromANodeThatNeverSawItsReplica(t *testing.T) {
	t.Parallel()
	s := testenv.NewSentinel(t, 1)
	testenv.Check(t, s.Servers[1].Do("REPLICAOF", "NO", "ONE").Err()) // the first step of a failover
	testenv.Eventually(t, "the replica to leave", func() bool { return says(s.Servers[0], "connected_slaves:0", "INFO", "replication") })
	client := newClient(t, s.Client(t))
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if id, err := plainJob.Enqueue(ctx, client, task{}); err == nil {
		t.Fatalf("job %s was accepted", id)
	}
}
