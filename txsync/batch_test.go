package txsync_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

type batchHandler = func(context.Context, *testTx, []*jobs.Job[int]) ([]jobs.Outcome[int], error)

// runBatches returns the answers to some orders, and the orders that each call of the handler was given.
func (e *env) runBatches(ids []jobs.ID, handler batchHandler) (answers []string, calls [][]int) {
	var mu sync.Mutex
	worker := e.worker()
	e.check(txsync.HandleBatch(worker, e.db, buy, 100, func(ctx context.Context, tx *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
		var call []int
		for _, job := range batch {
			call = append(call, job.Args)
		}
		mu.Lock()
		calls = append(calls, call)
		mu.Unlock()
		return handler(ctx, tx, batch)
	}))
	stop := e.background(worker.Run)
	answers = e.answers(ids)
	stop()
	return answers, calls
}

func TestABatchCommitsOnlyTheWritesOfJobsThatSucceed(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 2")
		answers, calls := e.runBatches(e.order(buy, 5), func(ctx context.Context, tx *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
			outcomes := make([]jobs.Outcome[int], len(batch))
			for i, job := range batch {
				if job.Args == 1 {
					outcomes[i].Err = jobs.Permanent(errNo)
					e.is(tx.SQL.note(ctx, job.Args), nil)
				} else {
					outcomes[i].Result, outcomes[i].Err = sellAndShip(ctx, tx, job)
				}
			}
			return outcomes, nil
		})
		e.equal("answers", answers, "[1 dead 0 refused refused]")
		e.equal("calls", slices.CompactFunc(calls, slices.Equal), "[[0 1 2 3 4] [0] [1] [2] [3] [4]]")
		e.equal("notes and shipments", []any{e.notes(), e.shipments()}, "[[0 2] [0 2]]")
		e.equal("records", e.count("lockstep_records"), 4)
	})
}

func TestABatchGoesOnTogetherAfterOneRefusal(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 2")
		answers, calls := e.runBatches(e.order(buy, 3), sellAll)
		e.equal("answers, calls and notes", []any{answers, calls, e.notes()}, "[[1 0 refused] [[0 1 2] [0 1]] [0 1]]")
	})
}

func TestABatchThatFailsAsAWholeCostsTheInnocentNothing(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 5")
		answers, _ := e.runBatches(e.order(buy, 4), func(ctx context.Context, tx *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
			outcomes, _ := sellAll(ctx, tx, batch)
			if slices.ContainsFunc(batch, func(job *jobs.Job[int]) bool { return job.Args == 1 }) {
				return nil, tx.SQL.do(ctx, "SELECT * FROM missing")
			}
			if len(batch) == 1 && batch[0].Args == 3 {
				return nil, errSoldOut
			}
			return outcomes, nil
		})
		e.equal("answers", answers, "[4 dead 3 refused]")
		e.equal("notes and records", []any{e.notes(), e.count("lockstep_records")}, "[[0 2] 3]")
	})
}

func TestARefusalDoesNotOutliveTheSuccessThatCausedIt(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 1")
		answers, _ := e.runBatches(e.order(buy, 2), func(ctx context.Context, tx *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
			outcomes, _ := sellAll(ctx, tx, batch)
			if len(batch) == 1 && batch[0].Args == 0 {
				outcomes[0].Err = errNo
			}
			return outcomes, nil
		})
		e.equal("answers", answers, "[dead 0]")
		e.equal("notes", e.notes(), []int{1})
	})
}

func TestABatchLeavesOutJobsThatHaveCommitted(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 5")
		ids := e.order(buy, 2)
		e.runBatches(ids, sellAll)
		for n, id := range ids {
			e.check(e.client.Delete(e.ctx, id))
			_, err := buy.Enqueue(e.ctx, e.client, n, jobs.WithID(id))
			e.check(err)
		}
		id, err := buy.Enqueue(e.ctx, e.client, 2)
		e.check(err)
		answers, calls := e.runBatches(append(ids, id), sellAll)
		e.equal("answers and calls", []any{answers, calls}, "[[4 3 2] [[2]]]")
	})
}

