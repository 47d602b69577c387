package shop

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// A Payment is for a whole order, and says where to send it.
type Payment struct {
	Order   string `json:"order"`
	Address string `json:"address"`
}

// Checkout sets an order's stock aside, waits for the payment, and ships. If the payment
// does not come or the shipping fails, the steps that have finished are undone, last first.
var Checkout = workflow.Definition[Order, jobs.None]{
	Name: "checkout",
	Steps: func(order workflow.Step[Order]) workflow.Step[jobs.None] {
		held := workflow.Then(order, Deduct).Undo(Restock)
		paid := workflow.Wait(held, Paid, 15*time.Minute).Undo(Refund)
		return workflow.Then(paid, Ship)
	},
}

// The signal and the other jobs of a checkout.
var (
	Paid = workflow.Signal[Payment]{Name: "paid"}

	Restock = jobs.Definition[Receipt, jobs.None]{Name: "inventory.restock", Lock: locking.Spec[Receipt]{Key: Deduct.Lock.Key}}
	Confirm = jobs.Definition[Payment, jobs.None]{Name: "payment.confirm"}
	Ship    = jobs.Definition[Payment, jobs.None]{Name: "order.ship"}
	Refund  = jobs.Definition[Payment, jobs.None]{Name: "payment.refund"}
)

// The reasons not to ship.
const (
	ErrUndeliverable = jobs.Rejection("the carrier does not go there")
	ErrNotPaid       = jobs.Rejection("the order is not paid")
)

// RunID names an order's checkout, so that starting it twice starts one run.
func RunID(order string) jobs.ID { return jobs.ID("checkout-" + order) }

// Restock undoes [Shop.Deduct].
func (s *Shop) Restock(ctx context.Context, tx *Tx, job *jobs.Job[Receipt]) (jobs.None, error) {
	left, err := readStock(ctx, tx.SQL, job.Args.Lines)
	if err != nil {
		return nil, err
	}
	for _, line := range job.Args.Lines {
		left[line.SKU] += line.Quantity
	}
	if err := writeStock(ctx, tx.SQL, left); err != nil {
		return nil, err
	}
	_, err = tx.SQL.ExecContext(ctx, "DELETE FROM deductions WHERE order_id = $1", job.Args.ID)
	return nil, err
}

// Confirm tells a checkout of a payment that has been committed, or refunds one that came too late.
// It has no transaction, so it may run twice.
func (s *Shop) Confirm(ctx context.Context, job *jobs.Job[Payment]) (jobs.None, error) {
	err := Paid.Send(ctx, s.jobs, RunID(job.Args.Order), job.Args)
	switch {
	case errors.Is(err, workflow.ErrSignalled):
		return nil, nil
	case errors.Is(err, workflow.ErrEnded), errors.Is(err, workflow.ErrNotFound):
		_, err = Refund.Enqueue(ctx, s.jobs, job.Args)
	}
	return nil, err
}

// Ship stands in for a carrier, who goes everywhere but Atlantis.
func (s *Shop) Ship(ctx context.Context, tx *Tx, job *jobs.Job[Payment]) (jobs.None, error) {
	if strings.EqualFold(job.Args.Address, "Atlantis") {
		return nil, ErrUndeliverable
	}
	settled, err := settle(ctx, tx, job.Args, "shipped")
	if err == nil && !settled {
		err = ErrNotPaid
	}
	return nil, err
}

// Refund undoes a payment, unless the order has been shipped or refunded.
func (s *Shop) Refund(ctx context.Context, tx *Tx, job *jobs.Job[Payment]) (jobs.None, error) {
	_, err := settle(ctx, tx, job.Args, "refunded")
	return nil, err
}

// settle gives a payment its last state, and reports false if it has one already.
func settle(ctx context.Context, tx *Tx, payment Payment, state string) (bool, error) {
	result, err := tx.SQL.ExecContext(ctx, "UPDATE payments SET state = $1 WHERE order_id = $2 AND state = 'paid'", state, payment.Order)
	if err != nil {
		return false, err
	}
	changed, err := result.RowsAffected()
	return changed > 0, err
}
