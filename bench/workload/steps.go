package workload

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
)

const chainLength = 10

var workflowSteps = harness.Workload{
	ID: "W1", Title: "20,000 workflow steps in chains of ten, against as many plain jobs",
	Note: "From the enqueue to the last handler's return. The steps also pay for beginning and ending their runs.",
	Contestants: []harness.Contestant{
		{Name: harness.Subject, Run: counting(chainLength, chain.Submission)},
		{Name: "plain jobs", Run: counting(1, increment.Submission)},
	},
	Metrics: []harness.Metric{{Name: rate, Unit: "/s", Target: 0.5}},
}

var increment = jobs.Definition[int, int]{Name: "increment"}

var chain = workflow.Definition[int, int]{Name: "chain", Steps: func(n workflow.Step[int]) workflow.Step[int] {
	for range chainLength {
		n = workflow.Then(n, increment)
	}
	return n
}}

// counting has each number incremented once, by submissions that each increment a stretch of them.
func counting(stretch int, submission func(int, ...jobs.Option) (jobs.Submission, error)) func(context.Context, *harness.Cell) (harness.Sample, error) {
	return func(ctx context.Context, c *harness.Cell) (harness.Sample, error) {
		queue, err := contestant.Node{RedisAddr: c.RedisAddr}.Queue(contestant.PlainJob)
		if err != nil {
			return nil, err
		}
		numbers := make([]contestant.Job, c.Count(20_000/chainLength)*chainLength)
		ledger := newLedger(numbers)
		worker := jobs.NewWorker(queue.Client(), jobs.WorkerConfig{Queues: map[string]int{jobs.DefaultQueue: 256}})
		if err := errors.Join(workflow.Register(worker, chain), jobs.Handle(worker, increment, func(_ context.Context, job *jobs.Job[int]) (int, error) {
			ledger.run(contestant.Job{N: job.Args}, 0)
			return job.Args + 1, nil
		})); err != nil {
			return nil, err
		}
		if _, err := c.Measure(ctx, func() (err error) {
			ledger.start = time.Now()
			all := make([]jobs.Submission, len(numbers)/stretch)
			for i := range all {
				if all[i], err = submission(i * stretch); err != nil {
					return err
				}
			}
			if _, err := queue.Client().Submit(ctx, all); err != nil {
				return err
			}
			return alongside(ctx, worker.Run, ledger.await)
		}); err != nil {
			return nil, err
		}
		finished, err := ledger.close()
		if err != nil {
			return nil, err
		}
		return harness.Sample{rate: float64(len(numbers)) / slices.Max(finished).Seconds()}, checkUnfinished(ctx, queue, 0)
	}
}
