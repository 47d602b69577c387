package workload

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

var cluster = harness.Workload{
	ID: "S1", Title: "Redis Cluster of three primaries, two keys a request",
	Note: "Tagged keys share a partition. Of pairs without a tag, 15 in 16 span two. The busiest primary has 6 of the 16 partitions, " +
		"and its share is of the commands, those in scripts included. All three primaries share the cores, so this shows the spread and not the gain.",
	Contestants: []harness.Contestant{{Name: harness.Subject, Run: onCluster}},
	Metrics: []harness.Metric{
		{Name: "busiest primary's share of the jobs", Unit: "%", LowerIsBetter: true, Bound: 45},
		{Name: "busiest primary's share of the locks", Unit: "%", LowerIsBetter: true, Bound: 45},
		{Name: "locks, tagged", Unit: "/s"}, {Name: "locks, spanning", Unit: "/s"},
		{Name: "jobs, tagged", Unit: "/s"}, {Name: "jobs, spanning", Unit: "/s"},
	},
}

// The formats of a pair of keys.
const (
	taggedPair   = "{%[1]d}a {%[1]d}b"
	spanningPair = "a:%[1]d b:%[1]d"
)

func onCluster(ctx context.Context, c *harness.Cell) (harness.Sample, error) {
	servers, err := testenv.StartCluster(0)
	if err != nil {
		return nil, err
	}
	c.Defer(servers.Stop)
	node, sample := contestant.Node{Cluster: servers.Addrs()}, harness.Sample{}
	for what, run := range map[string]func(context.Context, *harness.Cell, contestant.Node, string) (float64, error){"locks": pairLocks, "jobs": pairJobs} {
		if sample[what+", spanning"], err = run(ctx, c, node, spanningPair); err != nil {
			return nil, err
		}
		sample["busiest primary's share of the "+what], err = busiestShare(servers, func() (err error) {
			sample[what+", tagged"], err = run(ctx, c, node, taggedPair)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return sample, nil
}

// pairLocks has 256 goroutines go through 10,240 pairs of keys, each through its own.
func pairLocks(ctx context.Context, c *harness.Cell, node contestant.Node, pair string) (float64, error) {
	const goroutines, each = 256, 40
	locker, err := node.Locker()
	if err != nil {
		return 0, err
	}
	defer locker.Close()
	requests, turns := make([]locking.Request, goroutines*each), make([]int, goroutines)
	for i := range requests {
		requests[i] = locking.Exclusive(strings.Fields(fmt.Sprintf(pair, i))...)
	}
	// A key that stays held makes its next request fail as busy.
	return throughput(ctx, c, goroutines, func(i int) error {
		turns[i]++
		return locker.Do(ctx, requests[i*each+turns[i]%each], func(context.Context) error { return nil })
	})
}

var pairJob = jobs.Definition[contestant.Job, jobs.None]{
	Name: "bench", Lock: locking.Spec[contestant.Job]{Keys: func(job contestant.Job) []string { return strings.Fields(job.Key) }},
}

// pairJobs drains 10,000 jobs on 5,000 pairs of keys.
func pairJobs(ctx context.Context, c *harness.Cell, node contestant.Node, pair string) (float64, error) {
	list := make([]contestant.Job, 1+c.Count(10_000))
	for i := range list {
		list[i] = contestant.Job{N: i, Key: fmt.Sprintf(pair, i%5000)}
	}
	system := contestant.System{Open: func(context.Context, *harness.Cell) (contestant.Queue, error) { return node.Queue(pairJob) }}
	finished, err := drain(ctx, c, system, list, 256, 0)
	if err != nil {
		return 0, err
	}
	return finishRate(finished), nil
}

// busiestShare returns the greatest percentage of some work's commands that one server ran.
func busiestShare(cluster *testenv.Cluster, work func() error) (float64, error) {
	for _, server := range cluster.Servers {
		if err := server.Do("CONFIG", "RESETSTAT").Err(); err != nil {
			return 0, err
		}
	}
	if err := work(); err != nil {
		return 0, err
	}
	var counts []float64
	var total float64
	for _, server := range cluster.Servers {
		info, err := server.Do("INFO", "stats").Text()
		if err != nil {
			return 0, err
		}
		_, rest, _ := strings.Cut(info, "total_commands_processed:")
		number, _, _ := strings.Cut(rest, "\r")
		count, err := strconv.ParseFloat(number, 64)
		if err != nil {
			return 0, err
		}
		counts, total = append(counts, count), total+count
	}
	return 100 * slices.Max(counts) / total, nil
}
