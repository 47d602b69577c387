package workload

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

const (
	skus      = 10_000
	batched   = "orders, in batches of up to 200"
	unbatched = "orders, without batches"
	salesNote = "PostgreSQL waits for the disk. Both run the same SQL, which reads the stock and then writes it. River has no batches, " +
		"so one figure serves both rows. A sale has 10,000 orders in batches, and 1,000 without."
)

var hotSKU = harness.Workload{
	ID: "T1", Title: "Orders for one SKU, each committed exactly once", Note: salesNote,
	Contestants: sellers(func(*rand.Rand) []int { return []int{1} }, 8),
	Metrics:     []harness.Metric{{Name: batched, Unit: "/s", Target: 5}, {Name: unbatched, Unit: "/s"}},
}

var mixedOrders = harness.Workload{
	ID: "T2", Title: "Orders for 1 to 3 of 10,000 SKUs, Zipf 1.0", Note: "As T1.",
	Contestants: sellers(zipfBasket, 16),
	Metrics:     []harness.Metric{{Name: batched, Unit: "/s", Target: 3}, {Name: unbatched, Unit: "/s", Target: 0.9}},
}

// A basket draws the SKUs of an order.
type basket func(*rand.Rand) []int

// harmonic has the running sums of 1/rank. The standard library's Zipf needs an exponent above 1.
var harmonic = func() []float64 {
	sums := make([]float64, skus+1)
	for rank := 1; rank <= skus; rank++ {
		sums[rank] = sums[rank-1] + 1/float64(rank)
	}
	return sums
}()

func zipfBasket(random *rand.Rand) (chosen []int) {
	for size := 1 + random.IntN(3); len(chosen) < size; {
		if sku, _ := slices.BinarySearch(harmonic, (1-random.Float64())*harmonic[skus]); !slices.Contains(chosen, sku) {
			chosen = append(chosen, sku)
		}
	}
	return chosen
}

func sellers(draw basket, riverWorkers int) []harness.Contestant {
	return []harness.Contestant{
		{Name: harness.Subject, Postgres: contestant.Durable, Run: func(ctx context.Context, c *harness.Cell) (_ harness.Sample, err error) {
			sample := harness.Sample{}
			if sample[unbatched], err = sell(ctx, c, contestant.LockstepSeller(1), draw, 1000); err == nil {
				sample[batched], err = sell(ctx, c, contestant.LockstepSeller(200), draw, 10_000)
			}
			return sample, err
		}},
		{Name: "River, with a row lock", Postgres: contestant.Durable, Run: func(ctx context.Context, c *harness.Cell) (harness.Sample, error) {
			perSecond, err := sell(ctx, c, contestant.RiverSeller(riverWorkers), draw, 1000)
			return harness.Sample{batched: perSecond, unbatched: perSecond}, err
		}},
	}
}

// sell returns the orders a second, from the first handler's call to the last commit.
func sell(ctx context.Context, c *harness.Cell, load contestant.Loader, draw basket, count int) (float64, error) {
	random, orders := rand.New(rand.NewPCG(1, 2)), make([]contestant.Order, c.Count(count))
	for i := range orders {
		orders[i] = contestant.Order{N: i, SKUs: draw(random)}
	}
	conn, err := pgx.Connect(ctx, c.PostgresURL)
	if err != nil {
		return 0, err
	}
	defer conn.Close(ctx)
	till, err := newTill(ctx, conn, orders)
	if err != nil {
		return 0, err
	}
	seller, err := load(ctx, c, orders)
	if err != nil {
		return 0, err
	}
	if _, err := c.Measure(ctx, func() error {
		return alongside(ctx, func(ctx context.Context) error { return seller.Sell(ctx, till) }, till.await)
	}); err != nil {
		return 0, err
	}
	c.Logf("%d orders in %d transactions", len(orders), till.transactions.Load())
	if left, err := seller.Unfinished(ctx); err != nil || left != 0 {
		return 0, cmp.Or(err, fmt.Errorf("the store has %d unfinished orders", left))
	}
	return float64(len(orders)) / till.took.Seconds(), till.audit(ctx, conn)
}
