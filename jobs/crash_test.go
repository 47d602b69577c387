package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

const childLease = 1500 * time.Millisecond

// childWorker runs jobs of kind d. Order 0 runs for ever, a negative one kills
// the process, and the others take long enough to die beside it.
var childWorker = testenv.Child("worker", func(args []string) error {
	locker, err := locking.New(redis.NewClient(&redis.Options{Addr: args[0]}), locking.Config{Namespace: args[1], Watchdog: childLease})
	if err != nil {
		return err
	}
	worker, d := jobs.NewWorker(jobs.NewClient(locker), jobs.WorkerConfig{CrashLimit: 3}), locked("d")
	d.OnFailure = &jobs.Definition[jobs.Failure, jobs.None]{Name: "alert"}
	err = jobs.Handle(worker, d, func(ctx context.Context, j *job) (int, error) {
		fmt.Println("running", j.Args.N)
		switch {
		case j.Args.N < 0:
			time.Sleep(100 * time.Millisecond)
			return 0, syscall.Kill(os.Getpid(), syscall.SIGKILL)
		case j.Args.N == 0:
			<-ctx.Done()
			fmt.Println("ended by", context.Cause(ctx))
			return -1, nil
		}
		time.Sleep(300 * time.Millisecond)
		return j.Args.N, nil
	})
	return errors.Join(err, worker.Run(context.Background()))
})

func (r rig) child() *testenv.Process {
	r.check(r.Locker().Check(r.t.Context())) // stores the number of partitions
	return childWorker(r.t, testenv.SharedRedis(r.t).Addr, r.Locker().Store().Namespace)
}

func TestJobOfAKilledWorkerGoesBackWithItsTicket(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	d.Attempts = 1
	ids, child := r.addMany(d, 3, always("a", "b", "c")), r.child()
	child.AwaitOutput(t, "running 0")
	r.count(jobs.Parked, 2)
	child.Kill()
	r.work(slots(8), s.run, d)
	again := s.next(t, 0)
	if again.end <- nil; again.Attempt != 1 {
		t.Errorf("the crash cost an attempt: this is number %d", again.Attempt)
	}
	s.pass(t, 1, 2)
	r.succeed(ids...)
	r.history(ids[0], "crashed", "succeeded")
	r.wipe()
	testenv.Eventually(t, "the dead node to be removed", func() bool {
		partitions, _ := r.Locker().Store().Open(t.Context())
		return r.Locker().Store().Redis.HLen(t.Context(), partitions[0].Key(store.Nodes)).Val() == 1
	})
}

func TestCrashCostsAnAttemptWhereInterruptionsCount(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	d.Attempts, d.CountInterruptions = 1, true
	id, child := r.add(d, on(0, "a")), r.child()
	child.AwaitOutput(t, "running 0")
	child.Kill()
	r.work(slots(1), s.run, d)
	r.ends(id, jobs.ErrDead)
	s.still(t)
}

func TestJobThatKillsItsProcessDiesAndItsNeighboursFinish(t *testing.T) {
	r, d := newRig(t), locked("d")
	guilty := r.add(d, on(-1, "a"))
	innocent := []jobs.ID{r.add(d, on(1, "b")), r.add(d, on(2, "c")), r.add(d, on(3, "d"))}
	child, deaths := r.child(), 0
	testenv.Eventually(t, "all jobs to end", func() bool {
		select {
		case <-child.Done():
			child, deaths = r.child(), deaths+1
		default:
		}
		counts := r.counts()
		return counts[jobs.Dead]+counts[jobs.Succeeded] == 4
	})
	r.succeed(innocent...)
	r.ends(guilty, jobs.ErrDead)
	hit := slices.ContainsFunc(innocent, func(id jobs.ID) bool { return r.show(id).Crashes > 0 })
	if alerts := r.list(jobs.Filter{Kind: "alert"}, 10); len(alerts) != 1 || deaths != 3 || !hit {
		t.Errorf("after %d deaths, the follow-ups are %+v, and a neighbour was hit: %v", deaths, alerts, hit)
	}
}

