package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A Client inspects and manages runs, and needs no definition. It is safe for concurrent use.
type Client struct {
	jobs  *jobs.Client
	store *store.Store
}

// NewClient returns a client of the same namespace.
func NewClient(client *jobs.Client) *Client {
	return &Client{jobs: client, store: client.Locker().Store()}
}

// Start starts a run of the workflow of a name, which waits for a worker that has
// registered it. Empty input is null. The definition's Unique does not apply.
func (c *Client) Start(ctx context.Context, name string, input json.RawMessage, options ...jobs.Option) (jobs.ID, error) {
	s, err := submission(jobs.Definition[json.RawMessage, jobs.None]{Name: name, Queue: Queue}, orNull(input), options)
	if err != nil {
		return "", err
	}
	return submit(ctx, c.jobs, s)
}

// Await is [Definition.Await] for a run of any workflow.
func (c *Client) Await(ctx context.Context, id jobs.ID) (json.RawMessage, error) {
	return Definition[jobs.None, json.RawMessage]{Name: "run"}.Await(ctx, c.jobs, id)
}

// Signal is [Signal.Send] by name. An empty payload is null.
func (c *Client) Signal(ctx context.Context, id jobs.ID, name string, payload json.RawMessage) error {
	return Signal[json.RawMessage]{Name: name}.Send(ctx, c.jobs, id, orNull(payload))
}

func orNull(text json.RawMessage) json.RawMessage {
	if len(text) == 0 {
		return nil
	}
	return text
}

// Cancel cancels a run's jobs, and has its finished steps undone. It does not
// wait for that. A run whose last step succeeds all the same has succeeded.
func (c *Client) Cancel(ctx context.Context, id jobs.ID) error {
	return c.control(ctx, "cancel", id, c.jobs.Cancel)
}

// Retry has a stuck run go on undoing. A run that has ended without success goes
// on from where it failed: it runs the steps that did not succeed or were undone,
// and those that follow them. Its timeout starts anew.
func (c *Client) Retry(ctx context.Context, id jobs.ID) error {
	return c.control(ctx, "retry", id, c.jobs.Retry)
}

// Delete removes a run that waits, is stuck or has ended, and frees its keys.
func (c *Client) Delete(ctx context.Context, id jobs.ID) error {
	return c.control(ctx, "delete", id, c.jobs.Delete)
}

// control acts on a run's job. A run in the wrong state gives [jobs.ErrRefused].
func (c *Client) control(ctx context.Context, verb string, id jobs.ID, act func(context.Context, jobs.ID) error) error {
	run, err := c.summary(ctx, id)
	if err != nil {
		return err
	}
	if err = act(ctx, id); errors.Is(err, jobs.ErrRefused) && run.State != Waiting && run.State != Running && verb == "cancel" {
		return fmt.Errorf("cancel run %q: %w: its state is %s", id, jobs.ErrRefused, run.State)
	} else if err != nil {
		return fmt.Errorf("%s run %q: %w", verb, id, errors.Unwrap(err))
	}
	return nil
}

// job returns a run's own job.
func (c *Client) job(ctx context.Context, id jobs.ID) (jobs.Details, error) {
	job, err := c.jobs.Job(ctx, id)
	if errors.Is(err, jobs.ErrNotFound) || err == nil && job.Queue != Queue {
		return jobs.Details{}, fmt.Errorf("run %q: %w", id, ErrNotFound)
	}
	return job, err
}
