package embedded

import (
	"bufio"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"
)

// A command is a name, in upper case, and its arguments.
type command []string

var (
	// writes do the same whenever they meet the same data, so they can be replayed.
	writes = names(`DEL UNLINK RENAME RENAMENX FLUSHALL FLUSHDB
		SET SETNX MSET MSETNX GETSET GETDEL APPEND SETRANGE SETBIT INCR INCRBY INCRBYFLOAT DECR DECRBY
		HSET HSETNX HMSET HDEL HINCRBY HINCRBYFLOAT SADD SREM SMOVE
		LPUSH LPUSHX RPUSH RPUSHX LPOP RPOP LINSERT LREM LSET LTRIM LMOVE RPOPLPUSH
		ZADD ZINCRBY ZREM ZPOPMIN ZPOPMAX ZREMRANGEBYLEX ZREMRANGEBYRANK ZREMRANGEBYSCORE ZUNIONSTORE ZINTERSTORE`)
	// harmless commands change no data themselves, though miniredis does not call them read-only.
	harmless = names(`EVAL EVALSHA SCRIPT TIME INFO WAIT PUBSUB COMMAND MEMORY OBJECT ECHO`)
	expiries = names(`EX PX EXAT PXAT`)
)

func names(list string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(list) {
		set[name] = true
	}
	return set
}

// A database runs commands one at a time and journals their writes. Scripts
// read the clock, so it is their writes that are journalled, not their text.
type database struct {
	redis  *miniredis.Miniredis
	server *server.Server // redis's

	mu       sync.Mutex
	journal  *journal  // nil in memory
	written  []command // by the running commands
	messages []command // their PUBLISH calls, held back until the writes are saved
}

func newDatabase() (*database, error) {
	db := &database{redis: miniredis.NewMiniRedis()}
	conn, err := db.redis.Dial() // starts it without a listener
	if err != nil {
		return nil, err
	}
	db.server = db.redis.Server()
	db.server.SetPreHook(db.observe)
	return db, conn.Close()
}

// restore loads the journal at path and saves to it from then on.
func (db *database) restore(path string) (*journal, error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	peer := server.NewPeer(nil)
	if err := readJournal(path, func(c command) { db.dispatch(peer, c); db.written = db.written[:0] }); err != nil {
		return nil, err
	}
	j := &journal{path: path}
	if err := j.rewrite(snapshot(db.redis)); err != nil {
		return nil, err
	}
	db.journal = j
	return j, nil
}

// execute runs commands as one atomic change and returns their replies once it
// is saved. After an error the change may or may not last, as after a lost reply.
func (db *database) execute(peer *server.Peer, commands ...command) (replies []byte, err error) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.journal != nil && db.journal.needsRewrite() {
		if err := db.journal.rewrite(snapshot(db.redis)); err != nil {
			return nil, err
		}
	}

	defer func() { db.written, db.messages = nil, nil }()
	start := time.Now()
	for _, c := range commands {
		before := len(db.written)
		reply := db.dispatch(peer, c)
		if writes[c[0]] && bytes.HasPrefix(reply, []byte("-")) {
			db.written = db.written[:before] // refused, maybe for a reason that replay would not meet
		}
		replies = append(replies, reply...)
	}
	if db.journal != nil && len(db.written) > 0 {
		if err := db.journal.append(db.written, time.Since(start)); err != nil {
			return nil, err
		}
	}
	for _, message := range db.messages {
		db.redis.Publish(message[0], message[1])
	}
	return replies, nil
}

// dispatch runs a command for peer, but returns the reply instead of sending it.
func (db *database) dispatch(peer *server.Peer, c command) []byte {
	var reply bytes.Buffer
	standIn := server.NewPeer(bufio.NewWriterSize(&reply, 64))
	standIn.Ctx, standIn.Resp3 = peer.Ctx, peer.Resp3
	db.server.Dispatch(standIn, c)
	standIn.Flush()
	peer.Ctx = standIn.Ctx
	return reply.Bytes()
}

// observe sees every command before it runs, those of scripts too, and reports
// whether it has answered it. It refuses whatever a restart would not restore.
func (db *database) observe(peer *server.Peer, name string, args ...string) (answered bool) {
	switch {
	case name == "SET" && len(args) > 2 && slices.ContainsFunc(args[2:], func(arg string) bool { return expiries[strings.ToUpper(arg)] }):
		peer.WriteError("ERR the embedded engine does not support expiry")
		return true
	case writes[name]:
		db.written = append(db.written, slices.Concat([]string{name}, args))
		return false
	case name == "PUBLISH" && len(args) == 2:
		db.messages = append(db.messages, args)
		peer.WriteInt(0) // as in a cluster, the count says nothing about who listens
		return true
	case harmless[name], connectionCommands[name], db.server.IsReadOnlyCommand(name), !db.server.IsRegisteredCommand(name):
		return false
	}
	peer.WriteError(fmt.Sprintf("ERR the embedded engine does not support %s", name))
	return true
}
