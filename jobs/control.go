package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// ErrRefused means that a job is not in a state to be cancelled, retried or deleted.
var ErrRefused = errors.New("refused")

// Cancel ends a waiting job at once. A running job, on any node, has its context
// cancelled with the cause [ErrCancelled] and is not run again; it may still succeed.
// A job that runs in a batch with others is left to finish that attempt.
func (c *Client) Cancel(ctx context.Context, id ID) error { return c.control(ctx, "cancel", id) }

// Retry gives a job that ended without success all its attempts again,
// and makes a delayed job due now. It is refused while a duplicate has the job's unique key.
func (c *Client) Retry(ctx context.Context, id ID) error { return c.control(ctx, "retry", id) }

// Delete removes a job that is not running, and frees its unique key. To those
// who await a waiting job, it has been cancelled.
func (c *Client) Delete(ctx context.Context, id ID) error { return c.control(ctx, "delete", id) }

func (c *Client) control(ctx context.Context, verb string, id ID) error {
	replies, err := c.each(ctx, "control."+verb, []ID{id}, "")
	if err == nil {
		err = refusal(replies[0])
	}
	if err != nil {
		return fmt.Errorf("%s job %q: %w", verb, id, err)
	}
	return nil
}

// refusal returns the error that a reply of control.lua stands for.
func refusal(reply string) error {
	switch word, rest, _ := strings.Cut(reply, " "); word {
	case "":
		return nil
	case "unknown":
		return ErrNotFound
	case "duplicate":
		return fmt.Errorf("%w: job %q has its unique key", ErrRefused, store.Unescape(rest))
	case "parent":
		return fmt.Errorf("%w: %s", ErrRefused, rest)
	}
	return fmt.Errorf("%w: its state is %s", ErrRefused, reply)
}

// Bulk says how to act on all the jobs that match a filter.
type Bulk struct {
	// DryRun only counts the jobs.
	DryRun bool
	// Progress, if set, is told the running totals at least a few times a second.
	Progress func(Tally)
}

// A Tally counts the jobs of a bulk action. Those matched and not changed had
// moved on, or were refused.
type Tally struct {
	Matched int `json:"matched"`
	Changed int `json:"changed"`
}

// CancelAll cancels the waiting and running jobs that match. Like the other bulk
// actions, it works in small steps, and after an error tells how far it came.
func (c *Client) CancelAll(ctx context.Context, filter Filter, bulk Bulk) (Tally, error) {
	// In the order in which jobs move, so that none slips past.
	return c.controlAll(ctx, "cancel", filter, bulk, Delayed, Queued, Parked, Running)
}

// RetryAll retries the jobs that match. If the filter has no state, it takes the dead ones.
func (c *Client) RetryAll(ctx context.Context, filter Filter, bulk Bulk) (Tally, error) {
	filter.State = cmp.Or(filter.State, Dead)
	return c.controlAll(ctx, "retry", filter, bulk, Dead, Rejected, Cancelled, Skipped, Expired, Delayed)
}

// DeleteAll deletes the jobs that match and are not running.
func (c *Client) DeleteAll(ctx context.Context, filter Filter, bulk Bulk) (Tally, error) {
	return c.controlAll(ctx, "delete", filter, bulk, Delayed, Queued, Parked, Dead, Succeeded, Rejected, Cancelled, Skipped, Expired)
}

func (c *Client) controlAll(ctx context.Context, verb string, filter Filter, bulk Bulk, states ...State) (tally Tally, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s jobs: %w", verb, err)
		}
	}()
	s, err := c.newSearch(ctx, filter, states)
	if err != nil {
		return tally, err
	}
	s.brief = true
	seen := map[ID]bool{} // a retried job may come round again
	for !s.done() {
		found, err := s.step(ctx, maxPage)
		if err != nil {
			return tally, err
		}
		var ids []ID
		for _, job := range found {
			if !seen[job.ID] {
				seen[job.ID], ids = true, append(ids, job.ID)
			}
		}
		if tally.Matched += len(ids); !bulk.DryRun {
			replies, err := c.each(ctx, "control."+verb, ids, string(filter.State))
			for _, reply := range replies {
				if reply == "" {
					tally.Changed++
				}
			}
			if err != nil {
				return tally, err
			}
		}
		if bulk.Progress != nil {
			bulk.Progress(tally)
		}
	}
	return tally, nil
}
