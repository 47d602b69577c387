// Package testkit runs an application's jobs, schedules and workflows in a test,
// with no Redis server. Inside [synctest.Test] there is no real waiting either.
package testkit

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/dig"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// A Kit is a running node with an engine of its own, in memory.
type Kit struct {
	Locker    *locking.Locker
	Client    *jobs.Client
	Cron      *cron.Client
	Workflows *workflow.Client

	t testing.TB
}

// Start runs an application until the test ends. The options are the application's
// own, less [app.FromFile] or [app.Module]. The kit also provides a [*zap.Logger],
// which writes to the test's log. The node is called "test". Use fx.Decorate to change the [app.Config].
func Start(t testing.TB, options ...fx.Option) *Kit {
	t.Helper()
	engine, err := embedded.InMemory()
	check(t, err)
	t.Cleanup(func() { check(t, engine.Close()) })

	k, log := &Kit{t: t}, zaptest.NewLogger(t, zaptest.Level(zap.WarnLevel))
	application := fx.New(
		fx.NopLogger,
		fx.Supply(log),
		fx.Provide(func(log *zap.Logger, given optionalFile) app.Config {
			return app.Config{Redis: engine.Client(), Logger: log, Locks: locking.Config{Node: "test"}, File: given.File}
		}),
		app.Module,
		fx.Options(options...),
		fx.Populate(&k.Locker, &k.Client, &k.Cron, &k.Workflows),
	)
	check(t, dig.RootCause(application.Start(t.Context())))
	t.Cleanup(func() { check(t, application.Stop(context.Background())) })
	return k
}

// File has the node run a config.yaml's jobs and workflows, and adjust those declared
// in Go. Of its other settings only the queues count.
func File(path string) fx.Option {
	return fx.Provide(func() (*config.File, error) { return config.Load(path) })
}

type optionalFile struct {
	fx.In
	File *config.File `optional:"true"`
}

// Advance lets d pass on the bubble's clock, and returns once all that came due has
// run as far as it can. It works only inside [synctest.Test].
func (k *Kit) Advance(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Lose makes the holders of a key lose it, as they would if cut off from Redis.
// When it returns, their contexts have been cancelled with [locking.ErrLost]. It
// lets up to a third of the watchdog lease pass, and works only inside [synctest.Test].
// A fixed lease, which is never renewed, lasts to its end.
func (k *Kit) Lose(key string) {
	k.t.Helper()
	synctest.Wait()
	revoked, err := k.Locker.Revoke(k.t.Context(), key, "")
	if check(k.t, err); revoked == 0 {
		k.t.Fatalf("nobody holds %q", key)
	}
	k.Advance(k.Locker.Config().Watchdog / 3)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
