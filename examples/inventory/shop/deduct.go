package shop

import (
	"context"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// Deduct takes an order out of the stock. It runs holding a key for each SKU. The tag
// in braces keeps those keys on one shard of a Redis Cluster, as any SKUs may meet in an order.
var Deduct = jobs.Definition[Order, Receipt]{
	Name: "inventory.deduct",
	Lock: locking.Spec[Order]{Key: "{stock}:#{map(Lines, .SKU)}"},
}

// Deduct reads the stock and then writes it, so only the lock keeps it right.
//
// Orders that wait for the same SKU come as one batch and share one commit. If some are
// refused, the transaction is rolled back and Deduct is called again with the others.
func (s *Shop) Deduct(ctx context.Context, tx *Tx, batch []*jobs.Job[Order]) ([]jobs.Outcome[Receipt], error) {
	var wanted []Line
	for _, job := range batch {
		wanted = append(wanted, job.Args.Lines...)
	}
	left, err := readStock(ctx, tx.SQL, wanted)
	if err != nil {
		return nil, err
	}

	var sold []Order
	outcomes := make([]jobs.Outcome[Receipt], len(batch))
	for i, job := range batch {
		if outcomes[i].Err = left.take(job.Args); outcomes[i].Err == nil {
			outcomes[i].Result, sold = Receipt(job.Args), append(sold, job.Args)
		}
	}
	if len(sold) < len(batch) {
		return outcomes, nil // writing would be in vain
	}

	if err := writeStock(ctx, tx.SQL, left); err != nil {
		return nil, err
	}
	return outcomes, addDeductions(ctx, tx.SQL, sold)
}

// A stock is the units left, by SKU.
type stock map[string]int

// take removes all of an order's lines, or none.
func (s stock) take(order Order) error {
	if err := order.Validate(); err != nil {
		return err
	}
	for _, line := range order.Lines {
		if s[line.SKU] < line.Quantity {
			return ErrSoldOut
		}
	}
	for _, line := range order.Lines {
		s[line.SKU] -= line.Quantity
	}
	return nil
}
