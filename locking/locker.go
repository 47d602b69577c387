// Package locking has distributed locks on Redis: fair, fenced, renewed by a
// watchdog, and re-entrant by context.
//
// A [Request] names keys, and a [Spec] makes one from a function's argument.
// A [Locker] grants it, all or nothing, as a [Hold], whose context is cancelled
// if the keys may have been lost.
package locking

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/watchdog"
)

const (
	defaultWatchdog = 30 * time.Second
	defaultWait     = 5 * time.Second
	shortestLease   = 10 * time.Millisecond
)

// Config configures a [Locker]. Its zero value is ready for use.
type Config struct {
	// Namespace keeps applications on one Redis apart. The default is "lockstep".
	Namespace string
	// Node names this process to operators. The default is the host's name.
	Node string
	// Watchdog is the lease of a hold without a fixed one, renewed every third of
	// it. The keys of a dead process are free after this long. The default is 30 s.
	Watchdog time.Duration
	// Wait is how long a request waits unless it says otherwise. The default is 5 s.
	Wait time.Duration
	// Partitions is the number of hash slots that a new namespace is spread
	// over: 1 by default, and 16 on Redis Cluster. It cannot change later.
	Partitions int
	// MinReplicas is how many replicas must have a grant, renewal or job before
	// it counts. By default it is one while the primary has any.
	MinReplicas int
	// Logger is silent by default.
	Logger *zap.Logger
	// Observe, if set, is told of every wait and hold. It must be quick.
	Observe func(Event)
}

// A Locker grants holds. It is safe for concurrent use, and one is enough for a process.
type Locker struct {
	store    *store.Store
	quorum   *quorum // set by NewQuorum; store is then its first server's
	config   Config
	watchdog watchdog.Watchdog
}

// New returns a locker on a client that stays the caller's. It does not reach
// Redis before its first use.
func New(rdb redis.UniversalClient, config Config) (*Locker, error) {
	config.Watchdog = cmp.Or(config.Watchdog, defaultWatchdog)
	config.Wait = cmp.Or(config.Wait, defaultWait)
	if config.Watchdog < shortestLease {
		return nil, fmt.Errorf("locking: a watchdog lease of %v is below the least of %v", config.Watchdog, shortestLease)
	}
	s, err := store.New(rdb, store.Config{
		Namespace:   config.Namespace,
		Node:        config.Node,
		Partitions:  config.Partitions,
		MinReplicas: config.MinReplicas,
		Logger:      config.Logger,
	})
	if err != nil {
		return nil, fmt.Errorf("locking: %w", err)
	}
	return &Locker{store: s, config: config}, nil
}

// Check reaches Redis, and fails if it could evict Lockstep's keys or holds the
// namespace in another format. Any first use makes the same checks.
func (l *Locker) Check(ctx context.Context) error {
	if l.quorum != nil {
		return l.quorum.open(ctx)
	}
	_, err := l.store.Open(ctx)
	return err
}

// Close stops all background work. Holds that are left are lost, and their keys
// are free when their leases end. The Redis client stays open.
func (l *Locker) Close() {
	l.watchdog.Close()
	if l.quorum != nil {
		l.quorum.close()
		return
	}
	l.store.Close()
}

// Do runs work while holding the keys of a request, and frees them when it
// returns or panics. If the hold was lost meanwhile, the error is [ErrLost] too.
func (l *Locker) Do(ctx context.Context, request Request, work func(context.Context) error) (err error) {
	hold, err := l.Acquire(ctx, request)
	if err != nil {
		return err
	}
	defer func() {
		// Any other failure to release heals by itself, and the work is done.
		if lost := hold.Release(ctx); errors.Is(lost, ErrLost) && !errors.Is(err, ErrLost) {
			err = errors.Join(err, lost)
		}
	}()
	return work(hold.Context())
}
