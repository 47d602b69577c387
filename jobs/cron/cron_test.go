package cron_test

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var report = jobs.Definition[string, jobs.None]{Name: "report"}

// A node is one process of an application.
type node struct {
	*cron.Client
	jobs      *jobs.Client
	worker    *jobs.Worker
	scheduler *cron.Scheduler
}

func newNode(t testing.TB, rdb redis.UniversalClient, config locking.Config, observe func(string, cron.Tick)) *node {
	t.Helper()
	config.Namespace = cmp.Or(config.Namespace, testenv.Namespace(t))
	config.Partitions = cmp.Or(config.Partitions, testenv.Partitions())
	config.Logger = zaptest.NewLogger(t, zaptest.Level(zap.ErrorLevel), zaptest.WrapOptions(zap.Hooks(func(entry zapcore.Entry) error {
		if strings.Contains(entry.Message, "schedule") || strings.Contains(entry.Message, "operation") {
			t.Errorf("logged an error: %s", entry.Message)
		}
		return nil
	})))
	locker, err := locking.New(rdb, config)
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	client := jobs.NewClient(locker)
	return &node{
		cron.NewClient(client), client, jobs.NewWorker(client, jobs.WorkerConfig{Drain: time.Millisecond}),
		cron.NewScheduler(client, cron.Config{Observe: observe}),
	}
}

// start calls run until the test ends, or until the function that it returns is called.
func start(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		testenv.Check(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

// declare starts the node's scheduler with some schedules.
func (n *node) declare(t testing.TB, schedules ...cron.Schedule) (stop func()) {
	t.Helper()
	testenv.Check(t, n.scheduler.Declare(schedules...))
	return start(t, n.scheduler.Run)
}

// work starts the node's worker. It notes each report in runs, and then calls fn if there is one.
func (n *node) work(t testing.TB, runs *runs, fn func(context.Context, *jobs.Job[string]) error) (stop func()) {
	t.Helper()
	testenv.Check(t, jobs.Handle(n.worker, report, func(ctx context.Context, job *jobs.Job[string]) (jobs.None, error) {
		runs.add(job)
		if fn == nil {
			return nil, nil
		}
		return nil, fn(ctx, job)
	}))
	return start(t, n.worker.Run)
}

func (n *node) get(t testing.TB, name string) cron.Info {
	t.Helper()
	info, err := n.Get(t.Context(), name)
	testenv.Check(t, err)
	return info
}

// history returns a schedule's history, the oldest first.
func (n *node) history(t testing.TB, name string) []cron.Tick {
	t.Helper()
	ticks, err := n.History(t.Context(), name)
	testenv.Check(t, err)
	slices.Reverse(ticks)
	return ticks
}

// await polls a schedule until it exists and done says so.
func (n *node) await(t testing.TB, name, what string, done func(cron.Info) bool) (info cron.Info) {
	t.Helper()
	testenv.Eventually(t, what, func() bool {
		var err error
		info, err = n.Get(t.Context(), name)
		return err == nil && done(info)
	})
	return info
}

func exists(cron.Info) bool { return true }

func idle(info cron.Info) bool { return info.Last != nil && info.Active == "" && info.Waiting == 0 }

// Runs are the attempts that handlers have begun.
type runs struct {
	mu  sync.Mutex
	all []run
}

type run struct {
	args     string
	tick, at time.Time
}

func (r *runs) add(job *jobs.Job[string]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = append(r.all, run{job.Args, job.Tick, time.Now()})
}

func (r *runs) list() []run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.all)
}

func (r *runs) await(t testing.TB, n int) []run {
	t.Helper()
	testenv.Eventually(t, "jobs to run", func() bool { return len(r.list()) >= n })
	return r.list()
}

func every(expr string) cron.Schedule {
	return cron.Schedule{Expr: expr, Job: cron.Job(report, "")}
}

// checkLedger fails unless a history accounts for each tick of a period once, and
// the ticks that it says ran are those that did.
func checkLedger(t testing.TB, history []cron.Tick, period time.Duration, runs []run) {
	t.Helper()
	var ran, handled []int64
	next := history[0].Time
	for _, tick := range history {
		if !tick.Time.Equal(next) {
			t.Fatalf("the tick after %v is %v, in %+v", next.Add(-period), tick.Time, history)
		}
		if next = next.Add(time.Duration(tick.Count) * period); tick.Outcome == cron.TickRan {
			ran = append(ran, tick.Time.Unix())
		}
	}
	for _, run := range runs {
		if !run.tick.Before(history[0].Time) {
			handled = append(handled, run.tick.Unix())
		}
	}
	if slices.Sort(handled); !slices.Equal(ran, handled) {
		t.Fatalf("the history has ticks %v, and jobs ran for %v", ran, handled)
	}
}

// settle pauses a schedule, waits for its jobs, and checks its ledger.
func (n *node) settle(t testing.TB, name string, period time.Duration, runs *runs) {
	t.Helper()
	testenv.Check(t, n.Pause(t.Context(), name))
	testenv.Eventually(t, "the jobs to end", func() bool {
		return !slices.ContainsFunc(n.history(t, name), func(tick cron.Tick) bool { return tick.Outcome == cron.TickRan && tick.State == "" })
	})
	checkLedger(t, n.history(t, name), period, runs.list())
}

func TestThreeNodesMakeOneJobATick(t *testing.T) {
	t.Parallel()
	config, runs := locking.Config{Namespace: testenv.Namespace(t)}, new(runs)
	var n *node
	for i := range 3 {
		n = newNode(t, testenv.SharedRedis(t).Client(t), config, nil)
		n.work(t, runs, func(context.Context, *jobs.Job[string]) error {
			time.Sleep(time.Millisecond)
			return nil
		})
		n.declare(t, every("* * * * * *"))
		runs.await(t, i+1)
	}
	runs.await(t, 6)
	if info := n.get(t, "report"); len(info.Nodes) != 3 || !info.Declared || info.Retired {
		t.Errorf("the schedule is %+v", info)
	}
	n.settle(t, "report", time.Second, runs)
}
