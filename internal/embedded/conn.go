package embedded

import (
	"net"
	"sync"
)

// maxBacklog is how much a client may leave unread before it is disconnected.
const maxBacklog = 256 << 20

// A bufferedConn never blocks in Write. Otherwise a paused subscriber would stop
// the engine, and a client that sends a pipeline down an unbuffered pipe would
// deadlock against its first reply.
type bufferedConn struct {
	net.Conn
	sending sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	backlog []byte
	closed  bool
}

func newBufferedConn(conn net.Conn) *bufferedConn {
	c := &bufferedConn{Conn: conn}
	c.changed.L = &c.mu
	c.sending.Go(func() {
		for data := c.take(); data != nil; data = c.take() {
			if _, err := conn.Write(data); err != nil {
				conn.Close() // ends the reader, which calls Close
				return
			}
		}
	})
	return c
}

func (c *bufferedConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || len(c.backlog) > maxBacklog {
		c.Conn.Close()
		return 0, net.ErrClosed
	}
	c.backlog = append(c.backlog, data...)
	c.changed.Signal()
	return len(data), nil
}

// take waits for something to send. It returns nil once the connection is closed.
func (c *bufferedConn) take() (data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.backlog) == 0 && !c.closed {
		c.changed.Wait()
	}
	data, c.backlog = c.backlog, nil
	return data
}

func (c *bufferedConn) Close() error {
	c.mu.Lock()
	c.closed, c.backlog = true, nil
	c.changed.Signal()
	c.mu.Unlock()
	defer c.sending.Wait()
	return c.Conn.Close()
}
