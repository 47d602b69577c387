package testkit_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/app/testkit"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	Reserve = jobs.Definition[string, string]{Name: "reserve", Lock: locking.Spec[string]{Key: "sku:#{it}"}}
	Restock = jobs.Definition[string, jobs.None]{Name: "restock"}
	Report  = jobs.Definition[jobs.None, jobs.None]{Name: "report"}
	Paid    = workflow.Signal[string]{Name: "paid"}

	Checkout = workflow.Definition[string, string]{
		Name: "checkout",
		Steps: func(sku workflow.Step[string]) workflow.Step[string] {
			return workflow.Wait(workflow.Then(sku, Reserve).Undo(Restock), Paid, 15*time.Minute)
		},
	}
)

type Shop struct {
	reserved int
	reports  []time.Time
}

func (s *Shop) Reserve(_ context.Context, job *jobs.Job[string]) (string, error) {
	s.reserved++
	return job.Args, nil
}

func (s *Shop) Restock(context.Context, *jobs.Job[string]) (jobs.None, error) {
	s.reserved--
	return nil, nil
}

func (s *Shop) Report(_ context.Context, job *jobs.Job[jobs.None]) (jobs.None, error) {
	s.reports = append(s.reports, job.Tick)
	return nil, nil
}

var shopJobs = fx.Options(
	app.Handle(Reserve, (*Shop).Reserve),
	app.Handle(Restock, (*Shop).Restock),
	app.Handle(Report, (*Shop).Report),
	app.Cron("30 2 * * *", Report, nil),
	app.Workflow(Checkout),
)

func TestUnpaidOrderIsRestocked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shop := new(Shop)
		kit := testkit.Start(t, fx.Supply(shop), shopJobs)

		id, err := Checkout.Start(t.Context(), kit.Client, "tea")
		if kit.Advance(14 * time.Minute); err != nil || shop.reserved != 1 {
			t.Fatalf("%d reserved, %v", shop.reserved, err)
		}
		_, err = Checkout.Await(t.Context(), kit.Client, id)
		if !errors.Is(err, workflow.ErrNoSignal) || shop.reserved != 0 {
			t.Errorf("%d reserved, %v", shop.reserved, err)
		}
	})
}

func TestReportRunsAtNight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(2*time.Hour + 29*time.Minute) // free, as nothing runs yet
		shop := new(Shop)
		kit := testkit.Start(t, fx.Supply(shop), shopJobs)

		kit.Advance(2 * time.Minute)
		if len(shop.reports) != 1 || shop.reports[0].UTC().Format(time.TimeOnly) != "02:30:00" {
			t.Errorf("the reports ran at %v", shop.reports)
		}
	})
}

func TestJobStopsWhenItsHoldIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		causes := make(chan error, 2)
		kit := testkit.Start(t, app.HandleFunc(Reserve, func(ctx context.Context, _ *jobs.Job[string]) (string, error) {
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return "", ctx.Err()
		}))
		if _, err := Reserve.Enqueue(t.Context(), kit.Client, "tea"); err != nil {
			t.Fatal(err)
		}

		kit.Lose("sku:tea")
		if len(causes) != 1 || !errors.Is(<-causes, locking.ErrLost) {
			t.Error("the job went on")
		}
	})
}

func TestRetriesTakeNoRealTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kit := testkit.Start(t, app.HandleFunc(Reserve, func(_ context.Context, job *jobs.Job[string]) (string, error) {
			if job.Attempt < 7 {
				return "", errors.New("not yet")
			}
			return job.Args, nil
		}))
		began := time.Now()
		id, err := Reserve.Enqueue(t.Context(), kit.Client, "tea")
		testenv.Check(t, err)
		if got, err := Reserve.Await(t.Context(), kit.Client, id); got != "tea" || time.Since(began) < 31*time.Second {
			t.Errorf("got %q, %v after %v", got, err, time.Since(began))
		}
	})
}

func TestFileAdjustsTheJobsUnderTest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	testenv.Check(t, os.WriteFile(path, []byte("redis: {url: embedded}\njobs: {report: {schedule: '@every 10s'}}"), 0o600))
	synctest.Test(t, func(t *testing.T) {
		shop := new(Shop)
		testkit.Start(t, fx.Supply(shop), shopJobs, testkit.File(path)).Advance(35 * time.Second)
		if len(shop.reports) != 3 {
			t.Errorf("the reports ran at %v", shop.reports)
		}
	})
}
