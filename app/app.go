// Package app assembles Lockstep in an fx application.
//
// [FromFile] configures it from config.yaml. A service that has its own Redis
// client and logger provides a [Config] and adds [Module] instead. [Handle] and its
// kin then declare what the node runs.
package app

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

// Config is what [Module] needs. Exactly one of Redis and RedisURL is set.
type Config struct {
	// Redis is a client that stays the caller's.
	Redis redis.UniversalClient
	// RedisURL is opened, and closed at the end. It is a URL as in config.yaml, or
	// "embedded" to start the embedded engine on DataDir.
	RedisURL string
	// DataDir is the embedded engine's folder. The default is ".lockstep".
	DataDir string
	// JoinEmbedded uses the engine that another node has started on DataDir, in place of starting one.
	JoinEmbedded bool

	// Logger is silent by default.
	Logger *zap.Logger
	Locks  locking.Config
	Worker jobs.WorkerConfig
	Cron   cron.Config
	SQL    txsync.Config
	// Hooks see each job before it is sent.
	Hooks []jobs.Hook

	// Registerer has the node's metrics while it runs, and TracerProvider gets its spans. By default there are none.
	Registerer     prometheus.Registerer
	TracerProvider trace.TracerProvider

	// Admin configures the [*admin.Handler]. If AdminListen is set, as host:port, it is served there.
	Admin       admin.Config
	AdminListen string

	// File gives jobs and workflows to run, and adjusts those declared in Go. Of its
	// other settings only the queues count here.
	File *config.File

	path string // of File, if SIGHUP is to read it again
}

// Module runs a node. It needs a [Config], and provides a [*locking.Locker], a
// [*jobs.Client], a [*cron.Client], a [*workflow.Client] and an [*admin.Handler]. Given
// a *sql.DB, it also provides a *txsync.DB[*sql.Tx] to whatever asks for one.
//
// The node starts after all that its handlers depend on, and drains before any of
// that stops. It opens no port unasked, and closes nothing that it did not open.
var Module = fx.Module("lockstep",
	fx.Provide(newEntries, newLoops, newLocker, newClient, cron.NewClient, workflow.NewClient, newDatabase, newAdmin),
	fx.Decorate(instrument),
	fx.Invoke(registerQueues, runNode),
)
