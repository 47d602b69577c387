package main

import (
	"context"
	"database/sql"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/examples/inventory/shop"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// chaosLease is short, so that the keys of a killed replica are soon free. The default is 30 s.
const chaosLease = 2 * time.Second

// config returns a node's configuration. Lockstep itself logs only warnings here.
func (s settings) config(node string) app.Config {
	c := app.Config{
		RedisURL: s.Redis, DataDir: s.Folder,
		Locks:  locking.Config{Namespace: s.Namespace, Node: node},
		Logger: app.NewLogger(config.Log{Format: "text", Level: "warn"}).Named(node),
	}
	if s.Chaos {
		c.Locks.Watchdog = chaosLease
		// Each job of an interrupted batch has a warning. One a second says enough.
		c.Logger = c.Logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
			return zapcore.NewSamplerWithOptions(core, time.Second, 1, 0)
		}))
	}
	return c
}

// replica is the shop, with a pool of its own and a stock report on a schedule.
func (s settings) replica(node, reports string) fx.Option {
	return fx.Options(
		shop.Module,
		app.Cron(reports, shop.Report, nil),
		fx.Provide(
			func() *zap.Logger { return app.NewLogger(config.Log{Format: "text"}).Named(node) },
			func(lc fx.Lifecycle) (*sql.DB, error) {
				db, err := openDatabase(s.DB)
				if err == nil {
					lc.Append(fx.StopHook(db.Close))
				}
				return db, err
			},
		),
	)
}

// startNode starts an application, and returns the function that drains and stops it.
func startNode(ctx context.Context, c app.Config, options ...fx.Option) (stop func(), err error) {
	node := fx.New(fx.NopLogger, fx.Supply(c), app.Module, fx.Options(options...))
	ctx, cancel := context.WithTimeout(ctx, node.StartTimeout())
	defer cancel()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), node.StopTimeout())
		defer cancel()
		if err := node.Stop(ctx); err != nil {
			c.Logger.Error("the node did not stop cleanly", zap.Error(err))
		}
	}, node.Start(ctx)
}

// startReplica starts one of a sale's replicas, after the buyers' node has started any embedded engine.
func (s settings) startReplica(ctx context.Context, node string) (stop func(), err error) {
	c := s.config(node)
	c.JoinEmbedded = true
	return startNode(ctx, c, s.replica(node, "@every 1s"))
}
