package store_test

import (
	"cmp"
	"flag"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// The clock moves in ticks so long that real time does not matter.
const tick = time.Hour

func ticks(n int) string { return store.Millis(time.Duration(n)*tick - tick/2) }

type standing int

const (
	gone standing = iota
	waiting
	holding
)

// A caller is one request, as the model expects it to stand.
type caller struct {
	claim
	id, request     string
	lease, patience int
	standing        standing
	deadline        int
	token           int64
	known           bool // whether the caller has been told that it holds
	barred          bool // revoked, or released with time to go
}

// A trial sends operations to the Lua lock table, and follows them in the model.
// Where the rule admits several waiters, Lua chooses and the model checks the choice.
type trial struct {
	*rapid.T
	p       *store.Partition
	callers []*caller
	now     int
	token   int64
	lapsed  bool // waiters may have to poll for their turn
}

func (r *trial) live(c *caller, s standing) bool { return c.standing == s && c.deadline > r.now }

func (r *trial) model() (m model) {
	for _, c := range r.callers {
		if r.live(c, holding) {
			m.holders = append(m.holders, &c.claim)
		} else if r.live(c, waiting) {
			m.waiters = append(m.waiters, &c.claim)
		}
	}
	return m
}

func (r *trial) do(op ...string) string {
	reply, err := r.p.Do(r.Context(), op...)
	r.Logf("%q: %q", op, reply)
	if err != nil {
		r.Fatal(err)
	}
	return reply
}

func (r *trial) pick(fits func(*caller) bool) *caller {
	fitting := slices.DeleteFunc(slices.Clone(r.callers), func(c *caller) bool { return c.standing == gone || !fits(c) })
	if len(fitting) == 0 {
		r.Skip("no such caller")
	}
	return fitting[rapid.IntRange(0, len(fitting)-1).Draw(r.T, "caller")]
}

func (r *trial) grant(c *caller, token int64) {
	if !r.model().admits(&c.claim) {
		r.Fatalf("%s (%s) was granted out of turn", c.id, c.request)
	}
	if token <= r.token {
		r.Fatalf("token %d follows %d", token, r.token)
	}
	c.standing, c.token, r.token = holding, token, token
}

func (r *trial) ask(c *caller, ticket, role string) {
	reply := store.Fields{Rest: r.do("holds.acquire", c.id, c.request, ticket, ticks(c.lease)+" "+role+" "+ticks(c.patience)+" -")}
	switch first := reply.Next(); {
	case r.live(c, holding) && !c.barred:
		if first != strconv.FormatInt(c.token, 10) {
			r.Fatalf("%s was handed token %d", c.id, c.token)
		}
		c.deadline, c.known = r.now+c.lease, true
	case first != "wait":
		c.standing, c.barred = gone, false
		token, _ := strconv.ParseInt(first, 10, 64)
		r.grant(c, token)
		c.deadline, c.known = r.now+c.lease, true
	default:
		c.standing, c.barred = gone, false
		if r.model().admits(&c.claim) {
			r.Fatalf("%s (%s) waits for nothing", c.id, c.request)
		}
		if role != "none" {
			c.standing, c.ticket, c.deadline = waiting, reply.Int(), r.now+c.patience
		}
	}
}

func (r *trial) acquire() {
	modes := []store.Mode{store.Exclusive, store.Shared, store.Shared, store.Permits(2), store.Permits(3), store.Permits(1)}
	c := &caller{id: r.p.Store.NewID(), lease: rapid.IntRange(1, 4).Draw(r.T, "lease"), patience: rapid.IntRange(1, 4).Draw(r.T, "patience")}
	c.ticket = math.MaxInt64
	for _, key := range rapid.SampledFrom([]string{"a", "b", "ab", "c", "bc", "ac", "abc"}).Draw(r.T, "keys") {
		c.locks = append(c.locks, store.Lock{Key: string(key), Mode: rapid.SampledFrom(modes).Draw(r.T, "mode")})
	}
	nesting := rapid.SampledFrom([]string{"", "", "", store.Nested}).Draw(r.T, "nesting")
	c.nested, c.request = nesting != "", store.Encode(nesting, c.locks)
	r.callers = append(r.callers, c)
	r.ask(c, "", rapid.SampledFrom([]string{"direct", "direct", "direct", "direct", "none"}).Draw(r.T, "role"))
}

func (r *trial) poll() {
	c := r.pick(func(c *caller) bool { return !c.known })
	r.ask(c, strconv.FormatInt(c.ticket, 10), "direct")
}

func (r *trial) renew() {
	c := r.pick(func(c *caller) bool { return c.standing == holding })
	stands := r.live(c, holding) && !c.barred
	if (r.do("holds.renew", c.id, c.request, ticks(c.lease), "1") == "ok") != stands {
		r.Fatalf("%s stands: %v", c.id, stands)
	}
	if stands {
		c.deadline, c.known = max(c.deadline, r.now+c.lease), true
	}
}

func (r *trial) release(fits func(*caller) bool, keep int) {
	c := r.pick(fits)
	held := r.live(c, holding)
	if (r.do("holds.release", c.id, c.request, ticks(keep)) == "ok") != held {
		r.Fatalf("%s was held: %v", c.id, held)
	}
	if c.known = true; held && keep > 0 {
		c.deadline, c.barred = r.now+keep, true
	} else {
		c.standing = gone
	}
}

func (r *trial) revoke() {
	c := r.pick(func(c *caller) bool { return r.live(c, holding) && !c.barred })
	if reply := r.do("upkeep.revoke", c.locks[0].Key, c.id); reply != "1" {
		r.Fatalf("%s holds were revoked", reply)
	}
	c.barred = true
}

// compare follows the hand-overs that Lua has made, and checks that both have the same holders.
func (r *trial) compare() {
	rows, err := r.p.Store.Redis.HGetAll(r.Context(), r.p.Key(store.Locks)).Result()
	if err != nil {
		r.Fatal(err)
	}
	tokens := map[*caller]int64{}
	for _, c := range r.callers {
		for _, lock := range c.locks {
			if _, entry, ok := strings.Cut(rows[lock.Key], "\n"+c.id+" "+string(lock.Mode)+" "); ok {
				tokens[c] = (&store.Fields{Rest: entry}).Int()
			}
		}
	}
	for _, c := range slices.SortedFunc(maps.Keys(tokens), func(a, b *caller) int { return cmp.Compare(tokens[a], tokens[b]) }) {
		if r.live(c, waiting) {
			for _, w := range r.model().waiters {
				if w.ticket < c.ticket && slices.Equal(w.locks, c.locks) && r.model().admits(w) {
					r.Fatalf("%s was handed its keys before an older waiter", c.id)
				}
			}
			r.grant(c, tokens[c])
		} else if c.standing != holding {
			r.Fatalf("%s holds, but has left or lapsed", c.id)
		}
	}
	for _, c := range r.callers {
		for _, lock := range c.locks {
			if r.live(c, holding) && !strings.Contains(rows[lock.Key], "\n"+c.id+" ") {
				r.Fatalf("%s has lost %s", c.id, lock.Key)
			}
		}
		if !r.lapsed && r.live(c, waiting) && r.model().admits(&c.claim) {
			r.Fatalf("%s (%s) was not handed its keys", c.id, c.request)
		}
	}
}

func TestLockTableFollowsTheModel(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.steps": "50", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			testenv.Check(t, f.Value.Set(value))
		}
	}
	t.Parallel()
	clock := testenv.NewClock(t, testenv.SharedRedis(t))
	rdb := clock.Client(t)
	rapid.Check(t, func(rt *rapid.T) {
		r := &trial{T: rt, p: openPartition(t, rdb)}
		defer r.p.Store.Close()
		advance := func(n int) {
			testenv.Check(t, clock.Advance(time.Duration(n)*tick))
			r.now, r.lapsed = r.now+n, true
		}
		holds := func(c *caller) bool { return c.standing == holding }
		actions := map[string]func(*rapid.T){
			"":         func(*rapid.T) { r.compare() },
			"acquire":  func(*rapid.T) { r.acquire() },
			"acquire2": func(*rapid.T) { r.acquire(); r.compare(); r.acquire() },
			"poll":     func(*rapid.T) { r.poll() },
			"renew":    func(*rapid.T) { r.renew() },
			"release":  func(*rapid.T) { r.release(holds, 0) },
			"leave":    func(*rapid.T) { r.release(func(*caller) bool { return true }, 0) },
		}
		if rapid.Bool().Draw(rt, "time passes") {
			actions["keep"] = func(*rapid.T) { r.release(holds, 2) }
			actions["revoke"] = func(*rapid.T) { r.revoke() }
			actions["lapse"] = func(*rapid.T) { advance(1) }
			actions["sweep"] = func(*rapid.T) { r.do("upkeep.sweep"); r.lapsed = false }
		}
		rt.Repeat(actions)
		advance(5)
		r.do("upkeep.sweep")
		if left := leftovers(t, r.p); len(left) > 0 {
			rt.Fatalf("a sweep left %q", left)
		}
	})
}