func TestStaleAttemptIsRefused(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	id, child := r.add(d, on(0, "a")), r.child()
	child.AwaitOutput(t, "running 0")
	child.Pause()
	r.work(slots(1), s.run, d)
	successor := s.next(t, 0)
	child.Resume()
	child.AwaitOutput(t, "ended by hold lost")
	r.succeed(r.add(locked("d"), on(1, "{a}probe"))) // the child has reported by the time that it has run this
	_, err := r.Locker().Acquire(t.Context(), locking.Exclusive("a").Wait(locking.NoWait))
	wantError(t, err, locking.ErrBusy)
	successor.end <- nil
	if n := r.ends(id, nil); n != 0 {
		t.Errorf("the result is the stale attempt's: %d", n)
	}
	r.history(id, "crashed", "succeeded")
}

func TestDrainLetsJobsFinishThenSendsTheRestBackFree(t *testing.T) {
	r, s, d := newRig(t), newStage(), locked("d")
	d.Attempts = 1
	stop := r.work(jobs.WorkerConfig{Drain: 2 * time.Second}, s.run, d)
	quick, quickTurn := r.add(d, on(1, "a")), s.next(t, 1)
	slow, slowTurn := r.add(d, on(2, "b")), s.next(t, 2)
	go stop()
	testenv.Eventually(t, "the drain", func() bool {
		nodes, _ := r.Nodes(t.Context())
		return len(nodes) == 1 && nodes[0].Draining
	})
	r.add(d, on(3, "b"))
	quickTurn.end <- nil
	stop()
	wantError(t, context.Cause(slowTurn.ctx), jobs.ErrShutdown)
	r.history(quick, "succeeded")
	r.history(slow, "interrupted")
	r.work(slots(8), s.run, d)
	s.pass(t, 2, 3)
	r.succeed(slow)
}

// childEngine enqueues and runs jobs on the embedded engine, and prints each ID once it is accepted.
var childEngine = testenv.Child("engine", func(args []string) error {
	engine, err := embedded.Start(args[0])
	if err != nil {
		return err
	}
	locker, err := locking.New(engine.Client(), locking.Config{Namespace: "kept", Watchdog: childLease, Partitions: testenv.Partitions()})
	if err != nil {
		return err
	}
	worker := jobs.NewWorker(jobs.NewClient(locker), slots(2))
	err = jobs.Handle(worker, locked("d"), func(ctx context.Context, j *job) (int, error) {
		time.Sleep(20 * time.Millisecond)
		return echo(ctx, j)
	})
	go func() { _ = worker.Run(context.Background()) }()
	for n := 0; err == nil; n++ {
		var id jobs.ID
		if id, err = locked("d").Enqueue(context.Background(), worker.Client(), on(n, fmt.Sprint(n%5))); err == nil {
			fmt.Printf("%d=%s\n", n, id)
		}
	}
	return err
})

func TestKilledEmbeddedEngineLosesNoAcceptedJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	child := childEngine(t, dir)
	child.AwaitOutput(t, "\n60=")
	child.Kill()
	engine, err := embedded.Start(dir)
	testenv.Check(t, err)
	t.Cleanup(func() { engine.Close() })
	r := rigOn(t, engine.Client(), locking.Config{Namespace: "kept"})
	r.work(slots(8), echo, locked("d"))
	for n, line := range strings.Fields(child.Output()) {
		if _, id, _ := strings.Cut(line, "="); r.ends(jobs.ID(id), nil) != n {
			t.Errorf("job %s has another's result", line)
		}
	}
}

func TestJobsLinkNoFrameworkDriverOrEngine(t *testing.T) {
	t.Parallel()
	output, err := exec.Command("go", "list", "-deps", ".").Output()
	testenv.Check(t, err)
	packages := strings.Fields(string(output))
	if !slices.Contains(packages, "github.com/redis/go-redis/v9") {
		t.Fatalf("the packages are %q", packages)
	}
	for _, name := range packages {
		for _, heavy := range []string{"go.uber.org/fx", "go.uber.org/dig", "pgx", "mysql", "sqlite", "prometheus", "miniredis", "gopher-lua"} {
			if strings.Contains(name, heavy) {
				t.Errorf("jobs links %s", name)
			}
		}
	}
}
