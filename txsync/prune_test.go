package txsync_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

// age makes every row two hours older.
func (e *env) age() {
	for _, table := range []string{"fences", "records", "outbox"} {
		e.exec("UPDATE lockstep_%s SET touched = touched - 7200000", table)
	}
}

func TestARecordIsPrunedOnlyOnceItIsOldAndItsJobIsGone(t *testing.T) {
	on(t, backends, func(e *env) {
		ids := e.order(buy, 600)
		e.runBatches(ids, func(_ context.Context, _ *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
			return make([]jobs.Outcome[int], len(batch)), nil
		})
		for _, id := range ids[300:] {
			e.check(e.client.Delete(e.ctx, id))
		}
		e.check(e.db.Prune(e.ctx))
		e.equal("young records", e.count("lockstep_records"), 600)
		e.age()
		e.check(e.newNode(setup{locks: locking.Config{Namespace: e.namespace + "x"}}).db.Prune(e.ctx))
		e.equal("records after another namespace has pruned", e.count("lockstep_records"), 600)
		e.check(e.db.Prune(e.ctx))
		e.equal("old records", e.count("lockstep_records"), 300)
	})
}

func TestAnOutboxRowIsPrunedOnlyLongAfterItWasSent(t *testing.T) {
	on(t, backends, func(e *env) {
		e.check(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			_, err := ship.Enqueue(ctx, tx, 1, jobs.WithID("a/b"))
			return err
		}))
		e.check(e.client.Delete(e.ctx, "a/b"))
		prune := func(when, want string) {
			e.check(e.db.Prune(e.ctx))
			known, err := e.client.Exist(e.ctx, []jobs.ID{"a/b"})
			e.check(err)
			e.equal("rows and remembered "+when, []any{e.count("lockstep_outbox"), known[0]}, want)
		}
		e.age()
		prune("while unsent", "[1 true]")
		e.relayed()
		prune("just after sending", "[1 true]")
		e.age()
		prune("long after", "[0 false]")
	})
}

func TestPruningFencesPassesOverRowsInUse(t *testing.T) {
	on(t, servers, func(e *env) {
		var keys []string
		for i := range 600 {
			keys = append(keys, fmt.Sprint(i))
		}
		e.check(e.locker.Do(e.ctx, locking.Exclusive(keys...), func(ctx context.Context) error { return e.db.Run(ctx, noting(1)) }))
		e.check(e.db.Prune(e.ctx))
		e.equal("young rows", e.count("lockstep_fences"), 600)
		e.age()
		e.check(e.locked(e.ctx, "7", func(context.Context, *testTx) error { return e.db.Prune(e.ctx) }))
		e.equal("rows", e.count("lockstep_fences"), 1)
	})
}

func TestAHolderOlderThanAPrunedRowAsksRedis(t *testing.T) {
	on(t, backends, func(e *env) {
		stale := e.staleHold("a", txsync.Config{PruneAfter: 20 * time.Millisecond})
		e.check(e.locked(e.ctx, "a", noting(2)))
		e.background(e.db.Maintain)
		testenv.Eventually(e, "the row to be pruned", func() bool { return e.count("lockstep_fences") == 0 })
		e.is(e.db.Run(stale, noting(1)), locking.ErrLost)
		e.equal("notes", e.notes(), []int{2})
	})
}
