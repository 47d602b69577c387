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
	reports    []*execution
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
//
// Through a backlog, a second exchange may follow the first at once, so that Redis
// never waits for the worker. But two can overtake each other, and jobs that go
// back for other keys must all be in line before any of them is claimed again.
func (d *dispatcher) propose(f *feed, now time.Time) *exchange {
	due := !now.Before(f.due) && f.busy == 0
	if f.failing && !due || f.busy > 1 || f.busy == 1 && (!f.backlog || f.returning > 0) {
		return nil
	}
	// A bell may have been missed. A feed that is always busy never comes due.
	if due || now.Sub(f.polled) >= time.Second {
		clear(f.drained)
		f.polled = now
	}
	var claims []claim
	for i := 0; i < len(d.queues) && !d.stopping && !f.failing; i++ {
		q := d.queues[(d.turn/len(d.feeds)+i)%len(d.queues)]
		// Leaving slots over lets one lot run while the next is claimed, and
		// keeps a partition that hangs from tying them all up.
		parts := max(2, len(d.feeds)/2)
		share := min((q.slots+parts-1)/parts, maxClaim)
		if slots := min(q.slots-q.used, share); slots > 0 && !f.drained[q] && (f.busy == 0 || 2*slots > share) {
			claims = append(claims, claim{queue: q, slots: slots})
		}
	}
	if len(claims) == 0 && (f.busy > 0 || len(f.reports) == 0 && (!due || d.stopping)) {
		return nil
	}
	taken := f.sendable()
	if taken < len(f.reports) && f.returning > 0 {
		claims = nil
	}
	for _, c := range claims {
		c.queue.used += c.slots
		f.drained[c.queue] = true
	}
	x := &exchange{dispatcher: d, feed: f, registry: d.registry.Load(), claims: claims, reports: f.reports[:taken:taken]}
	f.reports = append([]*execution(nil), f.reports[taken:]...)
	return x
}

// sendable returns how many of the reports fit in one exchange.
func (f *feed) sendable() (n int) {
	for ops, bytes := 0, 0; n < len(f.reports) && ops < maxReports && bytes < maxReportBytes; n++ {
		for _, op := range f.reports[n].ops {
			if ops++; op[0] == "lists.split" {
				ops += strings.Count(op[len(op)-1], "\n") / 4 // it writes a row for each item
			}
			for _, arg := range op {
				bytes += len(arg)
			}
		}
	}
	return n
}

func (x *exchange) run() {
	d, p := x.dispatcher, x.feed.partition
	ops := make([]store.Op, 0, len(x.reports)+1+len(x.claims))
	for _, e := range x.reports {
		ops = append(ops, e.ops...)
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
			x.unpack(&x.claims[i-tend-1], reply, call)
		}
	}
}

// unpack makes an execution of each hold in the reply to a claim.
func (x *exchange) unpack(c *claim, reply string, call store.Call) {
	jobs := store.Fields{Rest: reply}
	head := store.Fields{Rest: jobs.Until('\x1f')}
	c.more = head.Int() == 1
	now := time.UnixMicro(head.Int())
	batches := map[string]*execution{}
	for n := int(head.Int()); jobs.Rest != ""; n++ {
		entry := store.Fields{Rest: jobs.Until('\x1f')}
		id, token, envelope := ID(entry.Text()), entry.Next(), call.Attached(n)
		if envelope == "" {
			if envelope = x.fetch(store.Jobs, id); envelope == "" {
				continue // the job comes back when its lease lapses
			}
		}
		a := newAttempt(id, envelope, entry.Rest, now)
		if a.body == "" {
			a.body = x.fetch(store.Blobs, id)
		}
		e := batches[token]
		if e == nil {
			hold := x.feed.partition.Store.Node + "." + token
			e = &execution{dispatcher: x.dispatcher, feed: x.feed, queue: c.queue, handler: x.registry.handlers[a.kind], id: hold, sent: x.sent}
			e.attempts = e.oneAttempt[:0]
			if c.executions = append(c.executions, e); e.handler.batch > 1 {
				batches[token] = e
			}
		}
		e.attempts = append(e.attempts, a)
	}
}

// fetch reads what did not come with a claim: a long body, or the record after
// a resend. It returns "" if Redis does not answer.
func (x *exchange) fetch(table store.Table, id ID) string {
	p := x.feed.partition
	ctx, cancel := context.WithDeadline(context.Background(), x.sent.Add(2*store.Patience))
	defer cancel()
	return p.Store.Redis.HGet(ctx, p.Key(table), id.field()).Val()
}

// settle takes in the end of an exchange.
func (d *dispatcher) settle(x *exchange) {
	f := x.feed
	f.backlog = false
	for _, e := range x.reports {
		if e.returned && x.err == nil {
			f.returning--
		}
	}
	for _, c := range x.claims {
		f.backlog = f.backlog || c.more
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
	f.busy, f.failing = f.busy-1, x.err != nil
	if f.failing {
		f.reports, f.due = append(x.reports, f.reports...), time.Now().Add(outagePause)
	} else if !f.reminded {
		f.due = x.due
	}
	f.reminded = f.reminded && f.busy > 0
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
