package telemetry_test

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"go.opentelemetry.io/otel"

	"github.com/lockstep-scheduler/lockstep/app/telemetry"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func Example() {
	rdb := redis.NewClient(&redis.Options{})
	registry, provider := prometheus.NewRegistry(), otel.GetTracerProvider()

	metrics, tracer := telemetry.NewMetrics(), telemetry.NewTracer(provider)
	locker, err := locking.New(rdb, locking.Config{Observe: metrics.ObserveLock})
	if err != nil {
		panic(err)
	}
	client := jobs.NewClient(locker, tracer.Hook)
	worker := jobs.NewWorker(client, jobs.WorkerConfig{Observe: metrics.ObserveAttempt, Middleware: []jobs.Middleware{tracer.Middleware}})
	scheduler := cron.NewScheduler(client, cron.Config{Observe: metrics.ObserveTick})
	registry.MustRegister(metrics, telemetry.NewQueues(client))

	_, _ = worker, scheduler // to be run as usual
}
