package txsync_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

const errSoldOut = jobs.Rejection("sold out")

var (
	buy = jobs.Definition[int, int]{
		Name: "buy", Lock: locking.Spec[int]{Keys: func(int) []string { return []string{"sku:1"} }}, Attempts: 1,
	}
	ship = jobs.Definition[int, jobs.None]{Name: "ship"}
)

// sell notes an order and takes one of SKU 1 for it, and returns what is left. It writes before it refuses.
func sell(ctx context.Context, tx *testTx, job *jobs.Job[int]) (int, error) {
	left, err := tx.SQL.stock(ctx, 1)
	if err == nil {
		err = tx.SQL.note(ctx, job.Args)
	}
	if err != nil {
		return 0, err
	}
	if left < 1 {
		return 0, fmt.Errorf("order %d: %w", job.Args, errSoldOut)
	}
	return left - 1, tx.SQL.do(ctx, "UPDATE stock SET quantity = %d WHERE sku = 1", left-1)
}

func sellAll(ctx context.Context, tx *testTx, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
	outcomes := make([]jobs.Outcome[int], len(batch))
	for i, job := range batch {
		outcomes[i].Result, outcomes[i].Err = sell(ctx, tx, job)
	}
	return outcomes, nil
}

func sellAndShip(ctx context.Context, tx *testTx, job *jobs.Job[int]) (int, error) {
	if _, err := ship.Enqueue(ctx, tx, job.Args); err != nil {
		return 0, err
	}
	return sell(ctx, tx, job)
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func (e *env) order(def jobs.Definition[int, int], n int) []jobs.ID {
	ids, err := def.EnqueueAll(e.ctx, e.client, upTo(n))
	e.check(err)
	return ids
}

// answers returns what each order was told.
func (e *env) answers(ids []jobs.ID) (answers []string) {
	for _, id := range ids {
		switch left, err := buy.Await(e.ctx, e.client, id); {
		case errors.Is(err, errSoldOut):
			answers = append(answers, "refused")
		case errors.Is(err, jobs.ErrDead):
			answers = append(answers, "dead")
		default:
			e.check(err)
			answers = append(answers, fmt.Sprint(left))
		}
	}
	return answers
}

// shipments returns the arguments of the ship jobs that Redis has, sorted.
func (e *env) shipments() (args []string) {
	for cursor := ""; ; {
		page, err := e.client.List(e.ctx, jobs.Filter{Kind: ship.Name}, cursor, 100)
		e.check(err)
		for _, job := range page.Jobs {
			details, err := e.client.Job(e.ctx, job.ID)
			e.check(err)
			args = append(args, string(details.Args))
		}
		if cursor = page.Next; cursor == "" {
			slices.Sort(args)
			return args
		}
	}
}

// relayed runs the relay until the outbox has no unsent row.
func (e *env) relayed() {
	defer e.background(e.db.Maintain)()
	testenv.Eventually(e, "the relay", func() bool { return e.count("lockstep_outbox WHERE state = 0") == 0 })
}

// A barrier keeps each handler from writing until a second has read, or has been kept out for a while.
func TestTheSameHandlerOversellsOnlyWithoutTheLock(t *testing.T) {
	on(t, servers, func(e *env) {
		unlocked := jobs.Definition[int, int]{Name: "unlocked"}
		for def, want := range map[*jobs.Definition[int, int]]struct {
			sold int
			wait time.Duration
		}{&buy: {1, 100 * time.Millisecond}, &unlocked: {2, testenv.Patience}} {
			e.exec("UPDATE stock SET quantity = 1")
			e.exec("DELETE FROM notes")
			worker, barrier := e.worker(), make(chan struct{})
			e.check(txsync.Handle(worker, e.db, *def, func(ctx context.Context, tx *testTx, job *jobs.Job[int]) (int, error) {
				exec := tx.SQL.exec
				meet := sync.OnceFunc(func() {
					select {
					case barrier <- struct{}{}:
					case <-barrier:
					case <-time.After(want.wait):
					}
				})
				tx.SQL.exec = func(ctx context.Context, query string) error { meet(); return exec(ctx, query) }
				return sell(ctx, tx, job)
			}))
			e.background(worker.Run)
			e.answers(e.order(*def, 2))
			e.equal(def.Name+": sold of 1", len(e.notes()), want.sold)
		}
	})
}

func TestAJobDeliveredAgainFinishesFromItsRecord(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 1")
		var calls atomic.Int32
		worker := e.worker()
		e.check(txsync.Handle(worker, e.db, buy, func(ctx context.Context, tx *testTx, job *jobs.Job[int]) (int, error) {
			calls.Add(1)
			return sellAndShip(ctx, tx, job)
		}))
		e.background(worker.Run)
		for range 2 {
			for n, id := range []jobs.ID{"a'\x00\xff/,", "A'\x00\xff/,"} {
				_, err := buy.Enqueue(e.ctx, e.client, n, jobs.WithID(id))
				e.check(err)
				left, err := buy.Await(e.ctx, e.client, id)
				e.is(err, []error{nil, errSoldOut}[n])
				if e.equal("left", left, 0); n == 1 {
					e.equal("the message", errors.Unwrap(err), "order 1: sold out")
					e.exec("UPDATE stock SET quantity = 5")
				}
				e.check(e.client.Delete(e.ctx, id))
			}
		}
		e.equal("calls", calls.Load(), 2)
		e.equal("notes", e.notes(), []int{0})
		e.equal("shipments", e.shipments(), []int{0})
	})
}

