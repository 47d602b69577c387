package app

import (
	"cmp"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// FromFile is [Module] configured by a config.yaml, whose jobs and workflows it
// runs too, and reads again on SIGHUP. It also provides the [*zap.Logger] that the
// file describes, gives fx time for the drain, and has it report nothing but the
// cause of a failure. It serves the dashboard only if the file has admin.listen.
// Use fx.Decorate to change the [Config] or the logger.
func FromFile(path string) fx.Option {
	quiet := fx.WithLogger(func() fxevent.Logger { return failures{} })
	file, err := config.Load(path)
	if err != nil {
		return fx.Options(quiet, fx.Error(err))
	}
	return fx.Options(
		quiet,
		fx.StopTimeout(cmp.Or(file.Drain, 10*time.Second)+fx.DefaultTimeout),
		fx.Supply(NewLogger(file.Log)),
		fx.Provide(func(log *zap.Logger) Config {
			c := configOf(file, log)
			c.path = path
			c.serveMetrics()
			if !file.Admin.ByDefault {
				c.AdminListen = file.Admin.Listen
			}
			return c
		}),
		Module,
	)
}

func configOf(file *config.File, log *zap.Logger) Config {
	return Config{
		RedisURL: file.Redis.URL.Reveal(), DataDir: file.DataDir, Logger: log, File: file,
		Locks: locking.Config{
			Namespace: file.Namespace, Node: file.Node, Watchdog: file.Locks.Watchdog, Wait: file.Locks.Wait,
			Partitions: file.Redis.Partitions, MinReplicas: file.Redis.MinReplicas,
		},
		Admin:  admin.Config{Token: file.Admin.Token.Reveal(), ReadOnly: file.Admin.ReadOnly, Hosts: file.Admin.Hosts},
		Worker: jobs.WorkerConfig{Drain: file.Drain, KeepFor: file.Retention.Age, KeepCount: file.Retention.Count},
	}
}
