package admin_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

type order struct {
	ID  int64  `json:"id"`
	SKU string `json:"sku"`
}

var (
	deduct = jobs.Definition[order, order]{Name: "inventory.deduct", Lock: locking.Spec[order]{Key: "sku:#{SKU}"}}
	mail   = jobs.Definition[order, order]{Name: "mail.receipt", Queue: "mail", Attempts: 2, Backoff: func(int) time.Duration { return time.Millisecond }}
	report = jobs.Definition[jobs.None, jobs.None]{Name: "inventory.report"}
	paid   = workflow.Signal[order]{Name: "paid"}
)

// A shop has something for every page. While it is broken, mail and refunds fail.
type shop struct {
	*site
	broken                   atomic.Bool
	dead, parked, stuck, run jobs.ID
}

func newShop(s *site) *shop {
	p, w, ctx := &shop{site: s}, s.worker(), s.t.Context()
	p.broken.Store(true)
	step := func(name string, failure error) jobs.Definition[order, order] {
		d := jobs.Definition[order, order]{Name: name}
		testenv.Check(s.t, jobs.Handle(w, d, func(_ context.Context, job *jobs.Job[order]) (order, error) { return job.Args, failure }))
		return d
	}
	undo := func(name string, fragile bool) jobs.Definition[order, jobs.None] {
		d := jobs.Definition[order, jobs.None]{Name: name, Attempts: 1}
		testenv.Check(s.t, jobs.Handle(w, d, func(context.Context, *jobs.Job[order]) (jobs.None, error) {
			if fragile && p.broken.Load() {
				return nil, errors.New("the payment provider answered 502")
			}
			return nil, nil
		}))
		return d
	}
	checkout := workflow.Definition[order, jobs.None]{Name: "checkout", Steps: workflow.Graph(map[string]workflow.Node[order]{
		"reserve": {Job: workflow.Job(step("stock.reserve", nil)), Undo: workflow.Job(undo("stock.restock", false))},
		"charge":  {Job: workflow.Job(step("card.charge", nil)), Undo: workflow.Job(undo("card.refund", true)), After: []string{"reserve"}},
		"label":   {Job: workflow.Job(step("label.print", nil)), After: []string{"reserve"}},
		"paid":    {Signal: paid.Name, After: []string{"charge"}},
		"pack":    {Job: workflow.Job(step("parcel.pack", nil)), Undo: workflow.Job(undo("parcel.unpack", false)), After: []string{"paid"}},
		"ship":    {Job: workflow.Job(step("parcel.ship", jobs.Rejection("no such address"))), After: []string{"pack", "label"}},
	})}
	testenv.Check(s.t, errors.Join(
		workflow.Register(w, checkout),
		jobs.Handle(w, deduct, func(_ context.Context, job *jobs.Job[order]) (order, error) { return job.Args, nil }),
		jobs.Handle(w, report, func(context.Context, *jobs.Job[jobs.None]) (jobs.None, error) { return nil, nil }),
		jobs.Handle(w, mail, func(_ context.Context, job *jobs.Job[order]) (order, error) {
			if !p.broken.Load() {
				return job.Args, nil
			}
			job.SetOutput("rendering the receipt for " + job.Args.SKU + "\r\n\x1b[31mconnection refused\x1b[0m\n")
			return order{}, fmt.Errorf("send the receipt of order %d for %s: connection refused", job.Args.ID, job.Args.SKU)
		}),
		cron.NewClient(s.client).Set(ctx,
			cron.Schedule{Name: "nightly", Expr: "30 2 * * *", Zone: "Europe/Berlin", Job: cron.Job(report, nil)},
			cron.Schedule{Name: "pulse", Expr: "@every 1s", Job: cron.Job(report, nil)}),
	))
	s.background(cron.NewScheduler(s.client, cron.Config{}).Run)

	for i, sku := range []string{"kettle", "kettle", "teapot"} {
		p.dead = enqueue(s, mail, order{int64(1000 + i), sku})
		s.awaitState(p.dead, jobs.Dead)
	}
	s.hold(locking.Shared("catalog").Named("reindex"))
	for i, sku := range []string{"cup", "saucer", "teapot"} {
		s.hold(locking.Exclusive("sku:" + sku).Named("stocktake"))
		for n := range 1 + 2*i {
			p.parked = enqueue(s, deduct, order{int64(2000 + n), sku})
			s.awaitState(p.parked, jobs.Parked)
		}
	}
	for i, id := range []*jobs.ID{&p.stuck, &p.run} {
		var err error
		*id, err = checkout.Start(ctx, s.client, order{int64(3000 + i), "cup" + strconv.Itoa(i)})
		testenv.Check(s.t, err)
		s.awaitState(*id, jobs.Running)
	}
	testenv.Check(s.t, paid.Send(ctx, s.client, p.stuck, order{}))
	s.awaitState(p.stuck, jobs.Dead)
	return p
}
