package store

import (
	"context"
	"runtime"
	"strconv"
	"time"
)

func (p *Partition) start() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hire()
	context.AfterFunc(p.Store.ctx, p.close)
}

// hire starts as many senders as may have a batch in flight, and returns that number.
func (p *Partition) hire() int {
	allowed := min(max(int(p.roundTrip/roundTripStep), fewestInFlight), mostInFlight)
	for ; p.senders < allowed; p.senders++ {
		// Not waited for: go-redis may be stuck in a read until its client is closed.
		go p.send(p.Store.ctx, p.senders)
	}
	return allowed
}

// send delivers one batch after another.
func (p *Partition) send(ctx context.Context, slot int) {
	sender := "sender " + p.Store.Node + " " + strconv.Itoa(slot)
	for sequence := 1; ; {
		b := p.take(slot)
		if b == nil {
			select {
			case <-p.wake:
			case <-ctx.Done():
				return
			}
			if p.crowded.Load() {
				p.gather()
			}
			continue
		}
		began := time.Now()
		p.deliver(ctx, b, sender, strconv.Itoa(sequence))
		b.timer.Stop()
		sequence++
		p.crowded.Store(b.ops > 1)
		clear(b.args)
		p.mu.Lock()
		p.spare, b.args = b.args[:0], nil
		p.roundTrip = min(time.Since(began), p.roundTrip+p.roundTrip/16+10*time.Microsecond)
		p.mu.Unlock()
	}
}

// gather lets callers that woke together join the next batch. It yields for as
// long as they keep coming, but for no more than a small part of a round trip.
func (p *Partition) gather() {
	began, ops := time.Now(), 0
	for grew := began; ; {
		runtime.Gosched()
		now := time.Now()
		p.mu.Lock()
		roundTrip, open := min(p.roundTrip, 2*time.Millisecond), len(p.queue) == 1
		if open && p.queue[0].ops > ops {
			grew, ops = now, p.queue[0].ops
		}
		p.mu.Unlock()
		if !open || roundTrip < 4*roundTripStep || now.Sub(grew) > roundTrip/100 || now.Sub(began) > roundTrip/10 {
			return
		}
	}
}

// take returns the next batch for a sender, if there is one and it may go.
func (p *Partition) take(slot int) (b *batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.inFlight[slot] = nil
	room := p.hire()
	for _, other := range p.inFlight {
		if other != nil {
			room--
		}
	}
	for room > 0 && len(p.queue) > 0 && b == nil {
		if !p.queue[0].ended.Load() {
			b = p.queue[0]
		}
		p.queue[0] = nil
		p.queue = p.queue[1:]
	}
	p.inFlight[slot] = b
	return b
}
