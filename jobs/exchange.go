package jobs

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// These keep one exchange's script short.
const (
	maxClaim       = 200
	maxReports     = 256
	maxReportBytes = 2 << 20
)

// An exchange is one round trip to a partition. It reports jobs, frees their
// keys, tends the partition and claims the next jobs.
type exchange struct {
	dispatcher *dispatcher
	feed       *feed
	registry   *registry
	reports    [][]store.Op
	claims     []claim

	sent time.Time
	due  time.Time // when the partition is next to be tended
	err  error
}

// A claim asks for a queue's jobs, for slots that are set aside meanwhile.
type claim struct {
	queue      *queue
	slots      int
	more       bool
	executions []*execution
}

// propose returns the exchange that a partition is due for, if any.
func (d *dispatcher) propose(f *feed, now time.Time) *exchange {
	due := !now.Before(f.due)
	if f.failing && !due {
		return nil
	}
	if due {
		clear(f.drained) // a bell may have been missed
	}
	var claims []claim
	for i := 0; i < len(d.queues) && !d.stopping && !f.failing; i++ {
		q := d.queues[(d.turn/len(d.feeds)+i)%len(d.queues)]
		// Leaving slots over lets one lot run while the next is claimed, and
		// keeps a partition that hangs from tying them all up.
		share := max(2, len(d.feeds)/2)
		if slots := min(q.slots-q.used, (q.slots+share-1)/share, maxClaim); slots > 0 && !f.drained[q] {
			claims = append(claims, claim{queue: q, slots: slots})
			q.used += slots
			f.drained[q] = true
		}
	}
	taken, ops, bytes := 0, 0, 0
	for ; taken < len(f.reports) && ops < maxReports && bytes < maxReportBytes; taken++ {
		for _, op := range f.reports[taken] {
			ops++
			for _, arg := range op {
				bytes += len(arg)
			}
		}
	}
	if len(claims) == 0 && taken == 0 && (!due || d.stopping) {
		return nil
	}
	x := &exchange{dispatcher: d, feed: f, registry: d.registry.Load(), claims: claims, reports: f.reports[:taken:taken]}
	f.reports = append([][]store.Op(nil), f.reports[taken:]...)
	return x
}

func (x *exchange) run() {
	d, p := x.dispatcher, x.feed.partition
	ops := make([]store.Op, 0, len(x.reports)+1+len(x.claims))
	for _, report := range x.reports {
		ops = append(ops, report...)
	}
	tend := len(ops)
	ops = append(ops, store.Op{"chores.tend", store.Millis(d.config.KeepFor), strconv.Itoa(d.config.KeepCount / len(d.feeds))})
	for _, c := range x.claims {
		ops = append(ops, store.Op{"claims.claim", c.queue.name, strconv.Itoa(c.slots), p.Store.Node, x.registry.terms})
	}
	x.sent = time.Now()
	call := p.SendAll(ops...)
	if x.err = call.Err(); x.err != nil {
		return
	}
	x.due = time.Now().Add(time.Second)
	for i, op := range ops {
		reply, err := call.Plus(i).Wait(context.Background())
		switch {
		case err != nil:
			d.log.Error("an operation on jobs failed", zap.String("operation", op[0]), zap.Error(err))
		case i == tend:
			pause, notes, _ := strings.Cut(reply, "\x1f")
			x.due = time.Now().Add((&store.Fields{Rest: pause}).Duration())
			if notes != "" {
				p.Store.Go(func(ctx context.Context) { d.carry(ctx, p, notes) })
			}
		case i > tend:
			x.unpack(&x.claims[i-tend-1], reply)
		}
	}
}

// unpack makes an execution of each hold in the reply to a claim.
func (x *exchange) unpack(c *claim, reply string) {
	jobs := store.Fields{Rest: reply}
	head := store.Fields{Rest: jobs.Until('\x1f')}
	c.more = head.Int() == 1
	now := time.UnixMicro(head.Int())
	batches := map[string]*execution{}
	for jobs.Rest != "" {
		a := newAttempt(jobs.Until('\x1f'), now)
		if a.body == "" {
			x.fetch(a)
		}
		e := batches[a.hold]
		if e == nil {
			e = &execution{dispatcher: x.dispatcher, feed: x.feed, queue: c.queue, handler: x.registry.handlers[a.kind], id: a.hold, sent: x.sent}
			e.attempts = e.oneAttempt[:0]
			if c.executions = append(c.executions, e); e.handler.batch > 1 {
				batches[a.hold] = e
			}
		}
		e.attempts = append(e.attempts, a)
	}
}

// fetch reads a body that was too long for the claim. If Redis does not answer, it stays empty.
func (x *exchange) fetch(a *attempt) {
	p := x.feed.partition
	ctx, cancel := context.WithDeadline(context.Background(), x.sent.Add(store.Patience))
	defer cancel()
	a.body = p.Store.Redis.HGet(ctx, p.Key(store.Blobs), a.ID.field()).Val()
}

// settle takes in the end of an exchange.
func (d *dispatcher) settle(x *exchange) {
	f := x.feed
	for _, c := range x.claims {
		c.queue.used -= c.slots - len(c.executions)
		if c.more || x.err != nil {
			delete(f.drained, c.queue)
		}
	}
	level := zap.ErrorLevel
	if errors.Is(x.err, store.ErrUnavailable) {
		level = zap.WarnLevel
	}
	switch partition := zap.Int("partition", f.partition.Index); {
	case x.err != nil && !f.failing:
		d.log.Log(level, "jobs are waiting for Redis", partition, zap.Error(x.err))
	case x.err == nil && f.failing:
		d.log.Info("Redis is back", partition)
	}
	f.busy, f.failing = false, x.err != nil
	if f.failing {
		f.reports, f.due = append(x.reports, f.reports...), time.Now().Add(outagePause)
	} else if !f.reminded {
		f.due = x.due
	}
	f.reminded = false
}

// start runs the jobs of an exchange. It looks at them in order, so that those
// which go back in line for other keys keep their order.
func (d *dispatcher) start(x *exchange) {
	for _, c := range x.claims {
		for _, e := range c.executions {
			d.executions[e.id] = e
			if e.prepare() && !d.stopping {
				go e.run()
			} else {
				e.giveBack("line")
			}
		}
	}
}
