package workflow

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// AwaitStep returns the outcome of a run's first step with some job, as
// [jobs.Definition.Await] does, while the run goes on. The step may yet be undone.
// If the run ends without reaching it, the error is the run's. Until the step
// begins it polls, less often as time passes and at least once a second.
func AwaitStep[A, R any](ctx context.Context, c *Client, id jobs.ID, job jobs.Definition[A, R]) (result R, err error) {
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return result, context.Cause(ctx)
		}
		run, err := c.Show(ctx, id)
		if err != nil {
			return result, err
		}
		i := slices.IndexFunc(run.Steps, func(s StepInfo) bool { return s.Kind == JobStep && s.Job == job.Name })
		switch {
		case i >= 0 && run.Steps[i].JobID != "":
			return job.Await(ctx, c.jobs, run.Steps[i].JobID)
		case i < 0 && len(run.Steps) > 0:
			return result, fmt.Errorf("run %q has no step with the job %s", id, job.Name)
		case run.State != Waiting && run.State != Running:
			if _, err := c.Await(ctx, id); err != nil {
				return result, err
			}
		}
	}
}
