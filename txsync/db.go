// Package txsync ties holds and jobs to SQL transactions, on PostgreSQL, MySQL,
// MariaDB and SQLite. It links no driver.
//
// [DB.Run] frees keys only after its transaction has ended, and fences them in
// the database. [Handle] makes a job's SQL effects happen once, however often it
// is delivered. A job enqueued on a [Tx] is sent only if that commits.
package txsync

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// Config configures a [DB]. Its zero value is ready for use.
type Config struct {
	// Isolation is READ COMMITTED by default, on MySQL too: an older snapshot
	// would hide the last holder's writes.
	Isolation sql.IsolationLevel
	// FenceWait is how long a transaction waits for an earlier one on the same
	// keys or job, whose process may be paused. The default is 5 s.
	FenceWait time.Duration
	// NoFence leaves it to Redis alone to keep transactions apart.
	NoFence bool
	// PruneAfter is the least age at which [DB.Maintain] removes fence rows and
	// the records of jobs that Redis no longer has. The default is 1 h.
	PruneAfter time.Duration
	// ManualSchema makes missing tables an error. See [DDL].
	ManualSchema bool
}

// A DB runs transactions whose handle is a T. It is safe for concurrent use.
// Make one for each database, and [Map] it to other handles.
type DB[T any] struct {
	*database
	handle func(backend.Tx) T
}

// A database is a [DB] without the type of its handle.
type database struct {
	client    *jobs.Client
	begin     backend.Begin
	config    Config
	log       *zap.Logger
	namespace string // escaped

	dialect   atomic.Pointer[dialect] // set once the tables are known to be there
	preparing chan struct{}
	writer    chan struct{} // SQLite's one writer, in order of arrival
	expected  chan struct{} // an outbox row may soon be committed by someone else
}

// New returns a DB on a pool that stays the caller's. It finds out which
// database that is, and makes its tables, on first use.
func New(client *jobs.Client, pool *sql.DB, config Config) (*DB[*sql.Tx], error) {
	if pool == nil {
		return nil, errors.New("txsync: the pool is nil")
	}
	return On[*sql.Tx](client, backend.Standard(pool), config)
}

// On returns a DB on another SQL library. It is for Lockstep's own packages.
func On[T any](client *jobs.Client, begin backend.Begin, config Config) (*DB[T], error) {
	config.Isolation = cmp.Or(config.Isolation, sql.LevelReadCommitted)
	config.FenceWait = cmp.Or(config.FenceWait, 5*time.Second)
	config.PruneAfter = cmp.Or(config.PruneAfter, time.Hour)
	switch err := checkIsolation(config.Isolation); {
	case err != nil:
		return nil, fmt.Errorf("txsync: %w", err)
	case client == nil:
		return nil, errors.New("txsync: the client is nil")
	case config.FenceWait < 0 || config.PruneAfter < 0:
		return nil, errors.New("txsync: FenceWait and PruneAfter cannot be negative")
	}
	store := client.Locker().Store()
	db := &database{
		client: client, begin: begin, config: config, log: store.Log, namespace: escape(store.Namespace),
		preparing: make(chan struct{}, 1), writer: make(chan struct{}, 1), expected: make(chan struct{}, 1),
	}
	return &DB[T]{db, func(tx backend.Tx) T { return tx.Handle().(T) }}, nil
}

// Map returns the same database with another handle, such as sqlc's queries or
// a GORM session. Transactions of the two nest in each other.
func Map[T, U any](db *DB[T], mapping func(T) U) *DB[U] {
	return &DB[U]{db.database, func(tx backend.Tx) U { return mapping(db.handle(tx)) }}
}

func checkIsolation(level sql.IsolationLevel) error {
	if level != sql.LevelReadCommitted && level != sql.LevelRepeatableRead && level != sql.LevelSerializable {
		return fmt.Errorf("the isolation level must be Read Committed, Repeatable Read or Serializable, not %v", level)
	}
	return nil
}

// A session is an open transaction of the database's own dialect.
type session struct {
	backend.Tx
	*dialect
	leave func() // to be called when it has ended
}

// open begins a transaction. It is SQLite's only writer once it has run the dialect's first statements.
func (db *database) open(ctx context.Context, level sql.IsolationLevel) (s session, err error) {
	if s.dialect, err = db.prepare(ctx); err != nil {
		return s, err
	}
	s.leave = func() {}
	if s.name == SQLite {
		// SQLite's own waiting polls, and lets newcomers go first.
		select {
		case db.writer <- struct{}{}:
		case <-time.After(db.config.FenceWait):
			return s, db.waitError()
		case <-ctx.Done():
			return s, context.Cause(ctx)
		}
		level, s.leave = sql.LevelDefault, sync.OnceFunc(func() { <-db.writer })
	}
	if s.Tx, err = db.begin(ctx, level); err != nil {
		s.leave()
	}
	return s, err
}

// chore runs a transaction of this package's own, which retains nothing.
func (db *database) chore(ctx context.Context, work func(context.Context, session) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, err := db.open(ctx, sql.LevelReadCommitted)
	if err != nil {
		return err
	}
	defer s.leave()
	if err = s.Do(ctx, s.first...); err == nil {
		err = work(ctx, s)
	}
	return finish(ctx, s.Tx, err)
}

// patience bounds commits, rollbacks and chores, so that a silent server holds no key for ever.
const patience = 30 * time.Second

// finish commits, or rolls back after an error, whether or not ctx has ended.
func finish(ctx context.Context, tx backend.Tx, err error, last ...backend.Statement) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if err != nil {
		tx.Rollback(ctx)
		return err
	}
	if err := tx.Commit(ctx, last...); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	return nil
}
