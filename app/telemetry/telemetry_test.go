package telemetry_test

import (
	"context"
	"testing"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const errSoldOut = jobs.Rejection("sold out")

var sell = jobs.Definition[string, string]{Name: "sell", Lock: locking.Spec[string]{Key: "sku:#{it}"}, Attempts: 1}

func seller(_ context.Context, job *jobs.Job[string]) (string, error) {
	switch job.Args {
	case "gone":
		return "", errSoldOut
	case "cursed":
		panic("cursed")
	}
	return job.Args, nil
}

// start runs a node, by default on the shared server, until stop is called or the test ends.
func start(t *testing.T, c app.Config, options ...fx.Option) (client *jobs.Client, stop func()) {
	t.Helper()
	if c.Redis == nil {
		c.Redis = testenv.SharedRedis(t).Client(t)
	}
	c.Locks.Namespace, c.Locks.Partitions = testenv.Namespace(t), testenv.Partitions()
	node := fx.New(fx.NopLogger, fx.Supply(c), app.Module, fx.Options(options...), fx.Populate(&client))
	testenv.Check(t, node.Start(t.Context()))
	stop = func() { testenv.Check(t, node.Stop(context.Background())) }
	t.Cleanup(stop)
	return client, stop
}

func enqueue(ctx context.Context, t *testing.T, to jobs.Enqueuer, sku string, options ...jobs.Option) jobs.ID {
	t.Helper()
	id, err := sell.Enqueue(ctx, to, sku, options...)
	testenv.Check(t, err)
	return id
}

func awaitParked(t *testing.T, client *jobs.Client, id jobs.ID) {
	t.Helper()
	testenv.Eventually(t, "the job to park", func() bool {
		job, err := client.Job(t.Context(), id)
		return err == nil && job.State == jobs.Parked
	})
}
