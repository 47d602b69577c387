package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

// No constraint guards these tables: only Lockstep keeps them right.
const shopSchema = `
CREATE TABLE stock (sku text PRIMARY KEY, units int);
CREATE TABLE sales (n serial, id text, sku text, token bigint);
CREATE TABLE steps (n serial, run text, step text)`

var (
	skus         = []string{"sku:rare", "sku:1", "sku:2", "sku:3"}
	initialStock = map[string]int{"sku:rare": 20, "sku:1": 1e6, "sku:2": 1e6, "sku:3": 1e6}
)

const (
	errSoldOut       = jobs.Rejection("sold out")
	errUndeliverable = jobs.Rejection("undeliverable")
)

type transaction = txsync.Tx[pgx.Tx]

type order struct {
	ID, SKU       string
	Customer      int
	Takes         time.Duration
	Undeliverable bool
}

func newOrder(random *rand.Rand) order {
	o := order{
		ID: fmt.Sprintf("%016x", random.Uint64()), SKU: skus[random.IntN(len(skus))],
		Customer: random.IntN(20), Undeliverable: random.IntN(4) == 0,
	}
	if random.IntN(10) == 0 {
		o.Takes = beat
	}
	return o
}

func shopJob[R any](name, key string) jobs.Definition[order, R] {
	return jobs.Definition[order, R]{Name: name, Queue: "shop", Attempts: 1000, Backoff: soon, Lock: locking.Spec[order]{Key: key}}
}

var (
	sellJob    = shopJob[jobs.None]("sell", "#{SKU}")
	receiptJob = shopJob[jobs.None]("receipt", "")

	reserveJob = shopJob[order]("reserve", "shelf:#{SKU}")
	releaseJob = shopJob[jobs.None]("release", "shelf:#{SKU}")
	chargeJob  = shopJob[order]("charge", "customer:#{Customer}")
	refundJob  = shopJob[jobs.None]("refund", "customer:#{Customer}")
	shipJob    = shopJob[order]("ship", "")

	checkout = workflow.Definition[order, order]{
		Name: "checkout", Timeout: time.Hour, Lock: locking.Spec[order]{Key: "customer:#{Customer}"},
		Steps: func(input workflow.Step[order]) workflow.Step[order] {
			reserved := workflow.Then(input, reserveJob).Undo(releaseJob)
			return workflow.Then(workflow.Then(reserved, chargeJob).Undo(refundJob), shipJob)
		},
	}
)

func (n *node) order(ctx context.Context, random *rand.Rand) {
	o := newOrder(random)
	if _, err := sellJob.Enqueue(ctx, n.client, o); n.succeeded(ctx, err) {
		n.record(event{Kind: orderTaken, IDs: []string{o.ID}})
	}
}

// sellDirectly takes the key inside the transaction, and lets go of it before the commit.
func (n *node) sellDirectly(ctx context.Context, random *rand.Rand) {
	o := newOrder(random)
	if n.db.Run(ctx, func(ctx context.Context, tx *transaction) error {
		return n.locker.Do(ctx, locking.Exclusive(o.SKU), func(ctx context.Context) error { return n.sell(ctx, tx, o) })
	}) == nil {
		n.record(event{Kind: soldDirectly, IDs: []string{o.ID}})
	}
}

// sell reads and then writes, so that two at once would lose a deduction.
func (n *node) sell(ctx context.Context, tx *transaction, o order) error {
	var units int
	if err := tx.SQL.QueryRow(ctx, "SELECT units FROM stock WHERE sku = $1", o.SKU).Scan(&units); err != nil {
		return err
	}
	if units == 0 {
		n.record(event{Kind: soldOut, IDs: []string{o.ID}})
		return errSoldOut
	}
	store.Sleep(ctx, o.Takes)
	const deduct = `WITH deducted AS (UPDATE stock SET units = $1 WHERE sku = $2) INSERT INTO sales (sku, id, token) VALUES ($2, $3, $4)`
	if _, err := tx.SQL.Exec(ctx, deduct, units-1, o.SKU, o.ID, locking.FromContext(ctx).Token(o.SKU)); err != nil {
		return err
	}
	_, err := receiptJob.Enqueue(ctx, tx, o)
	return err
}

func (n *node) startRun(ctx context.Context, random *rand.Rand) {
	o := newOrder(random)
	id, err := checkout.Start(ctx, n.client, o)
	if !n.succeeded(ctx, err) {
		return
	}
	if random.IntN(5) > 0 {
		n.record(event{Kind: runAccepted, IDs: []string{o.ID}})
		return
	}
	n.record(event{Kind: runCancelled, IDs: []string{o.ID}})
	store.Sleep(ctx, between(random, 0, beat/4))
	_ = workflow.NewClient(n.client).Cancel(ctx, id) // the run may have ended
}

func (n *node) handleShop(worker *jobs.Worker) error {
	note := func(ctx context.Context, tx *transaction, job *jobs.Job[order]) error {
		store.Sleep(ctx, job.Args.Takes)
		_, err := tx.SQL.Exec(ctx, "INSERT INTO steps (run, step) VALUES ($1, $2)", job.Args.ID, job.Kind)
		if err == nil && job.Kind == shipJob.Name && job.Args.Undeliverable {
			return errUndeliverable
		}
		return err
	}
	step := func(ctx context.Context, tx *transaction, job *jobs.Job[order]) (order, error) {
		return job.Args, note(ctx, tx, job)
	}
	undo := func(ctx context.Context, tx *transaction, job *jobs.Job[order]) (jobs.None, error) {
		return nil, note(ctx, tx, job)
	}
	return errors.Join(
		txsync.Handle(worker, n.db, sellJob, func(ctx context.Context, tx *transaction, job *jobs.Job[order]) (jobs.None, error) {
			return nil, n.sell(ctx, tx, job.Args)
		}),
		jobs.Handle(worker, receiptJob, func(_ context.Context, job *jobs.Job[order]) (jobs.None, error) {
			n.record(event{Kind: receiptRan, IDs: []string{job.Args.ID}})
			return nil, nil
		}),
		txsync.Handle(worker, n.db, reserveJob, step),
		txsync.Handle(worker, n.db, chargeJob, step),
		txsync.Handle(worker, n.db, shipJob, step),
		txsync.Handle(worker, n.db, releaseJob, undo),
		txsync.Handle(worker, n.db, refundJob, undo),
		workflow.Register(worker, checkout),
	)
}

func openShop(ctx context.Context, db *pgx.Conn) error {
	_, err := db.Exec(ctx, shopSchema)
	for sku, units := range initialStock {
		if err == nil {
			_, err = db.Exec(ctx, "INSERT INTO stock VALUES ($1, $2)", sku, units)
		}
	}
	return err
}

func (h *history) readShop(ctx context.Context, db *pgx.Conn) error {
	return db.QueryRow(ctx, `SELECT
		(SELECT json_object_agg(sku, units) FROM stock),
		(SELECT json_agg(sales ORDER BY n) FROM sales),
		(SELECT json_object_agg(run, steps) FROM (SELECT run, json_agg(step ORDER BY n) AS steps FROM steps GROUP BY run) runs)`,
	).Scan(&h.stock, &h.sales, &h.steps)
}
