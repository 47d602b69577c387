package txsync_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

// The step is made to look dead after its handler has returned, as when its worker dies on its last attempt.
func TestADeadStepIsUndoneIfAndOnlyIfItHadCommitted(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 1")
		restock := jobs.Definition[int, jobs.None]{Name: "restock", Lock: buy.Lock}
		fail := jobs.Definition[int, int]{Name: "fail", Attempts: 1}
		checkout := workflow.Definition[int, int]{Name: "checkout", Steps: func(order workflow.Step[int]) workflow.Step[int] {
			return workflow.Then(workflow.Then(order, buy).Undo(restock), fail)
		}}
		steps := make(chan jobs.ID, 10)
		dying := func(ctx context.Context, job *jobs.Delivery, next func(context.Context) error) error {
			if job.Kind != buy.Name {
				return next(ctx)
			}
			steps <- job.ID
			return errors.Join(next(ctx), errNo)
		}
		worker := jobs.NewWorker(e.client, jobs.WorkerConfig{Middleware: []jobs.Middleware{dying}})
		e.check(errors.Join(
			workflow.Register(worker, checkout),
			jobs.Handle(worker, fail, func(context.Context, *jobs.Job[int]) (int, error) { return 0, errNo }),
			txsync.Handle(worker, e.db, buy, func(ctx context.Context, tx *testTx, job *jobs.Job[int]) (int, error) {
				left, err := sell(ctx, tx, job)
				return left, errors.Join(err, map[int]error{2: errNo}[job.Args])
			}),
			txsync.Handle(worker, e.db, restock, func(ctx context.Context, tx *testTx, _ *jobs.Job[int]) (jobs.None, error) {
				return nil, increment(ctx, tx)
			}),
		))
		e.background(worker.Run)
		var step jobs.ID
		for _, order := range []int{1, 2} {
			var id jobs.ID
			e.check(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) (err error) {
				id, err = checkout.Start(ctx, tx, order)
				return err
			}))
			_, err := checkout.Await(e.ctx, e.client, id)
			e.says(err, errNo.Error())
			e.equal("stock and notes", []any{e.stock(1), e.notes()}, "[1 [1]]")
			step = testenv.Receive(e, steps)
		}

		// A late delivery of the step that was given up cannot commit.
		late := e.newNode(setup{redis: testenv.NewRedis(e).Client(e)})
		worker = late.worker()
		e.check(txsync.Handle(worker, late.db, buy, sell))
		e.background(worker.Run)
		_, err := buy.Enqueue(e.ctx, late.client, 2, jobs.WithID(step))
		e.check(err)
		_, err = buy.Await(e.ctx, late.client, step)
		e.says(err, "given it up")
	})
}

func TestAStepsRecordOutlastsItsJobUntilItIsSettled(t *testing.T) {
	on(t, []string{"sqlite"}, func(e *env) {
		e.exec("UPDATE stock SET quantity = 1")
		checkout := workflow.Definition[int, int]{Name: "checkout", Steps: func(order workflow.Step[int]) workflow.Step[int] {
			return workflow.Then(order, buy)
		}}
		dying := func(ctx context.Context, job *jobs.Delivery, next func(context.Context) error) error {
			return errors.Join(next(ctx), map[string]error{buy.Name: errNo}[job.Kind])
		}
		worker := jobs.NewWorker(e.client, jobs.WorkerConfig{Middleware: []jobs.Middleware{dying}})
		e.check(errors.Join(workflow.Register(worker, checkout), txsync.Handle(worker, e.db, buy, sell)))
		asked, pruned := make(chan jobs.ID, 1), make(chan struct{})
		worker.Settle(buy.Name, func(_ context.Context, id jobs.ID) (json.RawMessage, bool, error) {
			asked <- id
			<-pruned
			return json.RawMessage("0"), true, nil
		})
		e.background(worker.Run)
		id, err := checkout.Start(e.ctx, e.client, 1)
		e.check(err)
		step := testenv.Receive(e, asked)
		e.is(e.client.Delete(e.ctx, step), nil)
		e.age()
		e.is(e.db.Prune(e.ctx), nil)
		close(pruned)
		e.equal("records while settling", e.count("lockstep_records"), 1)
		_, err = checkout.Await(e.ctx, e.client, id)
		e.check(err)
		e.age()
		e.check(e.db.Prune(e.ctx))
		e.equal("records after settling", e.count("lockstep_records"), 0)
	})
}
