package store_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func open(t *testing.T, rdb redis.UniversalClient, config store.Config) (store.Partitions, error) {
	t.Helper()
	s, err := store.New(rdb, config)
	testenv.Check(t, err)
	t.Cleanup(s.Close)
	return s.Open(t.Context())
}

func openPartition(t *testing.T, rdb redis.UniversalClient) *store.Partition {
	t.Helper()
	ps, err := open(t, rdb, store.Config{Namespace: testenv.Namespace(t)})
	testenv.Check(t, err)
	return ps[0]
}

// leftovers returns the partition's Redis keys, but for the one that always stays.
func leftovers(t *testing.T, p *store.Partition) []string {
	t.Helper()
	keys, err := p.Store.Redis.Keys(t.Context(), p.Key("*")).Result()
	testenv.Check(t, err)
	return slices.DeleteFunc(keys, func(key string) bool { return key == p.Key(store.Meta) })
}

func do(t *testing.T, p *store.Partition, op store.Op) string {
	t.Helper()
	reply, err := p.Do(t.Context(), op...)
	testenv.Check(t, err)
	return reply
}

func acquireOp(id, request string) store.Op {
	return store.Op{"holds.acquire", id, request, "", ticks(1) + " direct " + ticks(1) + " -"}
}

func granted(reply string) bool { return reply != "" && !strings.HasPrefix(reply, "wait") }

func TestResentOperationHappensOnce(t *testing.T) {
	t.Parallel()
	proxy := testenv.NewProxy(t, testenv.SharedRedis(t).Addr)
	p := openPartition(t, proxy.Client(t))
	do(t, p, store.Op{"upkeep.sweep"})
	resent := func(op store.Op) string {
		dropped := proxy.DropReply(op[0])
		reply := do(t, p, op)
		testenv.Receive(t, dropped)
		return reply
	}
	token := resent(acquireOp("n.1", "x:k"))
	if row := p.Store.Redis.HGet(t.Context(), p.Key(store.Locks), "k").Val(); !granted(token) || strings.Count(row, "\n") != 1 || !strings.Contains(row, token) {
		t.Fatalf("the reply is %q and the row %q", token, row)
	}
	resent(acquireOp("n.2", "x:k"))
	if n := p.Store.Redis.ZCard(t.Context(), p.Key(store.Lines)).Val(); n != 1 {
		t.Errorf("one waiter has %d places", n)
	}
	for _, op := range []store.Op{
		{"holds.renew", "n.1", "x:k", ticks(1), "1"}, {"holds.release", "n.1", "x:k", "0"}, {"holds.release", "n.2", "x:k", "0"},
	} {
		if reply := resent(op); reply != "ok" {
			t.Errorf("%q gave %q", op, reply)
		}
	}
	if left := leftovers(t, p); len(left) > 0 {
		t.Errorf("left: %q", left)
	}
}

func TestBadOperationFailsAlone(t *testing.T) {
	t.Parallel()
	p := openPartition(t, testenv.SharedRedis(t).Client(t))
	first := p.SendAll(acquireOp("n.1", "x:a"), store.Op{"holds.acquire", "n.2", "x:b", "", "no terms"}, acquireOp("n.3", "x:b"))
	for i := range 3 {
		if reply, err := first.Plus(i).Wait(t.Context()); granted(reply) == (i == 1) || (err != nil) != (i == 1) {
			t.Errorf("operation %d gave %q, %v", i, reply, err)
		}
	}
}

func TestOtherFormatOrNumberOfPartitionsIsRefused(t *testing.T) {
	t.Parallel()
	rdb, namespace := testenv.SharedRedis(t).Client(t), testenv.Namespace(t)
	refused := func(err error, cause string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	_, err := open(t, rdb, store.Config{Namespace: namespace, Partitions: 4})
	testenv.Check(t, err)
	_, err = open(t, rdb, store.Config{Namespace: namespace, Partitions: 2})
	refused(err, "has 4 partitions, not 2")
	ps, err := open(t, rdb, store.Config{Namespace: namespace})
	if len(ps) != 4 {
		t.Fatalf("a node that names no number has %d partitions: %v", len(ps), err)
	}

	testenv.Check(t, rdb.HSet(t.Context(), ps[0].Key(store.Meta), "format", "99/4").Err())
	_, err = open(t, rdb, store.Config{Namespace: namespace})
	refused(err, `format "99"`)
	_, err = ps[0].Do(t.Context(), acquireOp("n.1", "x:a")...)
	refused(err, `format "99"`)
	if left := leftovers(t, ps[0]); len(left) > 0 {
		t.Errorf("a refused batch wrote %q", left)
	}
}

func FuzzAnyTextSurvivesARecord(f *testing.F) {
	for _, text := range []string{"", "-", "%2D", "%", "a b", "a+b", "a\n+xo- 1", "\x00\x15\x1e", "库存:1", "\xff\xa0", "^x:y"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		field := store.Escape(text)
		if field == "" || strings.ContainsFunc(field, func(r rune) bool { return r <= ' ' }) || store.Unescape(field) != text {
			t.Errorf("%q became %q", text, field)
		}
		locks := []store.Lock{{Key: text, Mode: store.Shared}, {Key: "k", Mode: store.Permits(2)}}
		if got := store.Decode(store.Encode(store.Nested, locks)); !slices.Equal(got, locks) {
			t.Errorf("%q became %q", locks, got)
		}
	})
}

