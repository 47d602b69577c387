package admin_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// BenchmarkPages times each page's requests among a million jobs, of which 20,000
// are dead and 10,000 parked, and 100,000 held keys.
func BenchmarkPages(b *testing.B) {
	s := newSiteOn(b, testenv.NewRedis(b).Client(b), admin.Config{}, locking.Config{Watchdog: time.Hour})
	p, w := newShop(s), s.worker()
	doomed, backlog := jobs.Definition[order, order]{Name: "doomed", Attempts: 1}, jobs.Definition[order, order]{Name: "backlog", Queue: "backlog"}
	testenv.Check(b, jobs.Handle(w, doomed, func(context.Context, *jobs.Job[order]) (order, error) { return order{}, errors.New("no") }))
	orders, keys := make([]order, 10_000), make([]string, 1000)
	for i := range orders {
		orders[i] = order{int64(i), strconv.Itoa(i % 500)}
	}
	for n := range 100 {
		for i := range keys {
			keys[i] = "sku:" + strconv.Itoa(n*len(keys)+i)
		}
		s.hold(locking.Exclusive(keys...))
	}
	for n := range 100 {
		d := backlog
		if n < 3 {
			d = []jobs.Definition[order, order]{deduct, doomed, doomed}[n]
		}
		ids, err := d.EnqueueAll(b.Context(), s.client, orders)
		if testenv.Check(b, err); n == 1 || n == 2 {
			s.awaitState(ids[len(ids)-1], jobs.Dead)
		}
	}
	for _, page := range [][2]string{
		{"queues", "queues"}, {"contended", "locks/contended?limit=50"}, {"locks", "locks?limit=50"}, {"locks-search", "locks?prefix=none"},
		{"lock", "locks/show?key=sku:1"}, {"jobs", "jobs"}, {"queued", "jobs?state=queued"}, {"jobs-search", "jobs?text=none"},
		{"job", "jobs/show?id=" + string(p.dead)}, {"why", "jobs/why?id=" + string(p.parked)}, {"dead", "jobs/dead"},
		{"schedules", "cron"}, {"history", "cron/history?name=pulse"}, {"runs", "workflows"}, {"run", "workflows/show?id=" + string(p.stuck)}, {"nodes", "nodes"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				s.expect(http.StatusOK, "GET api/"+page[1])
			}
		})
	}
}
