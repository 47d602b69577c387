package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

type (
	Order    struct{ ID, SKU string }
	Receipt  struct{ SKU string }
	Payment  struct{ Cents int }
	Parcel   struct{ Label string }
	Shipment struct{ Tracking string }
)

var (
	Deduct  = jobs.Definition[Order, Receipt]{Name: "deduct", Lock: locking.Spec[Order]{Key: "sku:#{SKU}"}}
	Restock = jobs.Definition[Receipt, jobs.None]{Name: "restock", Lock: locking.Spec[Receipt]{Key: "sku:#{SKU}"}}
	Refund  = jobs.Definition[Payment, jobs.None]{Name: "refund"}
	Ship    = jobs.Definition[Parcel, Shipment]{Name: "ship"}
)

func newParcel(r Receipt, p Payment) Parcel {
	return Parcel{fmt.Sprintf("%s for %d cents", r.SKU, p.Cents)}
}

var Paid = workflow.Signal[Payment]{Name: "paid"}

var Checkout = workflow.Definition[Order, Shipment]{
	Name: "checkout", Timeout: time.Hour,
	Lock: locking.Spec[Order]{Key: "order:#{ID}"}, // held from start to end
	Steps: func(order workflow.Step[Order]) workflow.Step[Shipment] {
		held := workflow.Then(order, Deduct).Undo(Restock)
		paid := workflow.Wait(held, Paid, 15*time.Minute).Undo(Refund)
		return workflow.Then(workflow.Join(held, paid, newParcel), Ship)
	},
}

func pay(ctx context.Context, client *jobs.Client, order Order) (Shipment, error) {
	id, err := Checkout.Start(ctx, client, order) // or a transaction in place of client
	if err != nil {
		return Shipment{}, err
	}
	if err := Paid.Send(ctx, client, id, Payment{Cents: 1200}); err != nil {
		return Shipment{}, err
	}
	return Checkout.Await(ctx, client, id)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func prints[A, R any](w *jobs.Worker, d jobs.Definition[A, R], fn func(A) (R, error)) error {
	return jobs.Handle(w, d, func(_ context.Context, job *jobs.Job[A]) (R, error) {
		fmt.Println(job.Kind, job.Args)
		return fn(job.Args)
	})
}

func Example() {
	engine := must(embedded.InMemory())
	defer engine.Close()
	locker := must(locking.New(engine.Client(), locking.Config{}))
	defer locker.Close()
	client := jobs.NewClient(locker)
	worker := jobs.NewWorker(client, jobs.WorkerConfig{})
	must(0, errors.Join(
		workflow.Register(worker, Checkout),
		prints(worker, Deduct, func(o Order) (Receipt, error) { return Receipt{o.SKU}, nil }),
		prints(worker, Restock, func(Receipt) (jobs.None, error) { return nil, nil }),
		prints(worker, Refund, func(Payment) (jobs.None, error) { return nil, nil }),
		prints(worker, Ship, func(Parcel) (Shipment, error) { return Shipment{}, jobs.Rejection("too heavy") }),
	))
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _ = worker.Run(ctx) }()

	_, err := pay(ctx, client, Order{ID: "1", SKU: "anvil"})
	fmt.Println(errors.Is(err, jobs.Rejection("too heavy")))
	// Output:
	// deduct {1 anvil}
	// ship {anvil for 1200 cents}
	// refund {1200}
	// restock {anvil}
	// true
}

func ExampleGraph() {
	extract := workflow.Job(jobs.Definition[jobs.None, int]{Name: "extract"})
	publish := workflow.Job(jobs.Definition[jobs.None, string]{Name: "publish"})
	nightly := workflow.Definition[jobs.None, jobs.None]{Name: "nightly", Steps: workflow.Graph(map[string]workflow.Node[jobs.None]{
		"extract": {Job: extract},
		"publish": {Job: publish, After: []string{"extrct"}},
	})}
	fmt.Println(nightly.Validate())
	// Output: workflow "nightly": step "publish" is after the unknown step "extrct"
}