func TestAFailedAttemptLeavesNothingBehind(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 5")
		def, worker := buy, e.worker()
		def.Attempts, def.Backoff = 3, func(int) time.Duration { return time.Millisecond }
		e.check(txsync.Handle(worker, e.db, def, func(ctx context.Context, tx *testTx, job *jobs.Job[int]) (int, error) {
			left, err := sellAndShip(ctx, tx, job)
			if job.Attempt == 1 {
				panic("first")
			}
			return left, errors.Join(err, map[int]error{2: errNo}[job.Attempt])
		}))
		e.background(worker.Run)
		e.equal("answers", e.answers(e.order(def, 1)), []int{4})
		e.equal("notes and shipments", []any{e.notes(), e.shipments()}, "[[0] [0]]")
	})
}

var dyingWorker = child("dying worker", func(n *node, _ string) error {
	worker := n.worker()
	err := txsync.Handle(worker, n.db, buy, func(ctx context.Context, tx *testTx, job *jobs.Job[int]) (int, error) {
		tx.AfterCommit(func(context.Context) {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			time.Sleep(testenv.Patience)
		})
		return sellAndShip(ctx, tx, job)
	})
	return errors.Join(err, worker.Run(context.Background()))
})

func TestAWorkerKilledBetweenCommitAndReportDeductsOnce(t *testing.T) {
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = 5")
		ids := e.order(buy, 1)
		testenv.Receive(e, dyingWorker(e, "").Done())
		e.equal("stock after the kill", e.stock(1), 4)
		worker := e.worker()
		e.check(txsync.Handle(worker, e.db, buy, sellAndShip))
		e.background(worker.Run)
		e.equal("answers", e.answers(ids), []int{4})
		e.relayed()
		e.equal("stock and shipments", []any{e.stock(1), e.shipments()}, "[4 [0]]")
	})
}

func TestAJobWhoseCommitIsNotAnsweredDeductsOnceAtNoAttempt(t *testing.T) {
	on(t, servers, func(e *env) {
		e.exec("UPDATE stock SET quantity = 5")
		proxy, source := e.proxied()
		n := e.newNode(setup{source: source})
		var calls atomic.Int32
		worker := n.worker()
		e.check(txsync.Handle(worker, n.db, buy, func(ctx context.Context, tx *testTx, job *jobs.Job[int]) (int, error) {
			if calls.Add(1) == 1 {
				defer proxy.DropRequest(e.commit())
			} else {
				defer proxy.DropReply(e.commit())
			}
			return sellAndShip(ctx, tx, job)
		}))
		e.background(worker.Run)
		e.equal("answers", e.answers(e.order(buy, 1)), []int{4})
		e.relayed()
		e.equal("calls, stock and shipments", []any{calls.Load(), e.stock(1), e.shipments()}, "[2 4 [0]]")
	})
}

func TestAFencedJobGoesBackAtNoAttempt(t *testing.T) {
	on(t, backends, func(e *env) {
		e.check(e.locked(e.ctx, "sku:1", increment))
		e.exec("UPDATE lockstep_fences SET token = token + 86400000000")
		worker := e.worker()
		e.check(txsync.Handle(worker, e.db, buy, sell))
		e.background(worker.Run)
		e.equal("answers", e.answers(e.order(buy, 1)), []int{0})
	})
}

func TestRedisFlushedDuringASaleOversellsNothing(t *testing.T) {
	const stock, orders = 40, 60
	on(t, backends, func(e *env) {
		e.exec("UPDATE stock SET quantity = %d", stock)
		e.redis = testenv.NewRedis(e)
		e.node = e.newNode(setup{})
		reached, goOn := make(chan struct{}), make(chan struct{})
		pause := sync.OnceFunc(func() { close(reached); <-goOn })
		start := func(n *node, pauseAt int) {
			worker := n.worker()
			e.check(txsync.Handle(worker, n.db, buy, func(ctx context.Context, tx *testTx, job *jobs.Job[int]) (int, error) {
				if exec := tx.SQL.exec; job.Args == pauseAt {
					tx.SQL.exec = func(ctx context.Context, query string) error { pause(); return exec(ctx, query) }
				}
				return sell(ctx, tx, job)
			}))
			e.background(worker.Run)
		}
		start(e.node, 20)
		ids := e.order(buy, orders)
		testenv.Receive(e, reached)
		e.check(e.redis.Do("FLUSHALL").Err())

		// The customers send their orders again, the last first, while order 20 is between its read and its write.
		e.node = e.newNode(setup{})
		for n, id := range slices.Backward(ids) {
			_, err := buy.Enqueue(e.ctx, e.client, n, jobs.WithID(id))
			e.check(err)
		}
		start(e.node, -1)
		time.AfterFunc(200*time.Millisecond, func() { close(goOn) })
		refused := slices.DeleteFunc(e.answers(ids), func(answer string) bool { return answer != "refused" })
		e.equal("refused", len(refused), orders-stock)
		e.equal("left, sold and distinct", []int{e.stock(1), len(e.notes()), len(slices.Compact(e.notes()))}, []int{0, stock, stock})
	})
}
