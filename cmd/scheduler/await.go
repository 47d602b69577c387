package main

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// An ending is a job that has been added, and with --wait what came of it.
type ending struct {
	ID     jobs.ID         `json:"id"`
	State  jobs.State      `json:"state,omitzero"`
	Result json.RawMessage `json:"result,omitzero"`
	Error  string          `json:"error,omitzero"`
	Output string          `json:"output,omitzero"`
}

// follow prints the IDs of new jobs or runs, and awaits them if it was asked to and all were added.
func (s *starting) follow(ctx context.Context, c *console, ids []jobs.ID, failed error) error {
	wait := failed == nil && (s.wait || s.timeout > 0)
	if !wait || !c.json {
		for _, id := range ids {
			c.report(ending{ID: id}, func() { c.line("%s", id) })
		}
	}
	if !wait {
		return failed
	}
	if s.timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	for i, id := range ids {
		c.flush()
		if len(ids) > 1 {
			c.progress("%d of %d jobs have ended", i, len(ids))
		}
		end, err := c.await(ctx, id)
		if errors.Is(err, context.DeadlineExceeded) {
			return exitBusy.errorf("%s has not ended after %v, and goes on: see \"scheduler jobs why %[1]s\"", id, s.timeout)
		} else if err != nil {
			return err
		}
		c.report(end, func() {
			c.block("", end.Output)
			c.block("", when(string(end.Result) != "null", string(end.Result)))
		})
		if end.State != jobs.Succeeded {
			c.note("%s: %s", id, end.Error)
			failed = exitFailed
		}
	}
	return failed
}

// await waits for a job to end. Once that has taken a while, it says what the job waits for.
func (c *console) await(ctx context.Context, id jobs.ID) (end ending, err error) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		end.Result, err = jobs.Definition[jobs.None, json.RawMessage]{Name: "job"}.Await(ctx, c.jobs, id)
	}()
	select {
	case <-ended:
	case <-time.After(3 * time.Second):
		if why, err := c.jobs.Why(ctx, id); err == nil && why.Job.State != jobs.Running && !why.Job.State.Ended() {
			c.note("%s has not started. %s", id, why.Reasons[0].Text)
		}
		<-ended
	}
	if ctx.Err() != nil && err != nil {
		return end, ctx.Err()
	}
	job, unread := c.jobs.Job(ctx, id)
	if errors.Is(unread, jobs.ErrNotFound) && err != nil { // deleted, or trimmed before its turn here came
		return ending{ID: id, Error: errors.Unwrap(err).Error()}, nil
	} else if unread != nil {
		return end, unread
	} else if !job.State.Ended() && err != nil {
		return end, err
	}
	if end.ID, end.State = id, job.State; err != nil {
		end.Error = errors.Unwrap(err).Error()
	}
	if len(job.Reports) > 0 {
		end.Output = job.Reports[len(job.Reports)-1].Output
	}
	return end, nil
}
