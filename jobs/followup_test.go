package jobs_test

import (
	"context"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestUniqueFollowUpIsRefusedWithSeveralPartitions(t *testing.T) {
	t.Parallel()
	alert := jobs.Definition[jobs.Failure, jobs.None]{Name: "alert", Unique: jobs.Unique{Key: "#{Job}"}}
	risky := jobs.Definition[int, int]{Name: "risky", OnFailure: &alert}
	namespace := testenv.Namespace(t)
	for _, partitions := range []int{4, 0} { // the second node learns the number from Redis
		locker, err := locking.New(testenv.SharedRedis(t).Client(t), locking.Config{Namespace: namespace, Partitions: partitions})
		testenv.Check(t, err)
		t.Cleanup(locker.Close)
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		t.Cleanup(cancel)
		worker := jobs.NewWorker(jobs.NewClient(locker), jobs.WorkerConfig{})
		if err = jobs.Handle(worker, risky, func(context.Context, *jobs.Job[int]) (int, error) { return 0, nil }); err == nil {
			err = worker.Run(ctx)
		}
		if err == nil || !strings.Contains(err.Error(), `"alert" cannot be unique`) {
			t.Fatalf("with Partitions: %d, got %v", partitions, err)
		}
		testenv.Check(t, locker.Check(ctx))
	}
}
