package workflow_test

import (
	"context"
	"database/sql"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	_ "modernc.org/sqlite"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

const skus, stocked = 10, 85

// The arguments and results of the shop's jobs are an order's number.
var (
	bySKU   = locking.Spec[int]{Key: "sku:#{it % 10}"}
	deduct  = jobs.Definition[int, int]{Name: "deduct", Lock: bySKU}
	restock = jobs.Definition[int, jobs.None]{Name: "restock", Lock: bySKU}
	refund  = jobs.Definition[int, jobs.None]{Name: "refund"}
	ship    = jobs.Definition[int, int]{Name: "ship", Lock: locking.Spec[int]{Key: "order:#{it}"}}

	purchase = flow{Name: "purchase", Timeout: time.Hour, Lock: ship.Lock, Steps: func(order step) step {
		held := workflow.Then(order, deduct).Undo(restock)
		payment := workflow.Wait(held, paid, 2*time.Second).Undo(refund)
		return workflow.Then(workflow.Join(held, payment, func(a, b int) int { return max(a, b) }), ship)
	}}
)

func openShop(path string) (*sql.DB, error) {
	pool, err := sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)")
	if err == nil {
		pool.SetMaxOpenConns(1)
	}
	return pool, err
}

// record handles a job of the shop. A few orders end the process between the commit and its report.
func record[R any](w *jobs.Worker, db *txsync.DB[*sql.Tx], d jobs.Definition[int, R], change int, result func(int) R) error {
	return txsync.Handle(w, db, d, func(ctx context.Context, tx *txsync.Tx[*sql.Tx], job *jobs.Job[int]) (none R, _ error) {
		if d.Name == ship.Name && job.Args%17 == 0 {
			return none, jobs.Permanent(errors.New("no such address"))
		}
		var left int
		if err := tx.SQL.QueryRowContext(ctx, `UPDATE stock SET n = n + ? WHERE sku = ? RETURNING n`, change, job.Args%skus).Scan(&left); err != nil {
			return none, err
		}
		if left < 0 {
			return none, errNo
		}
		if job.Args%400 == 1 {
			tx.AfterCommit(func(context.Context) { os.Exit(1) })
		}
		_, err := tx.SQL.ExecContext(ctx, `INSERT INTO events VALUES (?, ?)`, job.Args, d.Name)
		return result(job.Args), err
	})
}

// With a crash limit of 1, every job that a process dies under is dead, committed or not.
var shop = testenv.Child("shop", func(args []string) error {
	return serve(args, jobs.WorkerConfig{CrashLimit: 1, Queues: map[string]int{jobs.DefaultQueue: 4}}, func(w *jobs.Worker) error {
		pool, err := openShop(args[2])
		if err != nil {
			return err
		}
		db, err := txsync.New(w.Client(), pool, txsync.Config{})
		if err != nil {
			return err
		}
		return errors.Join(workflow.Register(w, purchase), record(w, db, deduct, -1, same), record(w, db, ship, 0, same),
			record(w, db, restock, 1, nothing), record(w, db, refund, 0, nothing))
	})
})

// keepKilling runs two shops, and replaces one that has died or that it kills at random.
func keepKilling(t *testing.T, done <-chan struct{}, args ...string) (deaths int) {
	random, nodes := rand.New(rand.NewPCG(1, 2)), []*testenv.Process{shop(t, args...), shop(t, args...)}
	for {
		select {
		case <-done:
			return deaths
		case <-time.After(100 * time.Millisecond):
		}
		for i, node := range nodes {
			if deaths < 30 && random.IntN(10) == 0 {
				node.Kill()
			}
			select {
			case <-node.Done():
				nodes[i] = shop(t, args...)
				deaths++
			default:
			}
		}
	}
}

// buy sees an order through, as a customer and an operator would, and reports whether it was paid and shipped.
func (r *rig) buy(order int) (wasPaid, shipped bool, _ error) {
	id, err := purchase.Start(r.ctx, r.client, order)
	if err == nil && order%11 != 0 {
		err = paid.Send(r.ctx, r.client, id, order)
		wasPaid = err == nil
	}
	if err == nil && order%13 == 0 {
		time.Sleep(time.Duration(order) * time.Millisecond)
		err = r.runs.Cancel(r.ctx, id)
	}
	if err != nil && !errors.Is(err, workflow.ErrEnded) && !errors.Is(err, jobs.ErrRefused) {
		return false, false, err
	}
	for {
		_, outcome := purchase.Await(r.ctx, r.client, id)
		run, err := r.runs.Show(r.ctx, id)
		if err != nil || run.State != workflow.Stuck {
			return wasPaid, outcome == nil, err
		}
		if err := r.runs.Retry(r.ctx, id); err != nil {
			return false, false, err
		}
	}
}

func TestCheckoutsEndShippedOrWhollyUndoneWhileWorkersAreKilled(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*testenv.Patience)
	defer cancel()
	r.ctx = ctx
	path := filepath.Join(t.TempDir(), "shop.db")
	pool, err := openShop(path)
	r.check(err)
	defer pool.Close()
	_, err = pool.Exec(`CREATE TABLE stock (sku INT PRIMARY KEY, n INT); CREATE TABLE events (purchase INT, what TEXT); CREATE INDEX purchases ON events (purchase)`)
	r.check(err)
	for sku := range skus {
		_, err = pool.Exec(`INSERT INTO stock VALUES (?, ?)`, sku, stocked)
		r.check(err)
	}

	var orders [1000]struct{ paid, shipped bool }
	var buyers sync.WaitGroup
	for n := range orders {
		buyers.Go(func() {
			var err error
			if orders[n].paid, orders[n].shipped, err = r.buy(n); err != nil {
				t.Errorf("order %d: %v", n, err)
			}
		})
	}
	done := make(chan struct{})
	go func() { buyers.Wait(); close(done) }()
	deaths := keepKilling(t, done, testenv.SharedRedis(t).Addr, r.config.Namespace, path)

	sold, stories := [skus]int{}, map[string]int{}
	for n, order := range orders {
		var story string
		r.check(pool.QueryRow(`SELECT coalesce(group_concat(what, ' ' ORDER BY rowid), '') FROM events WHERE purchase = ?`, n).Scan(&story))
		stories[story]++
		if order.shipped {
			sold[n%skus]++
		}
		undone := strings.Count(story, "deduct") == strings.Count(story, "restock") && strings.Count(story, "deduct") <= 1 &&
			!strings.Contains(story, "ship") && strings.Count(story, "refund") == map[bool]int{true: 1}[order.paid]
		if order.shipped && (story != "deduct ship" || !order.paid) || !order.shipped && !undone {
			t.Errorf("order %d (%+v) had %q", n, order, story)
		}
	}
	for sku, n := range sold {
		var left int
		if r.check(pool.QueryRow(`SELECT n FROM stock WHERE sku = ?`, sku).Scan(&left)); left != stocked-n {
			t.Errorf("SKU %d has %d left of %d, with %d sold", sku, left, stocked, n)
		}
	}
	if t.Logf("%d processes died; orders by what happened: %v", deaths, stories); deaths < 3 || stories["deduct ship"] == 0 || stories["deduct refund restock"] == 0 {
		t.Error("too little happened")
	}
}
