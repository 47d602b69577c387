package embedded

import (
	"net"
	"sync"

	"github.com/redis/go-redis/v9"
)

// A Deferred is an engine that takes its data folder only when it is started or
// first used. Until then it can be dropped without [Deferred.Close].
type Deferred struct {
	dir    string
	client *redis.Client

	mu     sync.Mutex
	engine *Engine
	closed bool
}

// Defer returns an engine for a data folder, and touches nothing.
func Defer(dir string) *Deferred {
	d := &Deferred{dir: dir}
	d.client = pipeClient(func(conn net.Conn) error {
		if err := d.Start(); err != nil {
			return err
		}
		return d.engine.server.serve(conn)
	})
	return d
}

// Start is [Start], unless the engine runs already.
func (d *Deferred) Start() (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return net.ErrClosed
	}
	if d.engine == nil {
		d.engine, err = Start(d.dir)
	}
	return err
}

// Client returns a client, which [Deferred.Close] closes.
func (d *Deferred) Client() *redis.Client { return d.client }

// Close stops the engine if it has started.
func (d *Deferred) Close() error {
	d.client.Close()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed = true; d.engine == nil {
		return nil
	}
	return d.engine.Close()
}
