package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

type Order struct {
	ID    int
	SKU   string
	Count int
}

var Deduct = jobs.Definition[Order, int]{
	Name: "stock.deduct",
	Lock: locking.Spec[Order]{Key: "sku:#{SKU}"},
}

const ErrSoldOut = jobs.Rejection("sold out")

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// connect returns a locker on an engine in memory, and a context that ends with it.
func connect() (ctx context.Context, locker *locking.Locker, disconnect func()) {
	engine, err := embedded.InMemory()
	must(err)
	locker, err = locking.New(engine.Client(), locking.Config{})
	must(err)
	ctx, cancel := context.WithCancel(context.Background())
	return ctx, locker, func() {
		cancel()
		locker.Close()
		must(engine.Close())
	}
}

func Example() {
	ctx, locker, disconnect := connect()
	defer disconnect()
	stock := 3

	client := jobs.NewClient(locker)
	worker := jobs.NewWorker(client, jobs.WorkerConfig{})
	must(jobs.Handle(worker, Deduct, func(ctx context.Context, job *jobs.Job[Order]) (int, error) {
		if job.Args.Count > stock { // ctx holds the SKU's key
			return 0, ErrSoldOut
		}
		stock -= job.Args.Count
		return stock, nil
	}))
	go func() { _ = worker.Run(ctx) }() // until ctx ends

	for n := range 2 {
		id, err := Deduct.Enqueue(ctx, client, Order{ID: n, SKU: "tea", Count: 2})
		must(err)
		left, err := Deduct.Await(ctx, client, id)
		fmt.Println(left, errors.Is(err, ErrSoldOut))
	}
	// Output:
	// 1 false
	// 0 true
}

func ExampleUnique() {
	ctx, locker, disconnect := connect()
	defer disconnect()
	client := jobs.NewClient(locker)

	notify := jobs.Definition[Order, jobs.None]{
		Name:   "order.notify",
		Unique: jobs.Unique{Key: "#{ID}", For: time.Hour},
		Rate:   jobs.Rate{Limit: 10, Per: time.Second},
	}
	first, err := notify.Enqueue(ctx, client, Order{ID: 7}, jobs.After(time.Minute))
	must(err)
	second, err := notify.Enqueue(ctx, client, Order{ID: 7})
	must(err)
	fmt.Println(first == second)
	// Output: true
}

func ExampleHandleBatch() {
	ctx, locker, disconnect := connect()
	defer disconnect()
	client, stock := jobs.NewClient(locker), map[string]int{"tea": 2}
	worker := jobs.NewWorker(client, jobs.WorkerConfig{})

	must(jobs.HandleBatch(worker, Deduct, 200, func(ctx context.Context, batch []*jobs.Job[Order]) ([]jobs.Outcome[int], error) {
		outcomes := make([]jobs.Outcome[int], len(batch))
		for i, job := range batch {
			if order := job.Args; order.Count > stock[order.SKU] {
				outcomes[i].Err = ErrSoldOut
			} else {
				stock[order.SKU] -= order.Count
				outcomes[i].Result = stock[order.SKU]
			}
		}
		return outcomes, nil
	}))

	ids, err := Deduct.EnqueueAll(ctx, client, []Order{{1, "tea", 1}, {2, "tea", 2}, {3, "tea", 1}})
	must(err)
	go func() { _ = worker.Run(ctx) }()
	for _, id := range ids {
		left, err := Deduct.Await(ctx, client, id)
		fmt.Println(left, errors.Is(err, ErrSoldOut))
	}
	// Output:
	// 1 false
	// 0 true
	// 0 false
}

func ExampleClient_Why() {
	ctx, locker, disconnect := connect()
	defer disconnect()
	client := jobs.NewClient(locker)
	id, err := Deduct.Enqueue(ctx, client, Order{SKU: "tea", Count: 1})
	must(err)

	must(client.Pause(ctx, "default"))
	why, err := client.Why(ctx, id)
	must(err)
	for _, reason := range why.Reasons {
		fmt.Println(reason.Text)
	}
	// Output:
	// Queue "default" is paused.
	// No live node takes jobs from queue "default".
}

func ExampleClient_List() {
	ctx, locker, disconnect := connect()
	defer disconnect()
	client := jobs.NewClient(locker)
	_, err := Deduct.EnqueueAll(ctx, client, []Order{{1, "tea", 1}, {2, "coffee", 1}})
	must(err)

	filter := jobs.Filter{State: jobs.Queued, Text: "tea"}
	for cursor := ""; ; {
		page, err := client.List(ctx, filter, cursor, 100)
		must(err)
		for _, job := range page.Jobs {
			fmt.Println(job.Kind, job.Keys)
		}
		if cursor = page.Next; cursor == "" {
			break
		}
	}
	tally, err := client.CancelAll(ctx, filter, jobs.Bulk{})
	must(err)
	fmt.Println(tally.Changed, "cancelled")
	// Output:
	// stock.deduct [sku:tea]
	// 1 cancelled
}
