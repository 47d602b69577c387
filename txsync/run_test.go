package txsync_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

// The fence is off, so that only the late release keeps the count right.
func TestKeysTakenInsideAreFreedOnlyAfterTheCommit(t *testing.T) {
	on(t, backends, func(e *env) {
		n := e.newNode(setup{config: txsync.Config{NoFence: true}})
		var commits atomic.Int32
		var workers sync.WaitGroup
		for i := range 20 {
			workers.Go(func() {
				err := n.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
					err := n.locker.Do(ctx, locking.Exclusive("sku:1"), func(ctx context.Context) error { return tx.SQL.add(ctx, 1, 1) })
					if err == nil && !e.held("sku:1") {
						e.Error("the key is free before the commit")
					}
					if i%4 == 0 {
						return errors.Join(err, errNo)
					}
					if i%4 == 1 {
						time.Sleep(50 * time.Millisecond)
					}
					return err
				})
				if err == nil {
					commits.Add(1)
				} else {
					e.is(err, errNo)
				}
			})
		}
		workers.Wait()
		e.equal("commits", commits.Load(), 15)
		e.equal("the row", e.stock(1), 15)
		e.equal("held", e.held("sku:1"), false)
	})
}

// This is what Run prevents. SQLite, with its one writer, refuses the second transaction by itself.
func TestPlainTransactionsLoseUpdatesWhenTheKeyIsFreedBeforeTheCommit(t *testing.T) {
	on(t, []string{"postgres", "mysql"}, func(e *env) {
		read := make(chan struct{}, 2)
		increment := func() *sql.Tx {
			tx, err := e.audit.BeginTx(e.ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
			if err == nil {
				err = e.locker.Do(e.ctx, locking.Exclusive("sku:1"), func(ctx context.Context) error {
					var n int
					err := tx.QueryRowContext(ctx, "SELECT quantity FROM stock WHERE sku = 1").Scan(&n)
					read <- struct{}{}
					_, failed := tx.ExecContext(ctx, fmt.Sprintf("UPDATE stock SET quantity = %d WHERE sku = 1", n+1))
					return errors.Join(err, failed)
				})
			}
			e.is(err, nil)
			return tx
		}
		first := increment()
		<-read
		second := async(func() error { return increment().Commit() })
		testenv.Receive(e, read)
		e.check(errors.Join(first.Commit(), <-second))
		e.equal("the row after two increments", e.stock(1), 1)
	})
}

func TestAHoldReleasedInsideLastsUntilTheEndAndCanBeAskedForAgain(t *testing.T) {
	on(t, backends, func(e *env) {
		hold, err := e.locker.Acquire(e.ctx, locking.Exclusive("a"))
		e.check(err)
		err = e.db.Run(context.WithoutCancel(hold.Context()), func(ctx context.Context, tx *testTx) error {
			e.check(hold.Release(ctx))
			e.equal("held", e.held("a"), true)
			e.check(e.locker.Do(ctx, locking.Exclusive("a"), nothing))
			return tx.SQL.note(ctx, 1)
		})
		e.check(err)
		e.equal("held afterwards", e.held("a"), false)
		e.equal("notes", e.notes(), []int{1})
	})
}

func TestAReadBeforeTheLockHidesNoWrite(t *testing.T) {
	on(t, servers, func(e *env) {
		add := func(ctx context.Context, tx *testTx) error { return tx.SQL.add(ctx, 1, 1) }
		e.check(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			_, err := tx.SQL.stock(ctx, 1)
			e.check(err)
			e.check(e.locked(e.ctx, "sku:1", add))
			return e.locked(ctx, "sku:1", add)
		}))
		e.equal("the row", e.stock(1), 2)
	})
}

func TestStricterLevelsRefuseALateKey(t *testing.T) {
	on(t, backends, func(e *env) {
		for _, level := range []sql.IsolationLevel{sql.LevelRepeatableRead, sql.LevelSerializable} {
			e.is(e.locked(e.ctx, "early", func(ctx context.Context, tx *testTx) error {
				e.check(tx.SQL.note(ctx, 1))
				e.check(e.locker.Do(ctx, locking.Exclusive("early"), nothing))
				e.is(e.locker.Do(ctx, locking.Shared("late"), nothing), txsync.ErrLateKey)
				return nil
			}, txsync.Isolation(level)), txsync.ErrLateKey)
			e.check(e.locked(e.ctx, "early", noting(2), txsync.Isolation(level)))
		}
		e.equal("notes", e.notes(), []int{2, 2})
		e.check(e.db.Run(e.ctx, func(ctx context.Context, _ *testTx) error {
			e.equal("joined a weaker level", e.db.Run(ctx, noting(3), txsync.Isolation(sql.LevelSerializable)) == nil, false)
			return nil
		}))
	})
}

