package shop_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep-scheduler/lockstep/examples/inventory/shop"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
)

var teapot = order("a", "teapot", 1)

const refunded = `200 {"id":"a","lines":[],"state":"refunded"}`

// checkingOut runs a test on a virtual clock, once the only teapot has been ordered.
func checkingOut(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := onSQLite(t)
		r.expect("POST /orders", teapot, status(teapot, "reserved"))
		r.expectStock("teapot", 0)
		test(t, r)
	})
}

func (r *rig) expectEnd(want error) {
	r.t.Helper()
	if _, err := shop.Checkout.Await(r.t.Context(), r.Client, shop.RunID("a")); !errors.Is(err, want) {
		r.t.Fatalf("the checkout ended with %v, want %v", err, want)
	}
}

func TestPaidOrderIsShippedAndStaysShipped(t *testing.T) {
	checkingOut(t, func(t *testing.T, r *rig) {
		r.expect("POST /orders/a/pay", home, "200")
		r.expectEnd(nil)

		_, err := shop.Confirm.Enqueue(t.Context(), r.Client, shop.Payment{Order: "a"}) // as if delivered again
		testenv.Check(t, err)
		r.Advance(time.Second)
		r.expect("GET /orders/a", "", status(teapot, "shipped"))
		r.expectStock("teapot", 0)
	})
}

func TestUnpaidOrderIsRestocked(t *testing.T) {
	checkingOut(t, func(_ *testing.T, r *rig) {
		r.expectEnd(workflow.ErrNoSignal)
		r.expectStock("teapot", 1)
		r.expect("POST /orders/a/pay", home, "404")
		r.expect("POST /orders", teapot, "404")
		r.expect("POST /orders", order("b", "teapot", 1), "200")
	})
}

func TestOrderThatCannotBeShippedIsRefundedAndRestocked(t *testing.T) {
	checkingOut(t, func(_ *testing.T, r *rig) {
		r.expect("POST /orders/a/pay", `{"address":"Atlantis"}`, "200")
		r.expectEnd(shop.ErrUndeliverable)
		r.expect("GET /orders/a", "", refunded)
		r.expectStock("teapot", 1)
	})
}

func TestPaymentThatMissesItsCheckoutIsRefunded(t *testing.T) {
	checkingOut(t, func(t *testing.T, r *rig) {
		testenv.Check(t, r.Client.Pause(t.Context(), jobs.DefaultQueue))
		r.expect("POST /orders/a/pay", home, status(teapot, "paid"))
		testenv.Check(t, r.Workflows.Cancel(t.Context(), shop.RunID("a")))
		testenv.Check(t, r.Client.Resume(t.Context(), jobs.DefaultQueue))
		r.expectEnd(jobs.ErrCancelled)
		r.Advance(time.Second)
		r.expect("GET /orders/a", "", refunded)
		r.expectStock("teapot", 1)
	})
}
