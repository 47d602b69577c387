package jobs

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

const (
	// lastWords is how long cancelled handlers get to return before Run does.
	lastWords = 2 * time.Second
	// outagePause is the time between tries while a partition does not answer.
	outagePause = 250 * time.Millisecond
)

// A dispatcher is a running worker. One goroutine owns its slots, and trades
// finished jobs for new ones with each partition.
type dispatcher struct {
	*Worker
	partitions store.Partitions
	feeds      []*feed
	queues     []*queue
	executions map[string]*execution // by hold
	replies    chan *exchange
	turn       int // rotates who is asked first
	stopping   bool

	// What other goroutines have to say.
	inbox struct {
		sync.Mutex
		news
		closed bool
	}
	woken chan struct{}
}

type news struct {
	ended     []*execution
	bells     []bell
	cancelled []string // holds
}

type bell struct {
	feed  *feed
	queue string // or "" for all, and to tend
}

type queue struct {
	name        string
	slots, used int
}

// A feed is the dispatcher's dealings with one partition.
type feed struct {
	partition *store.Partition
	busy      int  // exchanges under way
	backlog   bool // the last exchange left jobs behind
	returning int  // reports, unsent or under way, that put unrun jobs in line
	failing   bool
	reminded  bool            // of a time that the exchange under way may not know of
	drained   map[*queue]bool // has no job for us until a bell rings
	reports   []*execution    // that have ended
	due       time.Time       // when to ask without a reason
	polled    time.Time       // when drained was last emptied
}

func newDispatcher(w *Worker, partitions store.Partitions) *dispatcher {
	d := &dispatcher{
		Worker: w, partitions: partitions, executions: map[string]*execution{},
		replies: make(chan *exchange, 2*len(partitions)), woken: make(chan struct{}, 1),
	}
	for _, p := range partitions {
		d.feeds = append(d.feeds, &feed{partition: p, drained: map[*queue]bool{}})
	}
	return d
}

// post adds to the news, and reports false if the dispatcher has stopped.
func (d *dispatcher) post(add func(*news)) bool {
	d.inbox.Lock()
	defer d.inbox.Unlock()
	if !d.inbox.closed {
		add(&d.inbox.news)
		signal(d.woken)
	}
	return !d.inbox.closed
}

func (d *dispatcher) run(ctx context.Context) error {
	for _, f := range d.feeds {
		defer f.partition.ListenForWork(func(queue string) {
			d.post(func(n *news) { n.bells = append(n.bells, bell{f, queue}) })
		}).Stop()
	}
	defer d.client.store.Listen("%cancel", func(hold string) {
		d.post(func(n *news) { n.cancelled = append(n.cancelled, hold) })
	}).Stop()
	defer d.close()
	d.configure()
	announcer, beat := newAnnouncer(d.partitions[0]), time.NewTicker(announceEvery)
	defer announcer.leave()
	defer beat.Stop()
	announcer.announce(d)
	alarm := time.NewTimer(0)
	defer alarm.Stop()
	stop := ctx.Done()
	var interrupt, giveUp <-chan time.Time
	for {
		select {
		case x := <-d.replies:
			if errors.Is(x.err, store.ErrClosed) {
				return x.err
			}
			d.settle(x)
			d.start(x)
		case <-d.woken:
		case <-alarm.C:
		case <-d.changed:
			d.configure()
			announcer.announce(d)
		case <-beat.C:
			announcer.announce(d)
		case <-stop:
			d.stopping, stop, interrupt = true, nil, time.After(d.config.Drain)
			announcer.announce(d)
		case <-interrupt:
			giveUp = time.After(lastWords)
			for _, e := range d.executions {
				e.interrupt(ErrShutdown)
			}
		case <-giveUp:
			d.log.Warn("stopping before all jobs have reported", zap.Int("running", len(d.executions)))
			return nil
		}
		d.read()
		alarm.Reset(d.trade())
		if d.stopping && d.idle() {
			return nil
		}
	}
}

// configure takes up the queues of the latest registry.
func (d *dispatcher) configure() {
	slots := d.registry.Load().queues
	known := map[string]bool{}
	for _, q := range d.queues {
		q.slots, known[q.name] = slots[q.name], true
	}
	for name, n := range slots {
		if !known[name] {
			d.queues = append(d.queues, &queue{name: name, slots: n})
		}
	}
	for _, f := range d.feeds {
		clear(f.drained)
	}
}

func (d *dispatcher) read() {
	d.inbox.Lock()
	n := d.inbox.news
	d.inbox.news = news{}
	d.inbox.Unlock()
	for _, e := range n.ended {
		d.retire(e)
	}
	for _, b := range n.bells {
		if b.queue == "" && !b.feed.failing {
			b.feed.due, b.feed.reminded = time.Time{}, b.feed.busy > 0
		}
		for _, q := range d.queues {
			if b.queue == "" || b.queue == q.name {
				delete(b.feed.drained, q)
			}
		}
	}
	for _, hold := range n.cancelled {
		// A batch runs on for the sake of its other jobs.
		if e := d.executions[hold]; e != nil && len(e.attempts) == 1 {
			e.interrupt(ErrCancelled)
		}
	}
}

// retire frees an execution's slot and queues its report.
func (d *dispatcher) retire(e *execution) {
	delete(d.executions, e.id)
	e.queue.used--
	e.feed.reports = append(e.feed.reports, e)
	if e.returned {
		e.feed.returning++
	}
	delete(e.feed.drained, e.queue)
}

// trade starts an exchange with every partition that has cause for one, and
// returns how long it is until one may be due.
func (d *dispatcher) trade() time.Duration {
	now, pause := time.Now(), time.Hour
	first := d.turn
	for i := range d.feeds {
		f := d.feeds[(first+i)%len(d.feeds)]
		if x := d.propose(f, now); x != nil {
			if f.busy++; len(x.claims) > 0 {
				d.turn = first + i + 1
			}
			go func() {
				x.run()
				d.replies <- x
			}()
		} else if f.busy == 0 && (!d.stopping || f.failing) {
			pause = min(pause, f.due.Sub(now))
		}
	}
	return pause
}

func (d *dispatcher) idle() bool {
	for _, f := range d.feeds {
		if f.busy > 0 || len(f.reports) > 0 {
			return false
		}
	}
	return len(d.executions) == 0
}

// close sends the reports that are left, once. Later ones send themselves.
func (d *dispatcher) close() {
	d.inbox.Lock()
	d.inbox.closed = true
	d.inbox.Unlock()
	d.read()
	for _, f := range d.feeds {
		for _, e := range f.reports {
			f.partition.SendAll(e.ops...)
		}
	}
}
