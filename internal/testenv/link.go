package testenv

import (
	"bytes"
	"net"
	"slices"
	"sync"
	"time"
)

type fault int

const (
	dropRequest fault = iota
	dropReply
	delayReply
)

// A trap is a fault that strikes the next request containing text.
type trap struct {
	text   string
	fault  fault
	delay  time.Duration
	sprung chan struct{}
}

// A link is one connection through a proxy.
type link struct {
	proxy          *Proxy
	client, server net.Conn
	cut            chan struct{}

	// Guarded by proxy.mu.
	recent     []byte // the end of the requests so far, as text may span two reads
	subscribed bool
	armed      *trap // strikes the next reply
}

// A packet is the result of one read; without data, the end of the stream.
type packet struct {
	data []byte
	due  time.Time
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	l := &link{proxy: p, client: client, server: server, cut: make(chan struct{})}
	p.change(func() {
		p.links[l] = struct{}{}
		if p.refusing {
			l.cutLocked()
		}
	})
	var running sync.WaitGroup
	requests, replies := make(chan packet, 1024), make(chan packet, 1024)
	running.Go(func() { l.read(client, requests, l.onRequest) })
	running.Go(func() { l.read(server, replies, l.onReply) })
	running.Go(func() { l.write(server, requests) })
	running.Go(func() { l.write(client, replies) })
	running.Wait()
}

// read queues what arrives. inspect runs under the proxy's mutex and returns the delay.
func (l *link) read(from net.Conn, queue chan<- packet, inspect func([]byte) time.Duration) {
	buffer := make([]byte, 64<<10)
	for {
		n, _ := from.Read(buffer)
		var delay time.Duration
		if n > 0 {
			l.proxy.mu.Lock()
			delay = inspect(buffer[:n])
			l.proxy.mu.Unlock()
		}
		select {
		case queue <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}:
		case <-l.cut:
			return
		}
		if n == 0 {
			return
		}
	}
}

func (l *link) write(to net.Conn, queue <-chan packet) {
	defer l.proxy.change(l.cutLocked)
	for {
		select {
		case next := <-queue:
			if !l.awaitPassage(next.due) || len(next.data) == 0 {
				return
			}
			if _, err := to.Write(next.data); err != nil {
				return
			}
		case <-l.cut:
			return
		}
	}
}

// awaitPassage waits out the delay and any black hole, and reports whether the link is still open.
func (l *link) awaitPassage(due time.Time) bool {
	if delay := time.Until(due); delay > 0 {
		select {
		case <-time.After(delay):
		case <-l.cut:
		}
	}
	p := l.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	for l.openLocked() && (p.holeForAll || p.holeForSubs && l.subscribed) {
		p.changed.Wait()
	}
	return l.openLocked()
}

func (l *link) onRequest(data []byte) time.Duration {
	const overlap = 256
	p, old := l.proxy, len(l.recent)
	l.recent = append(l.recent, data...)
	arrived := func(text string) bool {
		return bytes.Contains(l.recent[max(0, min(old, old-len(text)+1)):], []byte(text))
	}
	l.subscribed = l.subscribed || arrived("subscribe\r\n") || arrived("SUBSCRIBE\r\n")
	i := slices.IndexFunc(p.traps, func(t *trap) bool { return arrived(t.text) })
	if i >= 0 && l.armed == nil {
		t := p.traps[i]
		p.traps = slices.Delete(p.traps, i, i+1)
		if t.fault == dropRequest {
			l.cutLocked()
			close(t.sprung)
		} else {
			l.armed = t
		}
	}
	l.recent = slices.Delete(l.recent, 0, max(0, len(l.recent)-overlap))
	return p.requestDelay
}

func (l *link) onReply([]byte) time.Duration {
	t := l.armed
	if t == nil {
		return l.proxy.replyDelay
	}
	l.armed = nil
	if t.fault == dropReply {
		l.cutLocked()
	}
	close(t.sprung)
	return l.proxy.replyDelay + t.delay
}

func (l *link) openLocked() bool {
	_, open := l.proxy.links[l]
	return open
}

func (l *link) cutLocked() {
	if l.openLocked() {
		delete(l.proxy.links, l)
		close(l.cut)
		l.client.Close()
		l.server.Close()
		l.proxy.changed.Broadcast()
	}
}
