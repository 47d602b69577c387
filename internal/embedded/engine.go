// Package embedded runs Lockstep's Lua on miniredis inside the process, for one
// machine, demos and unit tests. With a data folder, whatever it has
// acknowledged survives kill -9.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// The files of a data folder.
const (
	lockFile     = "lock"
	journalFile  = "journal"
	endpointFile = "endpoint"
)

// ErrRunning means that another engine is using the data folder.
var ErrRunning = errors.New("another embedded engine is running")

// An Engine is a running embedded engine.
type Engine struct {
	server *protocolServer
	client *redis.Client

	// These are nil without a data folder.
	lock     *os.File
	journal  *journal
	listener *listener

	closeOnce sync.Once
}

// InMemory starts an engine that saves nothing and opens no port. Started in a
// testing/synctest bubble, its TIME is the bubble's.
func InMemory() (*Engine, error) {
	db, err := newDatabase()
	if err != nil {
		return nil, err
	}
	server := newProtocolServer(db)
	return &Engine{server: server, client: pipeClient(server.serve)}, nil
}

// pipeClient returns a client whose connections stay inside the process.
func pipeClient(serve func(net.Conn) error) *redis.Client {
	options := clientOptions(func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		return near, serve(far)
	})
	// A caller that waits for a connection takes a timer from a pool that go-redis
	// shares across synctest bubbles, which is fatal. Pipes are cheap: none waits.
	options.PoolSize, options.MaxIdleConns = 1<<14, 64
	return redis.NewClient(options)
}

// Start starts an engine on a data folder, which it creates if need be, with
// the data that the last engine there left. Other processes reach it with [Connect].
func Start(dir string) (*Engine, error) {
	e, err := InMemory()
	if err != nil {
		return nil, err
	}
	if err := e.attach(dir); err != nil {
		return nil, errors.Join(fmt.Errorf("data folder %s: %w", dir, err), e.Close())
	}
	return e, nil
}

func (e *Engine) attach(dir string) (err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if e.lock, err = lockFolder(dir); err != nil {
		return err
	}
	if e.journal, err = e.server.db.restore(filepath.Join(dir, journalFile)); err != nil {
		return err
	}
	e.listener, err = listen(filepath.Join(dir, endpointFile), e.server.serve)
	return err
}

// lockFolder takes a lock that the kernel frees when the process ends, however it ends.
func lockFolder(dir string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("%w there; stop it, or use a Redis server to run several nodes", ErrRunning)
		}
		return nil, fmt.Errorf("lock: %w", err)
	}
	return file, nil
}

// Client returns the engine's own client, which [Engine.Close] closes.
func (e *Engine) Client() *redis.Client { return e.client }

// Close stops the engine and frees its data folder. Later calls do nothing.
func (e *Engine) Close() (err error) {
	e.closeOnce.Do(func() {
		e.client.Close()
		if e.listener != nil {
			err = e.listener.close()
		}
		e.server.close()
		if e.journal != nil {
			err = errors.Join(err, e.journal.close())
		}
		if e.lock != nil {
			// Closing alone would leave the lock with a child that is between fork and exec.
			err = errors.Join(err, syscall.Flock(int(e.lock.Fd()), syscall.LOCK_UN), e.lock.Close())
		}
	})
	return err
}

func clientOptions(dial func(context.Context) (net.Conn, error)) *redis.Options {
	return &redis.Options{
		Addr:                     "embedded",
		Dialer:                   func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		ContextTimeoutEnabled:    true,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
}