func TestEveryWayOutRollsBackAndFreesTheKeys(t *testing.T) {
	on(t, backends, func(e *env) {
		for name, leave := range map[string]func(cancel func()) error{
			"error":  func(func()) error { return errNo },
			"panic":  func(func()) error { panic(errNo) },
			"exit":   func(func()) error { runtime.Goexit(); return nil },
			"cancel": func(cancel func()) error { cancel(); return nil },
		} {
			var events []string
			var err error
			var leaked *testTx
			var goroutine sync.WaitGroup
			goroutine.Add(1)
			go func() {
				defer goroutine.Done()
				defer func() { e.equal(name+" panics", recover() == errNo, name == "panic") }() //nolint:errorlint // the very value
				ctx, cancel := context.WithCancel(e.ctx)
				defer cancel()
				err = e.db.Run(ctx, func(ctx context.Context, tx *testTx) error {
					leaked = tx
					tx.AfterCommit(func(context.Context) { events = append(events, "commit") })
					tx.AfterRollback(func(ctx context.Context) {
						e.is(ctx.Err(), nil)
						events = append(events, "rollback")
					})
					e.is(e.locked(ctx, "a", noting(1)), nil)
					return leave(cancel)
				})
			}()
			goroutine.Wait()
			e.is(err, map[string]error{"error": errNo, "cancel": context.Canceled}[name])
			e.equal(name+": callbacks", events, []string{"rollback"})
			e.equal(name+": held", e.held("a"), false)
			e.equal(name+": the ended handle works", leaked.SQL.note(e.ctx, 2) == nil, false)
		}
		e.equal("notes", e.notes(), []int{})
	})
}

func TestAfterCommitSeesTheCommitAndFreeKeys(t *testing.T) {
	on(t, backends, func(e *env) {
		e.check(e.db.Run(e.ctx, func(ctx context.Context, _ *testTx) error {
			return e.locked(ctx, "a", func(ctx context.Context, tx *testTx) error {
				tx.AfterRollback(func(context.Context) { e.Error("AfterRollback was called") })
				tx.AfterCommit(func(ctx context.Context) {
					e.equal("notes and held", []any{e.notes(), e.held("a")}, "[[1] false]")
					e.check(e.db.Run(ctx, noting(2)))
				})
				return tx.SQL.note(ctx, 1)
			})
		}))
		e.equal("notes", e.notes(), []int{1, 2})
	})
}

func TestAJoinedRunThatFailsStopsTheCommit(t *testing.T) {
	on(t, backends, func(e *env) {
		other := txsync.Map(e.db, func(c conn) *conn { return &c })
		e.is(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			e.is(other.Run(ctx, func(ctx context.Context, tx *txsync.Tx[*conn]) error { return errors.Join(tx.SQL.note(ctx, 1), errNo) }), errNo)
			return tx.SQL.note(ctx, 2)
		}), errNo)
		e.equal("notes", e.notes(), []int{})
	})
}

func TestASavepointUndoesOnlyItsOwnWork(t *testing.T) {
	on(t, backends, func(e *env) {
		var events []string
		watch := func(tx *testTx, name string) {
			tx.AfterCommit(func(context.Context) { events = append(events, name+" committed") })
			tx.AfterRollback(func(context.Context) { events = append(events, name+" undone") })
		}
		e.check(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			e.check(tx.SQL.note(ctx, 1))
			err := e.db.Run(ctx, func(ctx context.Context, tx *testTx) error {
				watch(tx, "bad")
				e.check(e.locked(ctx, "a", noting(2)))
				_ = e.db.Run(ctx, func(ctx context.Context, tx *testTx) error { return tx.SQL.do(ctx, "INSERT INTO stock VALUES (1, 1)") })
				return nil
			}, txsync.Savepoint())
			e.equal("the savepoint succeeded", err == nil, false)
			return tx.Savepoint(ctx, func(ctx context.Context) error {
				watch(tx, "good")
				return tx.SQL.note(ctx, 3)
			})
		}))
		e.equal("notes", e.notes(), []int{1, 3})
		e.equal("callbacks", events, []string{"bad undone", "good committed"})
		e.equal("fence rows", e.count("lockstep_fences"), 1)
	})
}

