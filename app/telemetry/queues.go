package telemetry

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// scrapeWithin leaves most of Prometheus's default of 10 s to spare.
const scrapeWithin = 3 * time.Second

var (
	redisUp     = describe("lockstep_redis_up", "1 if Redis answered this scrape.")
	jobsNow     = describe("lockstep_jobs", "Jobs that Redis has, by state.", "queue", "kind", "state")
	jobsEnded   = describe("lockstep_jobs_ended_total", "Jobs that have ended on any node, by state.", "queue", "kind", "state")
	queueOldest = describe("lockstep_queue_oldest_seconds", "Age of the oldest job that waits for nothing but a worker.", "queue")
	queuePaused = describe("lockstep_queue_paused", "1 if the queue is paused.", "queue")
	queueSlots  = describe("lockstep_queue_slots", "Slots of all live nodes.", "queue")
	queueBusy   = describe("lockstep_queue_busy_slots", "Slots in use on all live nodes.", "queue")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// Queues is a [prometheus.Collector] of a whole namespace, which every node reports alike.
// It asks Redis at each scrape, at a cost that does not depend on the number of jobs.
type Queues struct {
	client        *jobs.Client
	queues, kinds *byName[string]
}

// NewQueues returns a collector of the client's namespace.
func NewQueues(client *jobs.Client) *Queues {
	label := func(label string) string { return label }
	return &Queues{client, newByName(label), newByName(label)}
}

// Describe implements [prometheus.Collector].
func (q *Queues) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{redisUp, jobsNow, jobsEnded, queueOldest, queuePaused, queueSlots, queueBusy} {
		to <- desc
	}
}

// Collect implements [prometheus.Collector]. While Redis is away it gives only
// lockstep_redis_up, and does not fail the scrape.
func (q *Queues) Collect(to chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeWithin)
	defer cancel()
	queues, err := q.client.Queues(ctx)
	to <- prometheus.MustNewConstMetric(redisUp, prometheus.GaugeValue, oneIf(err == nil))

	ofQueues, ofKinds := map[series]float64{}, map[series]float64{}
	for _, queue := range queues {
		label := q.queues.get(queue.Name)
		of := func(desc *prometheus.Desc) series { return series{desc: desc, queue: label} }
		ofQueues[of(queueOldest)] = max(ofQueues[of(queueOldest)], queue.Oldest.Seconds())
		ofQueues[of(queuePaused)] = max(ofQueues[of(queuePaused)], oneIf(queue.Paused))
		ofQueues[of(queueSlots)] += float64(queue.Slots)
		ofQueues[of(queueBusy)] += float64(queue.Busy)
		for _, kind := range queue.Kinds {
			name := q.kinds.get(kind.Name)
			for _, state := range jobs.States() {
				ofKinds[series{jobsNow, label, name, state}] += float64(kind.Counts[state])
				if state.Ended() {
					ofKinds[series{jobsEnded, label, name, state}] += float64(kind.Totals[state])
				}
			}
		}
	}
	for s, value := range ofQueues {
		to <- prometheus.MustNewConstMetric(s.desc, prometheus.GaugeValue, value, s.queue)
	}
	for s, value := range ofKinds {
		valueType := prometheus.GaugeValue
		if s.desc == jobsEnded {
			valueType = prometheus.CounterValue
		}
		to <- prometheus.MustNewConstMetric(s.desc, valueType, value, s.queue, s.kind, string(s.state))
	}
}

// A series may stand for several queues or kinds, once their names are too many.
type series struct {
	desc        *prometheus.Desc
	queue, kind string
	state       jobs.State
}

func oneIf(set bool) float64 {
	if set {
		return 1
	}
	return 0
}