func TestPartitionsAndKeysSpreadEvenly(t *testing.T) {
	t.Parallel()
	rdb := testenv.SharedCluster(t).Client(t)
	ps, err := open(t, rdb, store.Config{Namespace: testenv.Namespace(t)})
	testenv.Check(t, err)
	var stretches, keys [16]int
	for _, p := range ps {
		stretches[rdb.ClusterKeySlot(t.Context(), p.Key(store.Locks)).Val()/1024]++
	}
	for i := range 16000 {
		keys[ps.Of("sku:"+strconv.Itoa(i)).Index]++
		if ps.Of(fmt.Sprintf("a{%d}", i)) != ps.Of(fmt.Sprintf("{%d}b", i)) {
			t.Fatalf("the tag {%d} is in two partitions", i)
		}
	}
	if slices.Min(stretches[:]) != 1 || slices.Min(keys[:]) < 850 || slices.Max(keys[:]) > 1150 {
		t.Errorf("partitions by sixteenth of the slots: %v; keys by partition: %v", stretches, keys)
	}
}

func TestBatchesGoStraightToTheirClusterNode(t *testing.T) {
	t.Parallel()
	rdb := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testenv.SharedCluster(t).Addrs()})
	t.Cleanup(func() { rdb.Close() })
	ps, err := open(t, rdb, store.Config{Namespace: testenv.Namespace(t)})
	testenv.Check(t, err)
	for _, p := range ps {
		do(t, p, acquireOp("n.1", "x:a"))
	}
	for _, server := range testenv.SharedCluster(t).Servers {
		if stats := server.Client(t).Info(t.Context(), "errorstats").Val(); strings.Contains(stats, "MOVED") {
			t.Errorf("%s redirected: %s", server.Addr, stats)
		}
	}
}

// crowd makes n requests, and returns how many were granted.
func crowd(t *testing.T, p *store.Partition, n int, op func(id string, i int) store.Op) (grants int) {
	t.Helper()
	for from := 0; from < n; from += 500 {
		var calls []store.Call
		for i := from; i < min(from+500, n); i++ {
			calls = append(calls, p.Send(op("n."+strconv.Itoa(i), i)...))
		}
		for _, call := range calls {
			reply, err := call.Wait(t.Context())
			if testenv.Check(t, err); granted(reply) {
				grants++
			}
		}
	}
	return grants
}

func TestSweepLeavesNothingOfDeadNodes(t *testing.T) {
	t.Parallel()
	clock := testenv.NewClock(t, testenv.SharedRedis(t))
	p := openPartition(t, clock.Client(t))
	crowd(t, p, 2000, func(id string, i int) store.Op { return acquireOp(id, "x:k"+strconv.Itoa(i/2)) })
	crowd(t, p, 2000, func(id string, _ int) store.Op { return acquireOp("m"+id, "x:k0") })
	testenv.Check(t, p.Store.Redis.HSet(t.Context(), p.Key(store.Meta), "sender dead 0", "1 1 ok").Err())
	testenv.Check(t, clock.Advance(tick))
	// Each round is a node's periodic sweep. A scan that begins halfway needs a second.
	for range 3 {
		for reply := "more"; reply == "more"; {
			reply = do(t, p, store.Op{"upkeep.sweep"})
		}
	}
	if left := leftovers(t, p); len(left) > 0 || p.Store.Redis.HExists(t.Context(), p.Key(store.Meta), "sender dead 0").Val() {
		t.Errorf("left: %q, or the dead sender", left)
	}
}

func TestThousandsOfDeadWaitersCostOneLeaseInBoundedSteps(t *testing.T) {
	t.Parallel()
	clock := testenv.NewClock(t, testenv.SharedRedis(t))
	p := openPartition(t, clock.Client(t))
	crowd(t, p, 3000, func(id string, i int) store.Op { return acquireOp(id, []string{"x:k", "s:k", "x:k x:l"}[i%3]) })
	testenv.Check(t, clock.Advance(tick))
	op, polls := acquireOp("m.1", "x:k"), 1
	for reply := do(t, p, op); !granted(reply); reply = do(t, p, op) {
		fields := strings.Fields(reply)
		if polls++; fields[3] != "1" || polls > 30 {
			t.Fatalf("poll %d: %s", polls, reply)
		}
		op[3] = fields[1]
	}
	if polls < 3 {
		t.Errorf("%d scripts removed them all", polls)
	}
}

func TestWriterWaitsForTheLastOfThousandsOfReaders(t *testing.T) {
	t.Parallel()
	const readers = 3000
	server := testenv.NewRedis(t)
	p := openPartition(t, server.Client(t))
	for _, op := range []func(string, int) store.Op{
		func(id string, _ int) store.Op { return acquireOp(id, "s:k") },
		func(id string, _ int) store.Op { return store.Op{"holds.renew", id, "s:k", ticks(2), "1"} },
	} {
		if n := crowd(t, p, readers, op); n != readers {
			t.Fatalf("%d readers got in", n)
		}
	}
	writer := acquireOp("m.1", "x:k")
	writer[3] = strings.Fields(do(t, p, writer))[1]
	crowd(t, p, readers-1, func(id string, _ int) store.Op { return store.Op{"holds.release", id, "s:k", "0"} })
	if granted(do(t, p, writer)) {
		t.Fatal("the writer is in with the last reader")
	}
	do(t, p, store.Op{"holds.release", "n." + strconv.Itoa(readers-1), "s:k", "0"})
	if !granted(do(t, p, writer)) {
		t.Error("the writer still waits")
	}
}
