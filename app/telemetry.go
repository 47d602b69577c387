package app

import (
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/app/telemetry"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// instrument adds metrics and spans to the configuration that [Module] sees.
func instrument(lc fx.Lifecycle, c Config) Config {
	if c.Registerer != nil {
		metrics := telemetry.NewMetrics()
		register(lc, c.Registerer, metrics)
		c.Worker.Observe = both(metrics.ObserveAttempt, c.Worker.Observe)
		c.Cron.Observe = both(metrics.ObserveTick, c.Cron.Observe)
		own := c.Locks.Observe
		c.Locks.Observe = func(event locking.Event) {
			if metrics.ObserveLock(event); own != nil {
				own(event)
			}
		}
	}
	if c.TracerProvider != nil {
		tracer := telemetry.NewTracer(c.TracerProvider)
		c.Hooks = slices.Concat(c.Hooks, []jobs.Hook{tracer.Hook})
		c.Worker.Middleware = slices.Concat([]jobs.Middleware{tracer.Middleware}, c.Worker.Middleware)
	}
	return c
}

func both[A, B any](ours, own func(A, B)) func(A, B) {
	if own == nil {
		return ours
	}
	return func(a A, b B) {
		ours(a, b)
		own(a, b)
	}
}

func registerQueues(lc fx.Lifecycle, c Config, client *jobs.Client) {
	if c.Registerer != nil {
		register(lc, c.Registerer, telemetry.NewQueues(client))
	}
}

// register keeps a collector registered from the start to the stop.
func register(lc fx.Lifecycle, registerer prometheus.Registerer, collector prometheus.Collector) {
	lc.Append(fx.StartStopHook(func() error {
		if err := registerer.Register(collector); err != nil {
			return fmt.Errorf("register metrics: %w (nodes that share a Registerer need prometheus.WrapRegistererWith)", err)
		}
		return nil
	}, func() { registerer.Unregister(collector) }))
}

// serveMetrics gives the node a registry of its own, which the admin handler serves.
func (c *Config) serveMetrics() {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	c.Registerer, c.Admin.Metrics = registry, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}
