package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/locking"
)

const defaultLease, holdsLease = 30 * time.Second, 5 * time.Second

var manyHolds = harness.Workload{
	ID: "L4", Title: "Keep 100,000 holds for three leases",
	Note: "One round, with a lease of 5 s; a lost hold fails it. " +
		"The figure for the default lease of 30 s, which renews a sixth as often, is the measured one divided by six.",
	Contestants: alone(keepHolds),
	Limit:       time.Minute,
	Metrics: []harness.Metric{
		{Name: "Redis CPU, 30 s lease", Unit: "%", LowerIsBetter: true, Bound: 5},
		{Name: "Redis CPU, 5 s lease", Unit: "%", LowerIsBetter: true},
		{Name: "Redis memory a hold", Unit: " B", LowerIsBetter: true},
	},
}

func keepHolds(ctx context.Context, c *harness.Cell) (harness.Sample, error) {
	locker, err := contestant.Node{RedisAddr: c.RedisAddr, Lease: holdsLease}.Locker()
	if err != nil {
		return nil, err
	}
	before, err := c.RedisBytes(ctx)
	if err != nil {
		return nil, err
	}
	holds := make([]*locking.Hold, c.Count(100_000))
	if err := forEach(len(holds), func(i int) (err error) {
		holds[i], err = locker.Acquire(ctx, locking.Exclusive(keyName(i)))
		return err
	}); err != nil {
		return nil, err
	}
	used, err := c.Measure(ctx, func() error {
		_, err := receive(ctx, time.After(c.Time(3*holdsLease)))
		return err
	})
	if err != nil {
		return nil, err
	}
	after, err := c.RedisBytes(ctx)
	if err != nil {
		return nil, err
	}
	rival, err := contestant.Node{RedisAddr: c.RedisAddr}.Locker()
	if err != nil {
		return nil, err
	}
	percent := 100 * used.RedisCPU.Seconds() / used.Wall.Seconds()
	sample := harness.Sample{
		"Redis CPU, 30 s lease": percent * holdsLease.Seconds() / defaultLease.Seconds(),
		"Redis CPU, 5 s lease":  percent,
		"Redis memory a hold":   (after - before) / float64(len(holds)),
	}
	return sample, forEach(len(holds), func(i int) error {
		if err := context.Cause(holds[i].Context()); err != nil {
			return err
		}
		if _, err := rival.Acquire(ctx, locking.Exclusive(keyName(i)).Wait(locking.NoWait)); !errors.Is(err, locking.ErrBusy) {
			return errors.Join(fmt.Errorf("another node did not find %s busy", keyName(i)), err)
		}
		return nil
	})
}
