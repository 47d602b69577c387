package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// With two batches in flight, Redis runs one while callers fill the next. A
// distant server gets one more for each step of its round-trip time.
const (
	fewestInFlight = 2
	mostInFlight   = 4
	roundTripStep  = 200 * time.Microsecond
)

// A Partition is a set of Redis keys in one hash slot. Operations sent to it
// at the same time share a script call; a lone one goes at once.
type Partition struct {
	Index int
	Store *Store

	prefix     string
	format     string
	keys       []string // of fullScript, whose first ones are lockScript's
	replicated atomic.Bool
	lineage    lineage     // belongs to countReplicas
	crowded    atomic.Bool // the last batch had several operations
	failing    atomic.Bool // the last try of a batch got no answer

	wake      chan struct{}
	mu        sync.Mutex
	queue     []*batch
	inFlight  [mostInFlight]*batch // by sender
	senders   int
	roundTrip time.Duration // the shortest of late
	spare     []string      // room for a batch's arguments
	closed    bool
}

func newPartition(s *Store, index, count int) *Partition {
	p := &Partition{
		Index:  index,
		Store:  s,
		prefix: s.Namespace + ":" + hashTag(index) + ":",
		format: formatOf(count),
		wake:   make(chan struct{}, mostInFlight),
	}
	for _, table := range fullScript.tables {
		p.keys = append(p.keys, p.Key(table))
	}
	return p
}

// Key returns the Redis key of one of the partition's tables.
func (p *Partition) Key(table Table) string { return p.prefix + string(table) }

// Has reports whether a key belongs to the partition.
func (p *Partition) Has(key string) bool { return p.Store.partitions.Load().Of(key) == p }

// Failing reports whether Redis has not answered since a try last failed.
func (p *Partition) Failing() bool { return p.failing.Load() }

// Do sends an operation and waits for its reply.
func (p *Partition) Do(ctx context.Context, op ...string) (string, error) {
	return p.SendAll(op).Wait(ctx)
}

// Send queues an operation. It happens at most once, however often it is resent.
// Operations that are sent before an earlier one has its reply may overtake it.
func (p *Partition) Send(op ...string) Call { return p.SendAll(op) }

// SendAll queues operations to run in order in one script, and returns the first's call.
func (p *Partition) SendAll(ops ...Op) Call {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == 0 || !p.queue[len(p.queue)-1].hasRoom() {
		p.openBatch()
	}
	b := p.queue[len(p.queue)-1]
	call := Call{b, b.ops}
	for _, op := range ops {
		b.add(op)
	}
	return call
}

func (p *Partition) openBatch() {
	for len(p.queue) > 0 && p.queue[0].ended.Load() {
		p.queue = p.queue[1:]
	}
	b := &batch{args: p.spare, done: make(chan struct{}), expires: time.Now().Add(Patience)}
	p.spare = nil
	p.queue = append(p.queue, b)
	if p.closed {
		b.end(nil, ErrClosed)
		return
	}
	// A timer, because a context does not interrupt go-redis.
	b.timer = time.AfterFunc(Patience, func() {
		cause := errNoAnswer
		if last := b.cause.Load(); last != nil {
			cause = *last
		}
		p.failing.Store(true)
		b.end(nil, p.Store.failure(cause))
	})
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// unsettled returns the batches that are queued or in flight.
func (p *Partition) unsettled(closing bool) (batches []*batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = p.closed || closing
	for _, b := range p.inFlight {
		if b != nil {
			batches = append(batches, b)
		}
	}
	return append(batches, p.queue...)
}

func (p *Partition) drain(ctx context.Context) {
	for _, b := range p.unsettled(false) {
		select {
		case <-b.done:
		case <-ctx.Done():
		}
	}
}

func (p *Partition) close() {
	for _, b := range p.unsettled(true) {
		b.end(nil, ErrClosed)
	}
}
