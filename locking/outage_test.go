package locking_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// A stallingClient keeps the first call with some operation on its way until it is let go.
type stallingClient struct {
	*redis.Client
	op                      string
	taken                   atomic.Bool
	stalled, letGo, arrived chan struct{}
}

func (c *stallingClient) Process(ctx context.Context, cmd redis.Cmder) error {
	has := func(arg any) bool { text, ok := arg.(*string); return ok && *text == c.op }
	if slices.ContainsFunc(cmd.Args(), has) && c.taken.CompareAndSwap(false, true) {
		close(c.stalled)
		<-c.letGo
		defer close(c.arrived)
		ctx = context.Background()
	}
	return c.Client.Process(ctx, cmd)
}

func TestPartThatIsGivenBackLateFreesNoLaterGrant(t *testing.T) {
	t.Parallel()
	server := testenv.SharedRedis(t)
	l := newLocker(t, server.Client(t), locking.Config{Partitions: 16, Watchdog: time.Hour, Wait: testenv.Patience})
	rdb := &stallingClient{Client: server.Client(t), op: "holds.yield", stalled: make(chan struct{}), letGo: make(chan struct{}), arrived: make(chan struct{})}
	other := "0"
	for i := 1; store.Bucket(other)%16 == store.Bucket("k")%16; i++ {
		other = strconv.Itoa(i)
	}
	blocker := take(t.Context(), t, l, locking.Exclusive(other))
	granted := lineUp(t, peerOf(t, l, rdb), locking.Exclusive("k", other))
	testenv.Receive(t, rdb.stalled)
	giveBack(t, blocker)
	hold := granted()
	close(rdb.letGo)
	testenv.Receive(t, rdb.arrived)
	if state, err := l.Inspect(t.Context(), "k"); err != nil || len(state.Holders) != 1 {
		t.Errorf("the held key has the holders %v (%v)", state.Holders, err)
	}
	giveBack(t, hold)
}

func TestReleaseOutlastsAnOutageAndShortWaitsDoNot(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	peer, proxy := peerByProxy(t, l)
	hold := take(t.Context(), t, peer, locking.Exclusive("k").Lease(time.Hour))
	proxy.Refuse()
	proxy.Cut()
	errorIs(t, hold.Release(t.Context()), locking.ErrUnavailable)
	began := time.Now()
	errorIs(t, peer.Do(t.Context(), locking.Exclusive("{k}2").Wait(locking.NoWait), noWork), locking.ErrUnavailable)
	if took := time.Since(began); took > store.Patience*3/4 {
		t.Errorf("a request that does not wait took %v", took)
	}
	proxy.Heal()
	testenv.Check(t, l.Do(t.Context(), locking.Exclusive("k").Wait(3*store.Patience), noWork))
}

func TestHandedOverHoldSoonHasItsFullLease(t *testing.T) {
	t.Parallel()
	l := patientLocker(t, 0)
	first := take(t.Context(), t, l, locking.Exclusive("k"))
	granted := lineUp(t, l, locking.Exclusive("k"))
	channel := l.Config().Namespace + ":" + l.Store().Node
	testenv.Eventually(t, "the node has subscribed", func() bool { return l.Store().Redis.PubSubNumSub(t.Context(), channel).Val()[channel] > 0 })
	time.Sleep(100 * time.Millisecond) // subscribing makes the waiter ask again
	giveBack(t, first)
	hold := granted()
	time.Sleep(time.Second)
	if state, err := l.Inspect(t.Context(), "k"); err != nil || state.Holders[0].LeaseLeft < 15*time.Second {
		t.Errorf("the key has the holders %v (%v)", state.Holders, err)
	}
	giveBack(t, hold)
}

func TestRefusedSubscriptionIsNotTriedAgainAndAgain(t *testing.T) {
	t.Parallel()
	server := testenv.NewSecureRedis(t, "~*", "resetchannels", "+@all")
	l := newLocker(t, server.Client(t), locking.Config{})
	take(t.Context(), t, l, locking.Exclusive("k"))
	errorIs(t, l.Do(t.Context(), locking.Exclusive("k").Wait(2*time.Second), noWork), locking.ErrBusy)
	refusals, err := server.Admin.Client(t).ACLLog(t.Context(), 10).Result()
	testenv.Check(t, err)
	for _, refusal := range refusals {
		if refusal.Count > 2 {
			t.Errorf("%s was refused %d times", refusal.Object, refusal.Count)
		}
	}
}
