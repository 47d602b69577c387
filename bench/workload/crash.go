package workload

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

const crashLease = 3 * time.Second

var crash = harness.Workload{
	ID: "J6", Title: "kill -9 to the job running elsewhere",
	Note: "One round, with a lease of 3 s. The worker dies just after it takes the job, with nearly all of the lease left. " +
		"The peers are not run, as their default waits are a minute (asynq) and an hour (River).",
	Contestants: alone(killWorker),
	Metrics:     []harness.Metric{{Name: "recovery", Unit: " s", LowerIsBetter: true, Bound: crashLease.Seconds() + 1}},
}

var victimCommand = harness.Role("victim", func(ctx context.Context, node contestant.Node) error {
	queue, err := node.Queue(contestant.LockedJob)
	if err != nil {
		return err
	}
	return queue.Work(ctx, 1, func(contestant.Job) {
		fmt.Println("running")
		time.Sleep(math.MaxInt64)
	})
})

func killWorker(ctx context.Context, c *harness.Cell) (harness.Sample, error) {
	node := contestant.Node{RedisAddr: c.RedisAddr, Lease: crashLease}
	queue, err := node.Queue(contestant.LockedJob)
	if err != nil {
		return nil, err
	}
	jobs := []contestant.Job{{Key: keyName(0)}}
	if err := queue.Load(ctx, jobs); err != nil {
		return nil, err
	}
	victim, err := c.Start(victimCommand(node))
	if err != nil {
		return nil, err
	}
	if output := victim.Output(); output != "running\n" {
		return nil, errors.New("the first worker did not take the job: " + output)
	}
	ledger := newLedger(jobs)
	ledger.start = time.Now()
	victim.Kill()
	if err := whileWorking(ctx, queue, 1, func(job contestant.Job) { ledger.run(job, 0) }, ledger.await); err != nil {
		return nil, err
	}
	finished, err := ledger.close()
	if err != nil {
		return nil, err
	}
	return harness.Sample{"recovery": finished[0].Seconds()}, checkUnfinished(ctx, queue, 0)
}