func TestLargeResultsAreRecordedAndOversizedOnesRolledBack(t *testing.T) {
	on(t, backends, func(e *env) {
		def, worker := jobs.Definition[int, string]{Name: "large", Lock: buy.Lock}, e.worker()
		sizes := []int{1<<20 - 2, 1 << 20, 1}
		e.check(txsync.HandleBatch(worker, e.db, def, 10, func(ctx context.Context, tx *testTx, batch []*jobs.Job[int]) (outcomes []jobs.Outcome[string], _ error) {
			for _, job := range batch {
				outcomes = append(outcomes, jobs.Outcome[string]{Result: strings.Repeat("'", sizes[job.Args]), Err: tx.SQL.note(ctx, job.Args)})
			}
			return outcomes, nil
		}))
		ids, err := def.EnqueueAll(e.ctx, e.client, upTo(3))
		e.check(err)
		e.background(worker.Run)
		for n, id := range ids {
			_, err := def.Await(e.ctx, e.client, id)
			e.is(err, map[int]error{1: jobs.ErrDead}[n])
		}
		e.equal("notes", e.notes(), []int{0, 2})
		e.equal("records", e.numbers("SELECT length(outcome) FROM lockstep_records ORDER BY 1"), []int{4, 1<<20 + 1})
	})
}

func TestAJobIsNotRefusedOverWhatARefusedJobWrote(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 1")
		answers, _ := e.runBatches(e.order(buy, 3), func(ctx context.Context, tx *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
			outcomes, _ := sellAll(ctx, tx, batch)
			if batch[0].Args == 0 {
				outcomes[0].Err = errSoldOut // after it has taken the last unit
			}
			return outcomes, nil
		})
		e.equal("answers and notes", []any{answers, e.notes()}, "[[refused 0 refused] [1]]")
	})
}

// On PostgreSQL, every statement after a failed one fails too.
func TestOneJobsSQLErrorFailsNoOtherJob(t *testing.T) {
	on(t, backends, func(e *env) {
		answers, _ := e.runBatches(e.order(buy, 3), func(ctx context.Context, tx *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
			outcomes := make([]jobs.Outcome[int], len(batch))
			for i, job := range batch {
				outcomes[i].Err = tx.SQL.do(ctx, "DELETE FROM %s", []string{"missing", "notes", "notes"}[job.Args])
			}
			return outcomes, nil
		})
		e.equal("answers", answers, "[dead 0 0]")
	})
}

func TestRefusalsWithoutWritesShareOneCommit(t *testing.T) {
	on(t, backends, func(e *env) {
		answers, calls := e.runBatches(e.order(buy, 3), func(ctx context.Context, tx *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
			_, err := tx.SQL.stock(ctx, 1)
			return slices.Repeat([]jobs.Outcome[int]{{Err: errSoldOut}}, len(batch)), err
		})
		e.equal("answers and records", []any{answers, e.count("lockstep_records")}, "[[refused refused refused] 3]")
		e.equal("calls", slices.CompactFunc(calls, slices.Equal), "[[0 1 2]]")
	})
}

func TestAPermanentRejectionIsDeadAndCanBeRetried(t *testing.T) {
	on(t, []string{"sqlite"}, func(e *env) {
		ids := e.order(buy, 1)
		answers, _ := e.runBatches(ids, func(context.Context, *testTx, []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
			return nil, jobs.Permanent(jobs.Rejection("closed"))
		})
		e.equal("answers and records", []any{answers, e.count("lockstep_records")}, "[[dead] 0]")
		e.exec("UPDATE stock SET quantity = 1")
		e.check(e.client.Retry(e.ctx, ids[0]))
		answers, _ = e.runBatches(ids, sellAll)
		e.equal("answers after a retry", answers, "[0]")
	})
}

func TestAJobIsNotRefusedOverASuccessThatCannotBeStored(t *testing.T) {
	on(t, []string{"sqlite"}, func(e *env) {
		def, worker := jobs.Definition[int, string]{Name: "large", Lock: buy.Lock}, e.worker()
		e.check(txsync.HandleBatch(worker, e.db, def, 10, func(_ context.Context, _ *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[string], error) {
			outcomes := slices.Repeat([]jobs.Outcome[string]{{Err: errSoldOut}}, len(batch))
			outcomes[0] = jobs.Outcome[string]{Result: strings.Repeat("x", []int{1 << 20, 1}[batch[0].Args])} // the only unit
			return outcomes, nil
		}))
		ids, err := def.EnqueueAll(e.ctx, e.client, upTo(2))
		e.check(err)
		e.background(worker.Run)
		for n, id := range ids {
			_, err := def.Await(e.ctx, e.client, id)
			e.is(err, []error{jobs.ErrDead, nil}[n])
		}
	})
}