func TestATransactionThatTheServerHasEndedIsNotReportedAsCommitted(t *testing.T) {
	on(t, backends, func(e *env) {
		statements := []string{"ROLLBACK", "SELECT * FROM missing"}
		switch e.backend {
		case "postgres":
			statements = statements[1:] // PostgreSQL ends none by itself, and database/sql does not show a ROLLBACK by hand
		case "mysql", "sqlite":
			statements = statements[:1] // as after a deadlock or an interruption; other errors end nothing there
		}
		for _, statement := range statements {
			err := e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
				e.check(tx.SQL.note(ctx, 1))
				_ = tx.SQL.exec(ctx, statement)
				return nil
			})
			if err == nil || errors.Is(err, txsync.ErrUnknown) {
				e.Errorf("after %s: %v", statement, err)
			}
		}
		e.check(e.db.Run(e.ctx, noting(2)))
		e.equal("notes", e.notes(), []int{2})
	})
}

func TestARefusedCommitIsAPlainFailure(t *testing.T) {
	on(t, []string{"postgres", "pgx", "sqlite"}, func(e *env) {
		n := e.node
		if e.backend == "sqlite" {
			n = e.newNode(setup{source: e.source + "&_pragma=foreign_keys(1)"})
		}
		e.exec("CREATE TABLE lines (sku integer REFERENCES stock DEFERRABLE INITIALLY DEFERRED)")
		undone := false
		err := n.locked(e.ctx, "a", func(ctx context.Context, tx *testTx) error {
			tx.AfterRollback(func(context.Context) { undone = true })
			e.check(tx.SQL.do(ctx, "INSERT INTO lines VALUES (9)"))
			return nil
		})
		if err == nil || errors.Is(err, txsync.ErrUnknown) || !undone {
			e.Errorf("error %v, undone %v", err, undone)
		}
		e.check(n.locked(e.ctx, "a", noting(1)))
	})
}

func TestAnUnansweredCommitFreesItsKeysOnlyOnceItIsOver(t *testing.T) {
	on(t, servers, func(e *env) {
		proxy, source := e.proxied()
		n := e.newNode(setup{source: source, locks: locking.Config{Watchdog: time.Hour}})
		lose := func(key string, drop func(string) <-chan struct{}, then func()) {
			e.is(n.locked(e.ctx, key, func(ctx context.Context, tx *testTx) error {
				tx.AfterCommit(func(context.Context) { e.Error("AfterCommit was called") })
				tx.AfterRollback(func(context.Context) { e.Error("AfterRollback was called") })
				defer then()
				defer drop(e.commit())
				return tx.SQL.note(ctx, len(key))
			}), txsync.ErrUnknown)
		}
		lose("a", proxy.DropReply, func() {})
		lose("bb", proxy.DropRequest, func() {})
		lose("ccc", proxy.DropReply, proxy.Refuse)
		e.equal("notes", e.notes(), []int{1, 3})
		e.equal("held", []bool{e.held("a"), e.held("bb"), e.held("ccc")}, []bool{false, false, true})
	})
}

func TestADeadlockIsAConflict(t *testing.T) {
	on(t, servers, func(e *env) {
		var both sync.WaitGroup
		both.Add(2)
		cross := func(first, second int) <-chan error {
			return async(func() error {
				return e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
					if e.backend != "mysql" {
						e.is(tx.SQL.do(ctx, "SET LOCAL deadlock_timeout = 10"), nil)
					}
					e.is(tx.SQL.add(ctx, first, 1), nil)
					both.Done()
					both.Wait()
					return tx.SQL.add(ctx, second, 1)
				})
			})
		}
		a, b := cross(1, 2), cross(2, 1)
		e.is(errors.Join(<-a, <-b), txsync.ErrConflict)
		e.equal("rows", []int{e.stock(1), e.stock(2)}, []int{1, 1})
	})
}
