package workload

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

// A backlog is one way for jobs to pile up.
type backlog struct {
	probe   int  // how many jobs to pass through to learn what one costs
	delayed bool // the pile is not due for an hour; probes are due after a millisecond
	parked  bool // all jobs have one key
}

var (
	queuedGrowth = growth("G1", "queued", backlog{probe: 10_000},
		"One round each for G1 to G3. Cost is the CPU time of Redis and Go to enqueue and run one more job. "+
			"The slowest script is from SLOWLOG, which also counts time that Redis waited for a core.")
	delayedGrowth = growth("G2", "delayed", backlog{probe: 10_000, delayed: true}, "")
	parkedGrowth  = growth("G3", "parked", backlog{probe: 2000, parked: true}, "")
)

func growth(id, state string, b backlog, note string) harness.Workload {
	return harness.Workload{
		ID: id, Title: "From 100,000 to 1,000,000 " + state + " jobs", Note: note,
		Contestants: alone(b.run),
		Limit:       90 * time.Second,
		Metrics: []harness.Metric{
			{Name: "growth of the cost a job", Unit: "×", LowerIsBetter: true, Bound: 1.5},
			{Name: "cost a job at 1,000,000", Unit: " µs", LowerIsBetter: true},
			{Name: "slowest script", Unit: " ms", LowerIsBetter: true, Bound: 10},
			{Name: "growth of the worker's heap", Unit: " MB", LowerIsBetter: true, Bound: 5},
		},
	}
}

// A pile is a queue whose worker runs throughout, but finishes a job only when given a permit.
type pile struct {
	backlog
	queue    *contestant.LockstepQueue
	enqueued int
	ran      []atomic.Bool // by job number
	finished atomic.Int64
	repeated atomic.Bool

	permits, passed, markers chan struct{}
}

// A marker is a job with a key of its own. When it runs, the worker has parked all that came before.
const marker = "marker"

func (b backlog) run(ctx context.Context, c *harness.Cell) (harness.Sample, error) {
	if err := logSlowCommands(ctx, c); err != nil {
		return nil, err
	}
	queue, err := contestant.Node{RedisAddr: c.RedisAddr}.Queue(contestant.LockedJob)
	if err != nil {
		return nil, err
	}
	sizes := [2]int{c.Count(100_000), c.Count(1_000_000)}
	b.probe = c.Count(b.probe)
	p := &pile{
		backlog: b, queue: queue, ran: make([]atomic.Bool, sizes[1]+2*probes*b.probe),
		permits: make(chan struct{}, b.probe), passed: make(chan struct{}, 1<<30), markers: make(chan struct{}, 1),
	}
	var cost, heap [2]float64
	err = whileWorking(ctx, queue, 256, p.handle, func(ctx context.Context) (err error) {
		defer close(p.permits)
		for i, size := range sizes {
			if err := p.growTo(ctx, size); err != nil {
				return err
			}
			if cost[i], err = p.cost(ctx, c); err != nil {
				return err
			}
			heap[i] = liveHeap()
			c.Logf("at %d jobs: %.1f µs a job, %.1f MB of heap", size, cost[i], heap[i]/1e6)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if p.repeated.Load() {
		return nil, errors.New("a job ran twice")
	}
	slowest, err := slowestCommand(ctx, c)
	if err != nil {
		return nil, err
	}
	return harness.Sample{
		"growth of the cost a job":    cost[1] / cost[0],
		"cost a job at 1,000,000":     cost[1],
		"slowest script":              milliseconds(slowest),
		"growth of the worker's heap": max(0, heap[1]-heap[0]) / 1e6,
	}, checkUnfinished(ctx, queue, p.enqueued-int(p.finished.Load()))
}

func (p *pile) handle(job contestant.Job) {
	if job.Key == marker {
		p.markers <- struct{}{}
		return
	}
	<-p.permits
	if p.ran[job.N].Swap(true) {
		p.repeated.Store(true)
	}
	p.finished.Add(1)
	p.passed <- struct{}{}
}

func (p *pile) growTo(ctx context.Context, size int) error {
	for {
		missing := size - p.enqueued + int(p.finished.Load())
		if missing == 0 {
			return nil
		}
		if err := p.add(ctx, min(missing, 10_000), time.Hour); err != nil {
			return err
		}
	}
}

func (p *pile) add(ctx context.Context, n int, delay time.Duration) error {
	jobs := make([]contestant.Job, n)
	for i := range jobs {
		jobs[i] = contestant.Job{N: p.enqueued + i, Key: "hot"}
		if !p.parked {
			jobs[i].Key = keyName(jobs[i].N)
		}
	}
	p.enqueued += n
	if p.delayed {
		return p.queue.LoadAfter(ctx, jobs, delay)
	}
	if !p.parked {
		return p.queue.Load(ctx, jobs)
	}
	if err := p.queue.Load(ctx, append(jobs, contestant.Job{Key: marker})); err != nil {
		return err
	}
	_, err := receive(ctx, p.markers)
	return err
}

const probes = 5

// cost returns the median CPU time, in microseconds, of adding a job and finishing one.
func (p *pile) cost(ctx context.Context, c *harness.Cell) (float64, error) {
	var costs []time.Duration
	for range probes {
		used, err := c.Measure(ctx, func() error {
			if err := p.add(ctx, p.probe, time.Millisecond); err != nil {
				return err
			}
			for range p.probe {
				p.permits <- struct{}{}
			}
			for range p.probe {
				if _, err := receive(ctx, p.passed); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		costs = append(costs, used.RedisCPU+used.OwnCPU)
	}
	return 1e6 * harness.Quantile(costs, 0.5).Seconds() / float64(p.probe), nil
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lasts through one
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// slowlogFloor is the least time that is logged, and so the least that is reported.
const slowlogFloor = time.Millisecond

func logSlowCommands(ctx context.Context, c *harness.Cell) error {
	if err := c.Admin.Do(ctx, "CONFIG", "SET", "slowlog-max-len", 1<<20).Err(); err != nil {
		return err
	}
	return c.Admin.Do(ctx, "CONFIG", "SET", "slowlog-log-slower-than", slowlogFloor.Microseconds()).Err()
}

func slowestCommand(ctx context.Context, c *harness.Cell) (time.Duration, error) {
	entries, err := c.Admin.SlowLogGet(ctx, -1).Result()
	slowest, over := slowlogFloor, 0
	for _, entry := range entries {
		slowest = max(slowest, entry.Duration)
		if entry.Duration > 10*time.Millisecond {
			if over++; over <= 10 {
				isTable := func(arg string) bool { return strings.HasPrefix(arg, "bench:") }
				c.Logf("%v: %.24q", entry.Duration, slices.DeleteFunc(entry.Args, isTable))
			}
		}
	}
	c.Logf("%d commands took over %v, and %d over 10 ms", len(entries), slowlogFloor, over)
	return slowest, err
}
