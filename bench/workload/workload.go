// Package workload defines what is measured, with which contestants, and the targets.
package workload

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

// All returns the workloads in the order of the report.
func All() []harness.Workload {
	return []harness.Workload{
		loneLock, parallelLocks, hotLock, manyHolds, quorumLocks,
		enqueue, plainJobs, lockedJobs, hotKey, latency, crash,
		manySchedules,
		hotSKU, mixedOrders, workflowSteps, cluster,
		queuedGrowth, delayedGrowth, parkedGrowth, idle,
		delayed(parallelLocks), delayed(enqueue), delayedLockedJobs(),
	}
}

// delayed is w over a slower network, where the target is to stay ahead.
func delayed(w harness.Workload) harness.Workload {
	w.Note = w.ID + " with 1 ms added to each round trip by a proxy, which shares the cores."
	w.ID, w.Title, w.Delay = w.ID+"d", w.Title+", +1 ms", time.Millisecond
	w.Metrics = slices.DeleteFunc(slices.Clone(w.Metrics), func(m harness.Metric) bool { return m.Name != rate })
	w.Metrics[0].Target = 1
	return w
}

const rate = "rate"

// lockers enters each lock library with the same run function.
func lockers(run func(context.Context, *harness.Cell, contestant.Lock) (harness.Sample, error), locks ...contestant.Lock) (all []harness.Contestant) {
	for _, lock := range locks {
		lock.Run = func(ctx context.Context, c *harness.Cell) (harness.Sample, error) { return run(ctx, c, lock) }
		all = append(all, lock.Contestant)
	}
	return all
}

// systems enters each job system with the same run function.
func systems(run func(context.Context, *harness.Cell, contestant.System) (harness.Sample, error), systems ...contestant.System) (all []harness.Contestant) {
	for _, system := range systems {
		system.Run = func(ctx context.Context, c *harness.Cell) (harness.Sample, error) { return run(ctx, c, system) }
		all = append(all, system.Contestant)
	}
	return all
}

// alone enters Lockstep, once, in a long workload that has bounds in place of peers.
func alone(run func(context.Context, *harness.Cell) (harness.Sample, error)) []harness.Contestant {
	return []harness.Contestant{{Name: harness.Subject, Once: true, Run: run}}
}

// repeat has each goroutine call op over and over for d, and at least once. It returns the number of calls.
func repeat(goroutines int, d time.Duration, op func(goroutine int) error) (int, error) {
	var (
		group errgroup.Group
		over  atomic.Bool
		calls atomic.Int64
	)
	defer time.AfterFunc(d, func() { over.Store(true) }).Stop()
	for i := range goroutines {
		group.Go(func() error {
			for n := int64(1); ; n++ {
				if err := op(i); err != nil || over.Load() {
					calls.Add(n)
					return err
				}
			}
		})
	}
	err := group.Wait()
	return int(calls.Load()), err
}

// warmUp is time to open connections and load scripts.
const warmUp = 150 * time.Millisecond

// throughput returns the calls a second that [repeat] makes, once warm.
func throughput(ctx context.Context, c *harness.Cell, goroutines int, op func(goroutine int) error) (float64, error) {
	calls, err := repeat(goroutines, c.Time(warmUp), op)
	if err != nil {
		return 0, err
	}
	used, err := c.Measure(ctx, func() (err error) {
		calls, err = repeat(goroutines, c.Time(time.Second), op)
		return err
	})
	c.Logf("%d operations", calls)
	return float64(calls) / used.Wall.Seconds(), err
}

func receive[T any](ctx context.Context, ch <-chan T) (value T, err error) {
	select {
	case value = <-ch:
		return value, nil
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// forEach calls op for 0 to n-1, from 256 goroutines.
func forEach(n int, op func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(256)
	for i := range n {
		group.Go(func() error { return op(i) })
	}
	return group.Wait()
}
