package txsync_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

// child registers a function to run on a node in a process of its own.
func child(name string, run func(n *node, arg string) error) func(e *env, arg string) *testenv.Process {
	start := testenv.Child(name, func(args []string) error {
		config := locking.Config{Namespace: args[1], Partitions: testenv.Partitions(), Watchdog: time.Second}
		locker, err := locking.New(redis.NewClient(&redis.Options{Addr: args[0]}), config)
		if err != nil {
			return err
		}
		n := &node{locker: locker, client: jobs.NewClient(locker)}
		if n.db, _, err = connect(n.client, args[2], args[3], txsync.Config{}); err != nil {
			return err
		}
		return errors.Join(n.db.Check(context.Background()), run(n, args[4]))
	})
	return func(e *env, arg string) *testenv.Process {
		return start(e, e.redis.Addr, e.namespace, e.backend, e.source, arg)
	}
}

var pausedHolder = child("paused holder", func(n *node, where string) error {
	pause := func(here string) {
		if here == where {
			resumed := make(chan os.Signal, 1)
			signal.Notify(resumed, syscall.SIGCONT)
			fmt.Println("pausing")
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			<-resumed
		}
	}
	err := n.locker.Do(context.Background(), locking.Exclusive("sku:1"), func(ctx context.Context) error {
		pause("before")
		return n.db.Run(ctx, func(ctx context.Context, tx *testTx) error {
			quantity, err := tx.SQL.stock(ctx, 1)
			pause("inside")
			return errors.Join(err, tx.SQL.do(context.WithoutCancel(ctx), "UPDATE stock SET quantity = %d WHERE sku = 1", quantity+100))
		})
	})
	fmt.Println("lost:", errors.Is(err, locking.ErrLost), err)
	return nil
})

func increment(ctx context.Context, tx *testTx) error { return tx.SQL.add(ctx, 1, 1) }

func TestAPausedHolderNeverCommitsAfterItsSuccessor(t *testing.T) {
	for _, where := range []string{"before", "inside"} {
		t.Run(where, func(t *testing.T) {
			on(t, backends, func(e *env) {
				// SQLite's own wait cannot be interrupted.
				source := strings.Replace(e.source, "busy_timeout(30000)", "busy_timeout(100)", 1)
				impatient := e.newNode(setup{source: source, config: txsync.Config{FenceWait: 100 * time.Millisecond}})
				e.check(impatient.db.Check(e.ctx))
				holder := pausedHolder(e, where)
				holder.AwaitOutput(e, "pausing")
				if where == "inside" {
					e.is(impatient.locked(e.ctx, "sku:1", increment), txsync.ErrConflict)
					holder.Resume()
				}
				e.check(e.locked(e.ctx, "sku:1", increment))
				holder.Resume()
				holder.AwaitOutput(e, "lost: true")
				e.equal("the row", e.stock(1), 1)
			})
		})
	}
}

// staleHold returns the context of a hold that Redis has forgotten, unknown to its holder.
func (e *env) staleHold(key string, config txsync.Config) context.Context {
	e.redis = testenv.NewRedis(e)
	e.node = e.newNode(setup{locks: locking.Config{Watchdog: time.Hour}, config: config})
	hold, err := e.locker.Acquire(e.ctx, locking.Exclusive(key))
	e.check(err)
	e.check(e.redis.Do("FLUSHALL").Err())
	return hold.Context()
}

func TestAHolderThatRedisForgotCannotCommitAfterItsSuccessor(t *testing.T) {
	on(t, backends, func(e *env) {
		key := strings.Repeat("\x00'\xff\\", 256)
		stale := e.staleHold(key, txsync.Config{})
		e.check(e.locked(e.ctx, key, noting(2)))
		e.is(e.db.Run(stale, noting(1)), txsync.ErrFenced)
		e.equal("notes", e.notes(), []int{2})
	})
}

