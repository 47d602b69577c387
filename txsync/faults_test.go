package txsync_test

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

func TestNothingCommitsAfterASwallowedDeadlock(t *testing.T) {
	on(t, []string{"mysql"}, func(e *env) {
		e.audit.SetMaxOpenConns(2)
		db, err := txsync.New(e.client, e.audit, txsync.Config{})
		e.check(err)
		e.check(db.Check(e.ctx))
		var both sync.WaitGroup
		both.Add(2)
		cross := func(first, second int) <-chan error {
			return async(func() error {
				return db.Run(e.ctx, func(ctx context.Context, tx *txsync.Tx[*sql.Tx]) error {
					const update = "UPDATE stock SET quantity = quantity + 1 WHERE sku = ?"
					_, err := tx.SQL.ExecContext(ctx, update, first)
					both.Done()
					both.Wait()
					_, _ = tx.SQL.ExecContext(ctx, update, second)
					_, noted := tx.SQL.ExecContext(ctx, "INSERT INTO notes VALUES (?)", first)
					return errors.Join(err, noted)
				})
			})
		}
		a, b := cross(1, 2), cross(2, 1)
		if first, second := <-a, <-b; (first == nil) == (second == nil) {
			e.Errorf("got %v and %v, want one error", first, second)
		}
		e.equal("notes", e.count("notes"), 1)
		for range 2 {
			conn, err := e.audit.Conn(e.ctx)
			e.check(err)
			e.Cleanup(func() { _ = conn.Close() })
			var autocommit bool
			e.check(conn.QueryRowContext(e.ctx, "SELECT @@autocommit").Scan(&autocommit))
			e.equal("autocommit of a pooled connection", autocommit, true)
		}
	})
}

func TestAQuorumLockIsRetainedButNotFenced(t *testing.T) {
	on(t, []string{"sqlite"}, func(e *env) {
		var clients []redis.UniversalClient
		for range 3 {
			clients = append(clients, testenv.NewRedis(e).Client(e))
		}
		quorum, err := locking.NewQuorum(clients, locking.Config{Wait: testenv.Patience})
		e.check(err)
		e.Cleanup(quorum.Close)
		key := locking.Exclusive("a")
		e.check(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			e.check(quorum.Do(ctx, key, func(ctx context.Context) error { return tx.SQL.note(ctx, 1) }))
			e.is(quorum.Do(e.ctx, key.Wait(locking.NoWait), nothing), locking.ErrBusy)
			return quorum.Do(ctx, key.Wait(locking.NoWait), nothing)
		}))
		e.is(quorum.Do(e.ctx, key, func(ctx context.Context) error {
			return e.db.Run(ctx, func(ctx context.Context, tx *testTx) error {
				defer quorum.Close() // loses the hold
				return tx.SQL.note(ctx, 2)
			})
		}), locking.ErrLost)
		e.equal("notes and fences", []any{e.notes(), e.count("lockstep_fences")}, "[[1] 0]")
	})
}
