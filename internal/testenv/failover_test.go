package testenv_test

import (
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func TestSentinelFailoverKeepsReplicatedData(t *testing.T) {
	t.Parallel()
	s := testenv.NewSentinel(t, 1)
	client := s.Client(t)
	testenv.Check(t, client.Set(t.Context(), "k", "v", 0).Err())
	testenv.Eventually(t, "the replica has the key", func() bool { return s.Servers[1].Do("GET", "k").Err() == nil })
	killed, err := s.Failover()
	testenv.Check(t, err)
	if s.Primary() == killed {
		t.Fatal("the killed server is still the primary")
	}
	testenv.Eventually(t, "the client follows", func() bool { return client.Get(t.Context(), "k").Val() == "v" })
}

func TestClusterMovesASlotAndFailsOver(t *testing.T) {
	t.Parallel()
	c := testenv.NewCluster(t, 1)
	client := c.Client(t)
	testenv.Check(t, client.MSet(t.Context(), "{a}1", "x", "{a}2", "y").Err())
	from := c.PrimaryOf("{a}")
	var halfway error
	testenv.Check(t, c.MoveSlot("{a}", func() { halfway = from.Do("MGET", "{a}1", "{a}2").Err() }))
	if halfway == nil || !strings.HasPrefix(halfway.Error(), "TRYAGAIN") && !strings.HasPrefix(halfway.Error(), "ASK") {
		t.Errorf("halfway through the move, got %v", halfway)
	}
	if c.PrimaryOf("{a}") == from || client.Exists(t.Context(), "{a}1", "{a}2").Val() != 2 {
		t.Fatal("the keys did not move")
	}

	killed, err := c.Failover("{a}")
	testenv.Check(t, err)
	if primary := c.PrimaryOf("{a}"); primary == nil || primary == killed {
		t.Fatal("no replica took over")
	}
}

func TestSecureRedisEnforcesItsRules(t *testing.T) {
	t.Parallel()
	client := testenv.NewSecureRedis(t, "~mine:*", "+@all").Client(t)
	testenv.Check(t, client.Set(t.Context(), "mine:k", "v", 0).Err())
	if err := client.Set(t.Context(), "theirs:k", "v", 0).Err(); err == nil || !strings.Contains(err.Error(), "NOPERM") {
		t.Fatalf("got %v, want NOPERM", err)
	}
}
