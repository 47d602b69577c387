// Package telemetry gives Lockstep Prometheus metrics and OpenTelemetry spans.
// It uses no global registry, provider or propagator.
//
// Package app wires it in. Without fx, register a [Metrics] and a [Queues], and
// put the methods of [Metrics] and [Tracer] into the configurations that they name.
package telemetry

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// buckets span a hand-over of a key and a nightly job, in seconds.
var buckets = []float64{.001, .005, .025, .1, .5, 1, 5, 30, 120, 600, 3600}

// Metrics is a [prometheus.Collector] of what this process does. No label is a key.
type Metrics struct {
	vectors   []prometheus.Collector
	locks     *byName[lockSeries]
	kinds     *byName[kindSeries]
	schedules *byName[scheduleSeries]
}

type lockSeries struct {
	waits  map[locking.EventKind]prometheus.Observer
	held   prometheus.Observer
	losses prometheus.Counter
}

type kindSeries struct {
	attempts    map[string]prometheus.Counter
	queued, ran prometheus.Observer
}

type scheduleSeries struct {
	ticks map[cron.Outcome]prometheus.Counter
	late  prometheus.Observer
}

// NewMetrics returns metrics that are yet to be registered.
func NewMetrics() *Metrics {
	m := new(Metrics)
	waits := m.histogram("lockstep_lock_wait_seconds", "Waits for keys, by how they ended.", "name", "outcome")
	held := m.histogram("lockstep_lock_hold_seconds", "Holds, from the grant to the release or loss.", "name")
	losses := m.counter("lockstep_lock_losses_total", "Holds that were lost before their release.", "name")
	m.locks = newByName(func(name string) lockSeries {
		return lockSeries{
			byOutcome(waits.WithLabelValues, name, locking.Granted, locking.Busy, locking.Failed),
			held.WithLabelValues(name), losses.WithLabelValues(name),
		}
	})

	attempts := m.counter("lockstep_attempts_total", "Attempts that this node has made, by outcome.", "kind", "outcome")
	queued := m.histogram("lockstep_attempt_queue_seconds", "Time from when a job was due to its attempt, less the wait for keys.", "kind")
	ran := m.histogram("lockstep_attempt_run_seconds", "Time in the handler.", "kind")
	m.kinds = newByName(func(kind string) kindSeries {
		return kindSeries{
			byOutcome(attempts.WithLabelValues, kind, string(jobs.Succeeded), string(jobs.Rejected), string(jobs.Cancelled),
				string(jobs.Dead), jobs.Failed, jobs.Snoozed, jobs.Interrupted),
			queued.WithLabelValues(kind), ran.WithLabelValues(kind),
		}
	})

	ticks := m.counter("lockstep_ticks_total", "Ticks that this node has fired, by outcome.", "schedule", "outcome")
	late := m.histogram("lockstep_tick_late_seconds", "Time from a tick to the making of its job.", "schedule")
	m.schedules = newByName(func(name string) scheduleSeries {
		return scheduleSeries{
			byOutcome(ticks.WithLabelValues, name, cron.TickRan, cron.TickQueued, cron.TickSkipped, cron.TickMissed),
			late.WithLabelValues(name),
		}
	})
	return m
}

func (m *Metrics) histogram(name, help string, labels ...string) *prometheus.HistogramVec {
	vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	m.vectors = append(m.vectors, vector)
	return vector
}

func (m *Metrics) counter(name, help string, labels ...string) *prometheus.CounterVec {
	vector := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	m.vectors = append(m.vectors, vector)
	return vector
}

// byOutcome makes all of a name's series at once: Prometheus sees no rise in one that begins at 1.
func byOutcome[O ~string, S any](series func(...string) S, name string, outcomes ...O) map[O]S {
	all := map[O]S{}
	for _, outcome := range outcomes {
		all[outcome] = series(name, string(outcome))
	}
	return all
}

// ObserveLock is for [locking.Config.Observe].
func (m *Metrics) ObserveLock(event locking.Event) {
	series := m.locks.get(event.Name)
	if waits, ok := series.waits[event.Kind]; ok {
		waits.Observe(event.Duration.Seconds())
		return
	}
	series.held.Observe(event.Duration.Seconds())
	if event.Kind == locking.Lost {
		series.losses.Inc()
	}
}

// ObserveAttempt is for [jobs.WorkerConfig.Observe].
func (m *Metrics) ObserveAttempt(job *jobs.Delivery, report jobs.Report) {
	series := m.kinds.get(job.Kind)
	series.queued.Observe(report.QueueWait.Seconds())
	series.ran.Observe(report.RunTime.Seconds())
	if attempts, ok := series.attempts[report.Outcome]; ok {
		attempts.Inc()
	}
}

// ObserveTick is for [cron.Config.Observe]. A schedule's label ends before the
// first colon or at sign, so "invoice:acme" and "invoice:zenith" share one.
func (m *Metrics) ObserveTick(schedule string, tick cron.Tick) {
	if end := strings.IndexAny(schedule, ":@"); end > 0 {
		schedule = schedule[:end]
	}
	series := m.schedules.get(schedule)
	if tick.Outcome == cron.TickRan && tick.Cause != cron.ByBackfill {
		series.late.Observe(max(tick.Late(), 0).Seconds())
	}
	if ticks, ok := series.ticks[tick.Outcome]; ok {
		ticks.Add(float64(tick.Count))
	}
}

// Describe implements [prometheus.Collector].
func (m *Metrics) Describe(to chan<- *prometheus.Desc) {
	for _, vector := range m.vectors {
		vector.Describe(to)
	}
}

// Collect implements [prometheus.Collector].
func (m *Metrics) Collect(to chan<- prometheus.Metric) {
	for _, vector := range m.vectors {
		vector.Collect(to)
	}
}
