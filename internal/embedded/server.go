package embedded

import (
	"net"
	"slices"
	"sync"

	"github.com/alicebob/miniredis/v2/server"
)

// connectionCommands touch no data, and need the real connection.
var connectionCommands = names(`HELLO CLIENT PING QUIT SUBSCRIBE UNSUBSCRIBE PSUBSCRIBE PUNSUBSCRIBE`)

// A protocolServer reads commands from connections and has the database run them.
type protocolServer struct {
	db    *database
	front *server.Server
	peers sync.Map // *server.Peer to its *transaction

	mu     sync.Mutex
	closed bool
}

// A transaction is what one connection has sent since MULTI.
type transaction struct {
	open   bool
	queued []command
}

func newProtocolServer(db *database) *protocolServer {
	s := &protocolServer{db: db, front: server.NewServerConn()}
	s.front.SetPreHook(func(peer *server.Peer, name string, args ...string) bool {
		s.handle(peer, slices.Concat([]string{name}, args))
		return true
	})
	return s
}

// serve takes over conn.
func (s *protocolServer) serve(conn net.Conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		conn.Close()
		return net.ErrClosed
	}
	s.front.ServeConn(newBufferedConn(conn))
	return nil
}

func (s *protocolServer) handle(peer *server.Peer, c command) {
	value, known := s.peers.LoadOrStore(peer, &transaction{})
	if !known {
		peer.OnDisconnect(func() { s.peers.Delete(peer) })
	}
	switch name, tx := c[0], value.(*transaction); {
	case tx.open && name == "EXEC":
		s.execute(peer, true, tx.queued...)
		*tx = transaction{}
	case tx.open && name == "DISCARD":
		*tx = transaction{}
		peer.WriteOK()
	case tx.open:
		tx.queued = append(tx.queued, c)
		peer.WriteInline("QUEUED")
	case name == "MULTI":
		tx.open = true
		peer.WriteOK()
	case connectionCommands[name]:
		s.db.server.Dispatch(peer, c)
	default:
		s.execute(peer, false, c)
	}
}

func (s *protocolServer) execute(peer *server.Peer, asArray bool, commands ...command) {
	replies, err := s.db.execute(peer, commands...)
	if err != nil {
		// Redis uses the same code when it cannot write to its disk.
		peer.WriteError("MISCONF the embedded engine cannot save its data: " + err.Error())
		return
	}
	if asArray {
		peer.WriteLen(len(commands))
	}
	peer.WriteRaw(string(replies))
}

// close closes all connections and waits for their commands to end.
func (s *protocolServer) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.front.Close()
	s.db.redis.Close()
}
