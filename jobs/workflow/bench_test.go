package workflow_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func chain(job jobs.Definition[int, int], length int) func(step) step {
	return func(s step) step {
		for range length {
			s = workflow.Then(s, job)
		}
		return s
	}
}

func fan(job jobs.Definition[int, int], width int) func(step) step {
	return func(in step) step {
		all := make([]step, width-2)
		for i := range all {
			all[i] = workflow.Then(in, job)
		}
		return workflow.Map(workflow.All(all...), sum)
	}
}

func each(job jobs.Definition[int, int], items int) func(step) step {
	list := func(from int) []int {
		list := upTo(items)
		for i := range list {
			list[i] += from
		}
		return list
	}
	return func(in step) step { return workflow.Map(workflow.Each(workflow.Map(in, list), job), sum) }
}

// BenchmarkStep times a job from its enqueue to its end: alone, and as a step,
// with its share of what the run itself costs. It also reports the longest script.
func BenchmarkStep(b *testing.B) {
	for name, lock := range map[string]locking.Spec[int]{"plain": {}, "locked": {Key: "k:#{it}"}} {
		job := jobs.Definition[int, int]{Name: "job", Lock: lock}
		b.Run(name+"/job", func(b *testing.B) { drain(b, job, 1, nil) })
		for _, size := range []int{3, 10, 1000} {
			b.Run(fmt.Sprint(name, "/chain-", size), func(b *testing.B) { drain(b, job, size, chain(job, size)) })
		}
		b.Run(name+"/fan-1000", func(b *testing.B) { drain(b, job, 1000, fan(job, 1000)) })
		b.Run(name+"/each-1000", func(b *testing.B) { drain(b, job, 1000, each(job, 1000)) })
	}
}

func drain(b *testing.B, job jobs.Definition[int, int], size int, steps func(step) step) {
	rdb := testenv.NewRedis(b, "--slowlog-log-slower-than", "500", "--slowlog-max-len", "100000").Client(b)
	r := rigOn(b, rdb, locking.Config{}, jobs.WorkerConfig{KeepCount: 1 << 30})
	r.check(jobs.Handle(r.worker, job, func(_ context.Context, job *jobs.Job[int]) (int, error) { return job.Args + 1, nil }))
	submit, queue := job.Submission, jobs.DefaultQueue
	if steps != nil {
		d := flow{Name: "flow", Steps: steps}
		r.check(workflow.Register(r.worker, d))
		submit, queue = d.Submission, workflow.Queue
	}
	submissions := make([]jobs.Submission, (b.N+size-1)/size)
	b.ResetTimer()
	for i := range submissions {
		var err error
		submissions[i], err = submit(i * 10_000)
		r.check(err)
	}
	_, err := r.client.Submit(r.ctx, submissions)
	r.check(err)
	r.work()
	for done := 0; done < len(submissions); time.Sleep(5 * time.Millisecond) {
		page, err := r.client.List(r.ctx, jobs.Filter{Queue: queue, State: jobs.Succeeded}, "", 1)
		r.check(err)
		done = page.Total
	}
	b.StopTimer()
	b.ReportMetric(longestScript(r, rdb).Seconds()*1000, "longest-ms")
}

func longestScript(r *rig, rdb *redis.Client) (longest time.Duration) {
	entries, err := rdb.SlowLogGet(r.ctx, -1).Result()
	r.check(err)
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Args[min(2, len(entry.Args)-1)]); err == nil { // the number of keys: not the loading of the library
			longest = max(longest, entry.Duration)
		}
	}
	return longest
}
