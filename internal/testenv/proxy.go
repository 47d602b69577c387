package testenv

import (
	"net"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Proxy forwards TCP connections to one server and breaks them on demand.
// It works on bytes, so it serves SQL servers as well as Redis.
type Proxy struct {
	Addr string

	target   string
	listener net.Listener
	running  sync.WaitGroup

	mu           sync.Mutex
	changed      *sync.Cond // a black hole ended or a link was cut
	links        map[*link]struct{}
	traps        []*trap
	requestDelay time.Duration
	replyDelay   time.Duration
	refusing     bool
	holeForAll   bool
	holeForSubs  bool
}

// NewProxy starts a proxy to addr for this test.
func NewProxy(t testing.TB, addr string) *Proxy {
	t.Helper()
	p, err := StartProxy(addr)
	return own(t, p, err)
}

// StartProxy starts a proxy to addr.
func StartProxy(addr string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Addr: listener.Addr().String(), target: addr, listener: listener, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client) })
		}
	})
	return p, nil
}

// URL returns the proxy's redis:// URL.
func (p *Proxy) URL() string { return "redis://" + p.Addr }

// Client returns a new Redis client that goes through the proxy and is closed when the test ends.
func (p *Proxy) Client(t testing.TB) *redis.Client { return Client(t, p.Addr) }

// Stop closes the proxy and its connections.
func (p *Proxy) Stop() {
	p.listener.Close()
	p.Refuse()
	p.Cut()
	p.running.Wait()
}

// Delay sets how long requests and replies travel. As on a long cable, they
// keep their order and many can be under way at once.
func (p *Proxy) Delay(requests, replies time.Duration) {
	p.change(func() { p.requestDelay, p.replyDelay = requests, replies })
}

// BlackHole silences all connections, new ones too. What was sent meanwhile
// arrives after [Proxy.Heal], as TCP would resend it; Cut first to lose it.
func (p *Proxy) BlackHole() { p.change(func() { p.holeForAll = true }) }

// BlackHoleSubscribers is [Proxy.BlackHole] for connections that have sent, or go on to send, SUBSCRIBE.
func (p *Proxy) BlackHoleSubscribers() { p.change(func() { p.holeForSubs = true }) }

// Refuse closes new connections at once, until [Proxy.Heal]. Open ones go on.
func (p *Proxy) Refuse() { p.change(func() { p.refusing = true }) }

// Heal ends black holes, refusal and delays.
func (p *Proxy) Heal() {
	p.change(func() {
		p.holeForAll, p.holeForSubs, p.refusing = false, false, false
		p.requestDelay, p.replyDelay = 0, 0
	})
}

// Cut closes all open connections and loses what is under way on them.
func (p *Proxy) Cut() {
	p.change(func() {
		for l := range p.links {
			l.cutLocked()
		}
	})
}

// CutSubscribers is [Proxy.Cut] for connections that have sent SUBSCRIBE. It returns their number.
func (p *Proxy) CutSubscribers() (n int) {
	p.change(func() {
		for l := range p.links {
			if l.subscribed {
				l.cutLocked()
				n++
			}
		}
	})
	return n
}

// DropRequest cuts the connection of the next request that contains text,
// before the server sees it. The channel is closed when that has happened.
func (p *Proxy) DropRequest(text string) <-chan struct{} {
	return p.set(&trap{text: text, fault: dropRequest})
}

// DropReply lets the server run the next request that contains text, and cuts
// the connection in place of the reply. The channel is closed when the server
// has replied. That reply can be NOSCRIPT, so run a script once beforehand.
func (p *Proxy) DropReply(text string) <-chan struct{} {
	return p.set(&trap{text: text, fault: dropReply})
}

// DelayReply holds back the reply to the next request that contains text. The
// channel is closed when the server has replied and the delay begins.
func (p *Proxy) DelayReply(text string, delay time.Duration) <-chan struct{} {
	return p.set(&trap{text: text, fault: delayReply, delay: delay})
}

func (p *Proxy) set(t *trap) <-chan struct{} {
	t.sprung = make(chan struct{})
	p.change(func() { p.traps = append(p.traps, t) })
	return t.sprung
}

func (p *Proxy) change(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}
