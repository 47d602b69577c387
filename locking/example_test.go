package locking_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func orDie(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// exampleRedis starts an embedded engine, as an example cannot be skipped for
// want of a server. It lasts until the tests end.
func exampleRedis() *redis.Client {
	engine, err := embedded.InMemory()
	orDie(err)
	testenv.AtExit(func() { orDie(engine.Close()) })
	return engine.Client()
}

func exampleLocker() (context.Context, *locking.Locker) {
	locker, err := locking.New(exampleRedis(), locking.Config{})
	orDie(err)
	return context.Background(), locker
}

func Example() {
	ctx, rdb := context.Background(), exampleRedis()

	locker, err := locking.New(rdb, locking.Config{Namespace: "shop"})
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()

	err = locker.Do(ctx, locking.Exclusive("sku:1"), func(ctx context.Context) error {
		fmt.Println("holding", locking.FromContext(ctx).Keys())
		return nil // ctx is cancelled with the cause ErrLost if the hold may be lost
	})
	orDie(err)
	// Output: holding [sku:1]
}

func ExampleLocker_Acquire() {
	ctx, locker := exampleLocker()
	defer locker.Close()

	hold, err := locker.Acquire(ctx, locking.Exclusive("report").Lease(time.Minute).AtLeast(30*time.Second))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(hold.Token("report") > 0) // send it along with each write
	err = hold.Release(ctx)               // ErrLost if the hold had not lasted
	orDie(err)

	_, err = locker.Acquire(ctx, locking.Exclusive("report").Wait(locking.NoWait).Message("the report has just run"))
	fmt.Println(errors.Is(err, locking.ErrBusy), err)
	// Output:
	// true
	// true the report has just run
}

func ExampleRequest_And() {
	ctx, locker := exampleLocker()
	defer locker.Close()

	request := locking.Exclusive("sku:1", "sku:2").
		And(locking.Shared("catalog")).
		And(locking.Permits(10, "supplier-api"))
	hold, err := locker.Acquire(ctx, request)
	orDie(err)
	fmt.Println(hold.Keys())
	// Output: [catalog sku:1 sku:2 supplier-api]
}

func Example_reentry() {
	ctx, locker := exampleLocker()
	defer locker.Close()

	err := locker.Do(ctx, locking.Exclusive("catalog"), func(ctx context.Context) error {
		return locker.Do(ctx, locking.Shared("catalog"), func(context.Context) error {
			fmt.Println("a writer may read")
			return nil
		})
	})
	orDie(err)
	// Output: a writer may read
}

type (
	Line  struct{ SKU string }
	Order struct{ Lines []Line }
)

func ExampleGuard() {
	ctx, locker := exampleLocker()
	defer locker.Close()
	reserve := func(context.Context, Order) (string, error) { return "reserved", nil }
	backOrder := func(context.Context, Order) (string, error) { return "back-ordered", nil }

	spec := locking.Spec[Order]{Key: "sku:#{map(Lines, .SKU)}", Wait: locking.NoWait}

	strict := locking.Guard(locker, spec, reserve)              // fails with ErrBusy
	quiet := locking.Guard(locker, spec, reserve, locking.Skip) // returns "", nil
	kind := locking.Guard(locker, spec, reserve, backOrder)     // calls backOrder

	order := Order{Lines: []Line{{"a"}, {"b"}}}
	fmt.Println(strict(ctx, order))
	_, err := locker.Acquire(ctx, locking.Exclusive("sku:b"))
	orDie(err)
	fmt.Println(kind(ctx, order))
	fmt.Println(quiet(ctx, order))
	// Output:
	// reserved <nil>
	// back-ordered <nil>
	//  <nil>
}

func ExampleMiddleware() {
	ctx, locker := exampleLocker()
	defer locker.Close()
	mux, pay := http.NewServeMux(), func(http.ResponseWriter, *http.Request) {}

	paying := locking.Spec[*http.Request]{
		Key: "order:#{PathValue('id')}", Wait: locking.NoWait, Message: "this order is being paid",
	}
	mux.Handle("POST /orders/{id}/pay", locking.Middleware(locker, paying)(http.HandlerFunc(pay)))

	_, err := locker.Acquire(ctx, locking.Exclusive("order:7"))
	orDie(err)
	reply := httptest.NewRecorder()
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/orders/7/pay", nil))
	fmt.Println(reply.Code, reply.Body)
	// Output: 429 this order is being paid
}

func ExampleNewQuorum() {
	a, b, c := exampleRedis(), exampleRedis(), exampleRedis()

	locker, err := locking.NewQuorum([]redis.UniversalClient{a, b, c}, locking.Config{Namespace: "shop"})
	orDie(err)
	defer locker.Close()

	fmt.Println(locker.Do(context.Background(), locking.Exclusive("sku:1"), func(context.Context) error { return nil }))
	// Output: <nil>
}

func ExampleLocker_ListKeys() {
	ctx, locker := exampleLocker()
	defer locker.Close()
	_, err := locker.Acquire(ctx, locking.Exclusive("sku:1", "order:7").Named("restock"))
	orDie(err)

	for query := (locking.KeyQuery{Prefix: "sku:"}); ; {
		page, err := locker.ListKeys(ctx, query)
		if err != nil {
			log.Fatal(err)
		}
		for _, key := range page.Keys {
			fmt.Println(key.Key, key.Holding, key.Waiting)
		}
		if query.Cursor = page.Next; page.Next == "" {
			break
		}
	}
	// Output: sku:1 1 0
}
