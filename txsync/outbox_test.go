package txsync_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync/pgxsync"
)

func TestAJobIsSentIfAndOnlyIfItsTransactionCommits(t *testing.T) {
	on(t, backends, func(e *env) {
		enqueue := func(ctx context.Context, tx *testTx, n int) {
			_, err := ship.Enqueue(ctx, tx, n)
			e.check(err)
		}
		e.is(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error { enqueue(ctx, tx, 1); return errNo }), errNo)
		var ended *testTx
		e.check(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			enqueue(ctx, tx, 2)
			e.is(tx.Savepoint(ctx, func(ctx context.Context) error { enqueue(ctx, tx, 3); return errNo }), errNo)
			e.check(tx.SQL.do(ctx, "SAVEPOINT own"))
			enqueue(ctx, tx, 4)
			e.check(tx.SQL.do(ctx, "ROLLBACK TO SAVEPOINT own"))
			enqueue(ctx, tx, 5)
			e.equal("shipments before the commit", e.shipments(), []int{})
			ended = tx
			return nil
		}))
		e.equal("shipments", e.shipments(), []int{2, 5})
		e.relayed()
		e.equal("shipments after the relay", e.shipments(), []int{2, 5})
		_, err := ship.Enqueue(e.ctx, ended, 6)
		e.equal("an ended transaction took a job", err == nil, false)
	})
}

func TestTheRelayDoesNotBringBackAJobThatIsGone(t *testing.T) {
	on(t, backends, func(e *env) {
		const id = "a\xff'"
		e.check(e.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			_, err := ship.Enqueue(ctx, tx, 1, jobs.WithID(id))
			return err
		}))
		e.check(e.client.Delete(e.ctx, id))
		e.relayed()
		e.equal("shipments", e.shipments(), []int{})
	})
}

func TestTheRelaySendsInOrderWhatAnOutageLeftBehind(t *testing.T) {
	const orders = 600
	on(t, backends, func(e *env) {
		proxy := testenv.NewProxy(e, e.redis.Addr)
		n := e.newNode(setup{redis: proxy.Client(e)})
		proxy.Refuse()
		def := jobs.Definition[int, int]{Name: "ordered"}
		e.check(n.db.Run(e.ctx, func(ctx context.Context, tx *testTx) error {
			_, err := def.EnqueueAll(ctx, tx, upTo(orders), jobs.Priority(1), inOnePartition)
			return err
		}))
		e.exec("UPDATE lockstep_outbox SET body = 'torn' WHERE id = (SELECT id FROM (SELECT min(id) AS id FROM lockstep_outbox) AS oldest)")
		e.background(n.db.Maintain)
		proxy.Heal()
		e.relayed()

		ran := make(chan int, 2*orders)
		worker := jobs.NewWorker(e.client, jobs.WorkerConfig{Queues: map[string]int{jobs.DefaultQueue: 1}})
		e.check(jobs.Handle(worker, def, func(_ context.Context, job *jobs.Job[int]) (int, error) { ran <- job.Args; return 0, nil }))
		e.background(worker.Run)
		for want := 1; want < orders; want++ {
			if got := testenv.Receive(e, ran); got != want {
				e.Fatalf("job %d ran in place of %d", got, want)
			}
		}
		e.equal("rows set aside", e.count("lockstep_outbox WHERE state = 2"), 1)
	})
}

func inOnePartition(s *jobs.Submission) { s.ID = jobs.NewID("one") }

func TestACallersOwnTransactionCanEnqueue(t *testing.T) {
	on(t, backends, func(e *env) {
		e.check(e.db.Check(e.ctx))
		e.background(e.db.Maintain)
		begin := func() (to jobs.Enqueuer, commit, rollback func() error) {
			if e.backend != "pgx" {
				tx, err := e.audit.BeginTx(e.ctx, nil)
				e.check(err)
				return e.db.Outbox(tx), tx.Commit, tx.Rollback
			}
			conn, err := pgx.Connect(e.ctx, e.source)
			e.check(err)
			e.Cleanup(func() { _ = conn.Close(context.Background()) })
			tx, err := conn.Begin(e.ctx)
			e.check(err)
			return pgxsync.Outbox(e.db, tx), func() error { return tx.Commit(e.ctx) }, func() error { return tx.Rollback(e.ctx) }
		}
		to, _, rollback := begin()
		_, err := ship.Enqueue(e.ctx, to, 1)
		e.check(errors.Join(err, rollback()))
		to, commit, _ := begin()
		_, err = ship.EnqueueAll(e.ctx, to, []int{2, 3})
		e.check(errors.Join(err, commit()))
		testenv.Eventually(e, "the relay", func() bool { return e.count("lockstep_outbox WHERE state = 1") == 2 })
		e.equal("shipments", e.shipments(), []int{2, 3})
	})
}
