package workload

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

var enqueue = harness.Workload{
	ID: "J1", Title: "Enqueue one by one, 64 goroutines",
	Note:        "The arguments are 100 bytes of JSON.",
	Contestants: systems(oneByOne, contestant.Lockstep, contestant.Asynq, contestant.AsynqPipelined, contestant.River),
	Metrics: []harness.Metric{
		{Name: rate, Unit: "/s", Target: 2},
		{Name: rate, Unit: "/s", Against: contestant.AsynqPipelined.Name},
		{Name: "Redis memory a job", Unit: " B", LowerIsBetter: true, Target: 2},
	},
}

var latency = harness.Workload{
	ID: "J5", Title: "Enqueue to start on an idle worker",
	Note:        "Producer and worker are separate clients. asynq polls every 10 ms in place of its default of 1 s.",
	Contestants: systems(onIdleWorker, contestant.Lockstep, contestant.Asynq, contestant.River),
	Metrics: []harness.Metric{
		{Name: "p50", Unit: " ms", LowerIsBetter: true, Target: 2},
		{Name: "p99", Unit: " ms", LowerIsBetter: true},
	},
}

// paddedJob returns a job whose JSON has 100 bytes, if n has one digit.
func paddedJob(n int) contestant.Job { return contestant.Job{N: n, Pad: padding} }

var padding = strings.Join([]string{rand.Text(), rand.Text(), rand.Text(), rand.Text()}, "")[:100-len(`{"N":0,"Pad":""}`)]

func oneByOne(ctx context.Context, c *harness.Cell, system contestant.System) (harness.Sample, error) {
	queue, err := system.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	before, err := c.RedisBytes(ctx)
	if err != nil {
		return nil, err
	}
	var accepted atomic.Int64
	perSecond, err := throughput(ctx, c, 64, func(int) error {
		return queue.Enqueue(ctx, paddedJob(int(accepted.Add(1)%10)))
	})
	if err != nil {
		return nil, err
	}
	// What Redis keeps for each connection is not the jobs' memory.
	if err := c.Admin.ClientKillByFilter(ctx, "TYPE", "normal").Err(); err != nil {
		return nil, err
	}
	after, err := c.RedisBytes(ctx)
	if err != nil {
		return nil, err
	}
	sample := harness.Sample{rate: perSecond}
	if system.Postgres == nil {
		sample["Redis memory a job"] = (after - before) / float64(accepted.Load())
	}
	if queue, err = system.Open(ctx, c); err != nil {
		return nil, err
	}
	return sample, checkUnfinished(ctx, queue, int(accepted.Load()))
}

func onIdleWorker(ctx context.Context, c *harness.Cell, system contestant.System) (harness.Sample, error) {
	producer, err := system.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	worker, err := system.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	type start struct {
		n  int
		at time.Time
	}
	starts := make(chan start, 64)
	var waits []time.Duration
	next := func(ctx context.Context) error {
		// Long enough for the worker to fall idle, and out of step with any polling.
		time.Sleep(3*time.Millisecond + mathrand.N(5*time.Millisecond))
		sent := time.Now()
		if err := producer.Enqueue(ctx, contestant.Job{N: len(waits)}); err != nil {
			return err
		}
		started, err := receive(ctx, starts)
		if err == nil && started.n != len(waits) {
			return fmt.Errorf("job %d ran again", started.n)
		}
		waits = append(waits, started.at.Sub(sent))
		return err
	}
	var cold int
	err = whileWorking(ctx, worker, 64, func(job contestant.Job) { starts <- start{job.N, time.Now()} }, func(ctx context.Context) (err error) {
		if cold, err = repeat(1, c.Time(warmUp), func(int) error { return next(ctx) }); err != nil {
			return err
		}
		_, err = c.Measure(ctx, func() error {
			_, err := repeat(1, c.Time(time.Second), func(int) error { return next(ctx) })
			return err
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return harness.Sample{
		"p50": milliseconds(harness.Quantile(waits[cold:], 0.5)),
		"p99": milliseconds(harness.Quantile(waits[cold:], 0.99)),
	}, checkUnfinished(ctx, producer, 0)
}
