package workflow_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// shortLease lets the jobs of a killed process come back soon.
const shortLease = time.Second

// serve is the body of a worker process, whose first arguments are Redis's address and the namespace.
func serve(args []string, config jobs.WorkerConfig, register func(*jobs.Worker) error) error {
	locker, err := locking.New(redis.NewClient(&redis.Options{Addr: args[0]}),
		locking.Config{Namespace: args[1], Partitions: testenv.Partitions(), Watchdog: shortLease})
	if err != nil {
		return err
	}
	worker := jobs.NewWorker(jobs.NewClient(locker), config)
	if err := register(worker); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, func() { fmt.Println("draining") })
	return worker.Run(ctx)
}

// hanging runs the job "work", which returns at once for even numbers and never for odd ones.
var hanging = testenv.Child("hanging", func(args []string) error {
	return serve(args, jobs.WorkerConfig{Drain: time.Hour}, func(w *jobs.Worker) error {
		return jobs.Handle(w, jobs.Definition[int, int]{Name: "work"}, func(_ context.Context, job *jobs.Job[int]) (int, error) {
			if job.Args%2 == 1 {
				fmt.Fprintln(os.Stdout, "hanging")
				select {}
			}
			return job.Args, nil
		})
	})
})

func TestFanInIsMadeOnceWhenANodeIsKilledInItsDrain(t *testing.T) {
	r := newRig(t)
	work, total := jobs.Definition[int, int]{Name: "work"}, r.adds("total", 0)
	d := flow{Steps: func(in step) step {
		return workflow.Then(workflow.Map(workflow.Each(workflow.Map(in, upTo), work), sum), total)
	}}
	node := hanging(t, testenv.SharedRedis(t).Addr, r.config.Namespace)
	id := start(r, &d, 10)
	testenv.Eventually(t, "half the items have finished, and half hang", func() bool {
		steps := r.show(id).Steps
		return len(steps) > 0 && strings.Count(node.Output(), "hanging") == 5 &&
			len(slices.DeleteFunc(steps[1].Items, func(s workflow.StepInfo) bool { return s.State != workflow.StepSucceeded })) == 5
	})
	node.Signal(syscall.SIGTERM)
	node.AwaitOutput(t, "draining")
	node.Kill()
	r.adds("work", 0)
	expectResult(r, d, id, 45)
	r.expect("work", "work", "work", "work", "work", "total")
}

func TestUndoRunsWhenAStepsNodeIsKilledOnItsLastAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		work    jobs.Definition[int, int]
		workers jobs.WorkerConfig
	}{
		"attempts":    {work: jobs.Definition[int, int]{Name: "work", Attempts: 1, CountInterruptions: true}},
		"crash limit": {work: jobs.Definition[int, int]{Name: "work"}, workers: jobs.WorkerConfig{CrashLimit: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, testenv.SharedRedis(t).Client(t), locking.Config{}, c.workers)
			a, undo := r.adds("a", 1), r.undo("-a")
			d := flow{Steps: func(in step) step { return workflow.Then(workflow.Then(in, a).Undo(undo), c.work) }}
			node := hanging(t, testenv.SharedRedis(t).Addr, r.config.Namespace)
			id := start(r, &d, 0)
			node.AwaitOutput(t, "hanging")
			node.Kill()
			handle(r, c.work, func(context.Context, int) (int, error) { return 0, nil })
			if text := r.expectError(id, jobs.ErrDead); !strings.Contains(text, "step work: its node stopped") {
				t.Error(text)
			}
			r.expect("a", "-a")
		})
	}
}
