// Package sale puts a shop under the load of a flash sale, and audits what came of it.
// Nothing in it is needed to run a shop.
package sale

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-scheduler/lockstep/examples/inventory/shop"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

const (
	coldSKUs = 40
	buyers   = 1000
	// patience is how long a buyer waits before the order counts as unanswered.
	patience = 2 * time.Minute
)

// A Sale is some orders of one to three SKUs. Half of them want the hot SKU, which has too few units.
type Sale struct {
	// Hot is the hot SKU.
	Hot string
	// Before, if set, is called before each order is placed, with the order's number.
	Before func(ctx context.Context, order int) error

	prefix   string // of its SKUs and orders, so that sales can share a database
	orders   []shop.Order
	answers  []error // nil for a receipt
	answered atomic.Int64
	began    time.Time
	took     time.Duration
}

// New makes up the orders, the same but for their names each time, and stocks the shop for them.
func New(ctx context.Context, db *sql.DB, orders int) (*Sale, error) {
	prefix := fmt.Sprintf("%06x-", rand.N(1<<24))
	s := &Sale{Hot: prefix + "hot", prefix: prefix, orders: make([]shop.Order, orders), answers: make([]error, orders)}
	random, demand := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	for i := range s.orders {
		order := &s.orders[i]
		order.ID = fmt.Sprint(prefix, i)
		for n, cold := range random.Perm(coldSKUs)[:1+random.IntN(3)] {
			line := shop.Line{SKU: fmt.Sprint(prefix, "cold", cold), Quantity: 1 + random.IntN(2)}
			if n == 0 && i%2 == 0 {
				line.SKU = s.Hot
			}
			order.Lines = append(order.Lines, line)
			demand[line.SKU] += line.Quantity
		}
	}
	demand[s.Hot] = demand[s.Hot] * 3 / 5
	for sku, units := range demand {
		if _, err := db.ExecContext(ctx, "INSERT INTO stock (sku, initial, quantity) VALUES ($1, $2, $2)", sku, units); err != nil {
			return nil, fmt.Errorf("stock the shop: %w", err)
		}
	}
	return s, nil
}

// Run has a crowd place the orders. Each buyer waits for an answer before the next order.
func (s *Sale) Run(ctx context.Context, client *jobs.Client) error {
	crowd, ctx := errgroup.WithContext(ctx)
	crowd.SetLimit(min(buyers, 1+len(s.orders)/10))
	s.began = time.Now()
	for i := 0; i < len(s.orders) && ctx.Err() == nil; i++ {
		if s.Before != nil {
			if err := s.Before(ctx, i); err != nil {
				crowd.Go(func() error { return err })
				break
			}
		}
		crowd.Go(func() error { return s.buy(ctx, client, i) })
	}
	interrupted := ctx.Err()
	err := crowd.Wait()
	s.took = time.Since(s.began)
	return cmp.Or(err, interrupted)
}

// buy leaves a job's failure to the audit. It fails only if the sale cannot go on.
func (s *Sale) buy(ctx context.Context, client *jobs.Client, i int) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("no answer in %v", patience))
	defer cancel()
	id, err := shop.Deduct.Enqueue(ctx, client, s.orders[i])
	if err != nil {
		return err
	}
	receipt, err := shop.Deduct.Await(ctx, client, id)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("order %s: %w", s.orders[i].ID, err)
	}
	if err == nil && (receipt.ID != s.orders[i].ID || !slices.Equal(receipt.Lines, s.orders[i].Lines)) {
		err = errors.New("the receipt is of another order")
	}
	s.answers[i] = err
	s.answered.Add(1)
	return nil
}

// Answered returns how many orders have ended so far.
func (s *Sale) Answered() int { return int(s.answered.Load()) }
