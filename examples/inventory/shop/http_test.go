package shop_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/examples/inventory/shop"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func onEachDatabase(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("SQLite", func(t *testing.T) { test(t, onSQLite(t)) })
	t.Run("PostgreSQL", func(t *testing.T) { test(t, open(t, "pgx", sqlenv.Postgres(t))) })
}

// together makes some calls at once, and counts their answers.
func together(n int, call func(i int) string) map[string]int {
	answers, tally := make([]string, n), map[string]int{}
	var clicks sync.WaitGroup
	for i := range answers {
		clicks.Go(func() { answers[i] = call(i) })
	}
	clicks.Wait()
	for _, answer := range answers {
		tally[answer[:3]]++
	}
	return tally
}

func TestOrderIsSoldWholeOrNotAtAll(t *testing.T) {
	onEachDatabase(t, func(_ *testing.T, r *rig) {
		first := order("库存-1", "teapot", 1)
		r.expect("POST /orders", first, status(first, "reserved"))
		r.expect("POST /orders", `{"id":"b","lines":[{"sku":"tea","quantity":1},{"sku":"teapot","quantity":1}]}`, "409 sold out")
		r.expect("POST /orders", order("c", "coffee", 1), "409 sold out")
		r.expect("GET /orders/b", "", "404")
		r.expect("POST /orders/b/pay", home, "404")
		r.expectStock("tea", 10)
		r.expectStock("teapot", 0)
	})
}

func TestDoubleClickOrdersOnceAndPaysOnce(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *rig) {
		tea := order("a", "tea", 3)
		if got := together(8, func(int) string { return r.call("POST /orders", tea) }); got["200"] != 8 {
			t.Fatalf("ordering gave %v", got)
		}
		if got := together(8, func(int) string { return r.call("POST /orders/a/pay", home) }); got["200"] != 1 || got["409"]+got["429"] != 7 {
			t.Fatalf("paying gave %v", got)
		}
		r.expect("POST /orders/a/pay", home, "409 already paid")
		_, err := shop.Checkout.Await(t.Context(), r.Client, shop.RunID("a"))
		testenv.Check(t, err)

		testenv.Check(t, r.Workflows.Delete(t.Context(), shop.RunID("a")))
		r.expect("POST /orders", tea, status(tea, "shipped"))
		r.expectStock("tea", 7)
	})
}

func TestSecondPayerIsTurnedAwayWhileTheFirstPays(t *testing.T) {
	t.Parallel()
	r := onSQLite(t)
	r.expect("POST /orders", order("a", "tea", 1), "200")
	testenv.Check(t, r.Locker.Do(t.Context(), locking.Exclusive("order:a"), func(context.Context) error {
		r.expect("POST /orders/a/pay", home, "429 this order is being paid")
		return nil
	}))
	r.expect("POST /orders/a/pay", home, "200")
}

func TestOrdersThatWaitForOneSKUShareATransaction(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	r := onSQLite(t, fx.Decorate(func(c app.Config) app.Config {
		c.Worker.Middleware = append(c.Worker.Middleware, func(ctx context.Context, job *jobs.Delivery, next func(context.Context) error) error {
			if job.Kind == shop.Deduct.Name {
				calls.Add(1)
			}
			return next(ctx)
		})
		return c
	}))
	hold, err := r.Locker.Acquire(t.Context(), locking.Exclusive("{stock}:tea"))
	testenv.Check(t, err)
	answers := make(chan map[string]int)
	go func() {
		answers <- together(12, func(i int) string { return r.call("POST /orders", order(fmt.Sprint(i), "tea", 1)) })
	}()
	testenv.Eventually(t, "the orders to wait", func() bool {
		state, _ := r.Locker.Inspect(t.Context(), "{stock}:tea")
		return state.Waiting == 12
	})
	testenv.Check(t, hold.Release(t.Context()))
	if got := testenv.Receive(t, answers); got["200"] != 10 || got["409"] != 2 || calls.Load() != 1 {
		t.Errorf("got %v from %d batches", got, calls.Load())
	}
	r.expectStock("tea", 0)
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	onEachDatabase(t, func(_ *testing.T, r *rig) {
		for _, body := range []string{
			"", "{", `{"id":"a"}`, order("", "tea", 1), order("a b", "tea", 1), order(strings.Repeat("a", 65), "tea", 1),
			order("a", "", 1), order("a", "tea'--", 1), order("a", "tea", 0), order("a", "tea", -1),
			`{"id":"a","lines":[{"sku":"tea","quantity":6},{"sku":"tea","quantity":6}]}`,
		} {
			r.expect("POST /orders", body, "400")
		}
		r.expect("GET /orders/%00", "", "404")
		r.expectStock("tea", 10)

		tea := order("a", "tea", 1)
		r.expect("POST /orders", tea, "200")
		r.expect("POST /orders/a/pay", `{"address":" "}`, "400 the address is missing")
		r.expect("GET /orders/a", "", status(tea, "reserved"))
	})
}
