package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

const workers = 3

// A trial is one deployment under load.
type trial struct {
	*testing.T
	deployment
	plan    plan
	db      *pgx.Conn
	client  *jobs.Client
	workers []*worker
	history history

	mu     sync.Mutex
	faults map[string]int
}

// A worker is the place of one process after another. It reaches each server through a proxy of its own.
type worker struct {
	*testenv.Process
	plan    plan
	proxies map[string]*testenv.Proxy // by the server's address
	sql     *testenv.Proxy
}

// startTrial completes a plan with servers, and starts workers on it.
func startTrial(t *testing.T, p plan) *trial {
	tr := &trial{T: t, faults: map[string]int{}}
	p.Database, p.Dir = sqlenv.Postgres(t), t.TempDir()
	database, err := url.Parse(p.Database)
	testenv.Check(t, err)
	tr.db, err = pgx.Connect(t.Context(), p.Database)
	testenv.Check(t, err)
	t.Cleanup(func() { tr.db.Close(context.Background()) })
	testenv.Check(t, openShop(t.Context(), tr.db))

	tr.deployment = topologies[p.Topology](tr)
	p.Seeds = tr.seeds
	tr.plan = p
	tr.client = newClient(t, p.redis())

	addrs := append(slices.Clone(tr.seeds), database.Host)
	for _, server := range tr.servers {
		addrs = append(addrs, server.Addr)
	}
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	for i := range workers {
		w := &worker{plan: p, proxies: map[string]*testenv.Proxy{}}
		w.plan.Name, w.plan.Seed, w.plan.Routes = fmt.Sprint("worker", i), p.Seed+uint64(i)<<32, map[string]string{}
		for _, addr := range addrs {
			w.proxies[addr] = testenv.NewProxy(t, addr)
			w.plan.Routes[addr] = w.proxies[addr].Addr
		}
		w.sql = w.proxies[database.Host]
		tr.workers = append(tr.workers, w)
		tr.start(w)
	}
	return tr
}

func (tr *trial) start(w *worker) {
	w.plan.Seed++ // or it would repeat its predecessor's orders
	text, err := json.Marshal(w.plan)
	testenv.Check(tr, err)
	w.Process = startNode(tr, string(text))
	w.AwaitOutput(tr, "started")
}

func (tr *trial) checkAlive(w *worker) {
	select {
	case <-w.Done():
		tr.Fatalf("%s has ended by itself: %v", w.plan.Name, w.Wait())
	default:
	}
}

// finish ends the load, waits for the work to be done, and checks the history.
func (tr *trial) finish() {
	tr.history.lastTick = time.Now().Unix() - 1
	testenv.Check(tr, os.WriteFile(tr.plan.Dir+enoughFile, nil, 0o600))
	var left string
	calmSince := time.Now()
	if testenv.Await("the work to be done", func() bool {
		time.Sleep(beat / 2)
		if left = tr.workLeft(); left != "" {
			calmSince = time.Now()
		}
		return time.Since(calmSince) > lease
	}) != nil {
		tr.Errorf("the work was never done: %s\n%s", left, tr.explain())
	}
	for _, w := range tr.workers {
		tr.checkAlive(w)
		w.Kill()
	}
	testenv.Check(tr, tr.history.readJournals(tr.plan.Dir))
	testenv.Check(tr, tr.history.readShop(tr.Context(), tr.db))
	tr.summarise()
	for name, check := range checkers {
		if broken := check(&tr.history); len(broken) > 0 {
			tr.Errorf("%s: broken %d times, as in\n%s", name, len(broken), broken[:min(len(broken), 5)])
		}
	}
}

// workLeft describes something that is still to be done, ticks apart, or returns "".
func (tr *trial) workLeft() string {
	var unsent int
	if err := tr.db.QueryRow(tr.Context(), "SELECT count(*) FROM lockstep_outbox WHERE state = 0").Scan(&unsent); err != nil || unsent > 0 {
		return fmt.Sprintf("%d jobs in the outbox (%v)", unsent, err)
	}
	queues, err := tr.client.Queues(tr.Context())
	if err != nil {
		return err.Error()
	}
	for _, queue := range queues {
		for _, kind := range queue.Kinds {
			for state, n := range kind.Counts {
				if n != 0 && (!state.Ended() && kind.Name != tickJob.Name || state == jobs.Dead) {
					return fmt.Sprintf("%d %s jobs are %s", n, kind.Name, state)
				}
			}
		}
	}
	keys, err := tr.client.Locker().Contended(tr.Context(), 1)
	if err != nil || len(keys) > 0 {
		return fmt.Sprintf("keys are waited for: %+v (%v)", keys, err)
	}
	return ""
}

// explain says why the first few jobs are where they are.
func (tr *trial) explain() (text string) {
	page, err := tr.client.List(tr.Context(), jobs.Filter{}, "", 10)
	testenv.Check(tr, err)
	for _, job := range page.Jobs {
		why, err := tr.client.Why(tr.Context(), job.ID)
		text += fmt.Sprintf("%+v (%v)\n", why, err)
	}
	return text
}

func (tr *trial) summarise() {
	done := map[string]int{"transactions committed": len(tr.history.sales) - tr.history.count(soldDirectly)}
	for _, steps := range tr.history.steps {
		done["transactions committed"] += len(steps)
	}
	for _, k := range operations {
		if done[string(k)] = tr.history.count(k); done[string(k)] == 0 && k != lockRefused && k != runCancelled {
			tr.Errorf("there were no %s", k)
		}
	}
	tr.Log(tally("operations", done))
	tr.Log(tally("faults", tr.faults))
	if delays := tr.history.resumptions(); len(delays) > 0 {
		tr.Logf("after %d promotions, locks and jobs had resumed in every partition within %v (median), %v (worst)",
			len(delays), median(delays).Round(time.Millisecond), slices.Max(delays).Round(time.Millisecond))
	}
}

func tally(what string, counts map[string]int) string {
	total, lines := 0, ""
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		total += counts[name]
		lines += fmt.Sprintf("\n%9d %s", counts[name], name)
	}
	return fmt.Sprintf("%d %s%s", total, what, lines)
}
