package workflow_test

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const errNo = jobs.Rejection("no")

// A rig is a node, and a record of the jobs that it has run.
type rig struct {
	testing.TB
	ctx    context.Context
	config locking.Config
	locker *locking.Locker
	client *jobs.Client
	runs   *workflow.Client
	worker *jobs.Worker

	mu  sync.Mutex
	ran []string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{}, jobs.WorkerConfig{})
}

// rigOn returns a node whose test fails if a script does.
func rigOn(t testing.TB, rdb redis.UniversalClient, config locking.Config, workers jobs.WorkerConfig) *rig {
	config.Namespace = cmp.Or(config.Namespace, testenv.Namespace(t))
	config.Partitions = cmp.Or(config.Partitions, testenv.Partitions())
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	t.Cleanup(cancel)
	core, logs := observer.New(zapcore.ErrorLevel)
	config.Logger = zap.New(core, zap.Hooks(func(entry zapcore.Entry) error {
		if entry.Message != "job dead" {
			cancel()
		}
		return nil
	}))
	t.Cleanup(func() {
		for _, entry := range logs.All() {
			if entry.Message != "job dead" {
				t.Errorf("%s %v", entry.Message, entry.ContextMap())
			}
		}
	})
	locker, err := locking.New(rdb, config)
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	client := jobs.NewClient(locker)
	return &rig{TB: t, ctx: ctx, config: config, locker: locker, client: client, runs: workflow.NewClient(client), worker: jobs.NewWorker(client, workers)}
}

// peer returns another node of the namespace.
func (r *rig) peer() *rig { return rigOn(r.TB, r.locker.Store().Redis, r.config, jobs.WorkerConfig{}) }

// work runs the worker until the test ends, or until the function that it returns is called.
func (r *rig) work() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- r.worker.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		r.check(<-done)
	})
	r.Cleanup(stop)
	return stop
}

func (r *rig) check(err error) {
	r.Helper()
	testenv.Check(r.TB, err)
}

func (r *rig) note(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ran = append(r.ran, what)
}

// history returns what has run since it was last called.
func (r *rig) history() (ran []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ran, r.ran = r.ran, nil
	return ran
}

func (r *rig) expect(want ...string) {
	r.Helper()
	if got := r.history(); !slices.Equal(got, want) {
		r.Fatalf("ran %q, want %q", got, want)
	}
}

func (r *rig) show(id jobs.ID) workflow.Run {
	r.Helper()
	run, err := r.runs.Show(r.ctx, id)
	r.check(err)
	return run
}

func (r *rig) expectState(id jobs.ID, want workflow.State) {
	r.Helper()
	if run := r.show(id); run.State != want {
		r.Fatalf("the run is %s (%s), want %s", run.State, run.Error, want)
	}
}

func (r *rig) awaitStep(id jobs.ID, name string, state workflow.StepState) (step workflow.StepInfo) {
	r.Helper()
	testenv.Eventually(r.TB, "step "+name+" is "+string(state), func() bool {
		steps := r.show(id).Steps
		i := slices.IndexFunc(steps, func(s workflow.StepInfo) bool { return s.Name == name && s.State == state })
		if i >= 0 {
			step = steps[i]
		}
		return i >= 0
	})
	return step
}

// handle has the node run a job, and note each attempt that it makes.
func handle[A, R any](r *rig, d jobs.Definition[A, R], fn func(context.Context, A) (R, error)) jobs.Definition[A, R] {
	d.Attempts, d.Backoff = cmp.Or(d.Attempts, 1), func(int) time.Duration { return time.Millisecond }
	r.check(jobs.Handle(r.worker, d, func(ctx context.Context, job *jobs.Job[A]) (R, error) {
		r.note(d.Name)
		return fn(ctx, job.Args)
	}))
	return d
}

func (r *rig) job(name string, fn func(context.Context, int) (int, error)) jobs.Definition[int, int] {
	return handle(r, jobs.Definition[int, int]{Name: name}, fn)
}

// adds returns a job that adds to its argument.
func (r *rig) adds(name string, n int) jobs.Definition[int, int] {
	return r.job(name, func(_ context.Context, m int) (int, error) { return m + n, nil })
}

func (r *rig) fails(name string, err error) jobs.Definition[int, int] {
	return r.job(name, func(context.Context, int) (int, error) { return 0, err })
}

func (r *rig) undo(name string) jobs.Definition[int, jobs.None] {
	return handle(r, jobs.Definition[int, jobs.None]{Name: name}, func(context.Context, int) (jobs.None, error) { return nil, nil })
}

type (
	step = workflow.Step[int]
	flow = workflow.Definition[int, int]
)

// start registers a workflow, has the node work, and starts a run.
func start[A, R any](r *rig, d *workflow.Definition[A, R], input A) jobs.ID {
	r.Helper()
	d.Name = cmp.Or(d.Name, "flow")
	r.check(workflow.Register(r.worker, *d))
	r.work()
	id, err := d.Start(r.ctx, r.client, input)
	r.check(err)
	return id
}

func expectResult[A any, R comparable](r *rig, d workflow.Definition[A, R], id jobs.ID, want R) {
	r.Helper()
	if got, err := d.Await(r.ctx, r.client, id); err != nil || got != want {
		r.Fatalf("the run gave %v, %v, want %v", got, err, want)
	}
}