func TestASuccessorWaitsForATransactionThatRedisForgot(t *testing.T) {
	on(t, backends, func(e *env) {
		stale := e.staleHold("sku:1", txsync.Config{FenceWait: 200 * time.Millisecond})
		e.check(e.db.Run(stale, func(ctx context.Context, tx *testTx) error {
			e.is(e.locked(e.ctx, "sku:1", noting(1)), txsync.ErrConflict)
			return nil
		}))
	})
}

// InnoDB may keep the row lock of an undone savepoint, so only PostgreSQL lets the successor in.
func TestAKeyTakenInsideAnUndoneSavepointStaysFenced(t *testing.T) {
	on(t, []string{"postgres", "pgx"}, func(e *env) {
		e.redis = testenv.NewRedis(e)
		n := e.newNode(setup{locks: locking.Config{Watchdog: time.Hour}})
		e.is(n.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			e.check(tx.SQL.do(ctx, "SAVEPOINT own"))
			e.check(n.locker.Do(ctx, locking.Exclusive("a"), nothing))
			e.check(tx.SQL.do(ctx, "ROLLBACK TO SAVEPOINT own"))
			e.check(e.redis.Do("FLUSHALL").Err())
			e.check(n.locked(e.ctx, "a", noting(2)))
			return tx.SQL.note(ctx, 1)
		}), txsync.ErrFenced)
	})
}

func TestALostHoldAbortsATransactionThatIgnoresItsContext(t *testing.T) {
	on(t, backends, func(e *env) {
		n := e.newNode(setup{locks: locking.Config{Watchdog: time.Second}})
		e.is(n.locked(e.ctx, "sku:1", func(ctx context.Context, tx *testTx) error {
			e.check(tx.SQL.add(ctx, 1, 100))
			_, err := e.locker.Revoke(e.ctx, "sku:1", "")
			e.check(err)
			e.check(n.locked(e.ctx, "sku:1", increment))
			return nil
		}), locking.ErrLost)
		e.equal("the row", e.stock(1), 1)
	})
}

func TestALiveHolderThatIsRefusedLiftsTheTokens(t *testing.T) {
	on(t, backends, func(e *env) {
		e.check(e.locked(e.ctx, "a", noting(1)))
		e.exec("UPDATE lockstep_fences SET token = token + 86400000000")
		e.is(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			e.is(e.locker.Do(ctx, locking.Exclusive("a", "b"), nothing), txsync.ErrFenced)
			return tx.SQL.note(ctx, 2)
		}), txsync.ErrFenced)
		e.check(e.locked(e.ctx, "a", noting(3)))
		e.equal("notes", e.notes(), []int{1, 3})
	})
}

func TestAnEqualTokenPassesOnlyFromTheSameHold(t *testing.T) {
	on(t, backends, func(e *env) {
		e.check(e.locker.Do(e.ctx, locking.Exclusive("a", "b"), func(ctx context.Context) error {
			e.check(e.db.Run(ctx, noting(1)))
			e.check(e.db.Run(ctx, noting(2)))
			e.exec("UPDATE lockstep_fences SET hold = 'another'")
			e.is(e.db.Run(ctx, noting(3)), txsync.ErrFenced)
			return nil
		}))
		e.equal("notes", e.notes(), []int{1, 2})
	})
}

func TestOnlyExclusiveKeysAreFencedAndEachApart(t *testing.T) {
	on(t, backends, func(e *env) {
		keys := []string{"a", "A", "a ", "库存"}
		for i := range 996 {
			keys = append(keys, fmt.Sprint(strings.Repeat("k", 1000), i))
		}
		e.check(e.locker.Do(e.ctx, locking.Exclusive(keys...), func(ctx context.Context) error {
			return e.locker.Do(ctx, locking.Shared("catalog"), func(ctx context.Context) error { return e.db.Run(ctx, noting(1)) })
		}))
		e.check(e.newNode(setup{locks: locking.Config{Namespace: e.namespace + "库"}}).locked(e.ctx, "a", noting(2)))
		e.equal("fence rows", e.count("lockstep_fences"), 1001)
	})
}
