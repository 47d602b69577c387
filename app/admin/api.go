package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// endpoints returns the API, whose paths are the scheduler's commands.
func endpoints(client *jobs.Client) []endpoint {
	return slices.Concat(jobEndpoints(client), queueEndpoints(client), lockEndpoints(client.Locker()),
		cronEndpoints(cron.NewClient(client)), workflowEndpoints(workflow.NewClient(client)))
}

const filterParams = "state queue kind text cause "

func (in input) filter() jobs.Filter {
	return jobs.Filter{State: jobs.State(in.Get("state")), Queue: in.Get("queue"), Kind: in.Get("kind"), Text: in.Get("text"), Cause: in.Get("cause")}
}

func jobEndpoints(c *jobs.Client) []endpoint {
	return []endpoint{
		get("jobs", filterParams+"cursor limit", func(ctx context.Context, in input) (jobs.Page, error) {
			return c.List(ctx, in.filter(), in.Get("cursor"), in.limit())
		}),
		get("jobs/dead", "queue kind text", func(ctx context.Context, in input) (jobs.DeadGroups, error) {
			return c.DeadGroups(ctx, in.filter())
		}),
		show("jobs/show", "id", c.Job),
		show("jobs/why", "id", c.Why),
		act("jobs/cancel", "id", c.Cancel),
		act("jobs/retry", "id", c.Retry),
		act("jobs/delete", "id", c.Delete),
		bulk("jobs/cancel-all", c.CancelAll),
		bulk("jobs/retry-all", c.RetryAll),
		bulk("jobs/delete-all", c.DeleteAll),
	}
}

func bulk(path string, call func(context.Context, jobs.Filter, jobs.Bulk) (jobs.Tally, error)) endpoint {
	return post(path, filterParams+"all dry_run", func(ctx context.Context, in input) (jobs.Tally, error) {
		if in.filter() == (jobs.Filter{}) && !in.flag("all") {
			return jobs.Tally{}, fmt.Errorf("%w: it is empty: narrow it, or add all=true", jobs.ErrBadFilter)
		}
		tally, err := call(ctx, in.filter(), jobs.Bulk{DryRun: in.flag("dry_run")})
		if err != nil && tally.Changed > 0 {
			err = fmt.Errorf("after changing %d: %w", tally.Changed, err)
		}
		return tally, err
	})
}

// An overview has Redis's time, so that rates and ages depend on no other clock.
type overview struct {
	Now    time.Time        `json:"now"`
	Queues []jobs.QueueInfo `json:"queues"`
}

func queueEndpoints(c *jobs.Client) []endpoint {
	return []endpoint{
		get("queues", "", func(ctx context.Context, _ input) (o overview, err error) {
			if o.Queues, err = c.Queues(ctx); err != nil {
				return o, err
			}
			store := c.Locker().Store()
			o.Now, err = store.Redis.Time(ctx).Result()
			return o, store.ReadError(ctx, err)
		}),
		act("queues/pause", "queue", c.Pause),
		act("queues/resume", "queue", c.Resume),
		get("nodes", "", func(ctx context.Context, _ input) (map[string][]jobs.Node, error) {
			nodes, err := c.Nodes(ctx)
			return map[string][]jobs.Node{"nodes": nodes}, err
		}),
	}
}

func lockEndpoints(l *locking.Locker) []endpoint {
	return []endpoint{
		get("locks", "prefix cursor limit", func(ctx context.Context, in input) (locking.KeyPage, error) {
			return l.ListKeys(ctx, locking.KeyQuery{Prefix: in.Get("prefix"), Cursor: in.Get("cursor"), Limit: in.limit()})
		}),
		get("locks/contended", "limit", func(ctx context.Context, in input) (locking.KeyPage, error) {
			keys, err := l.Contended(ctx, in.limit())
			return locking.KeyPage{Keys: keys}, err
		}),
		show("locks/show", "key", l.Inspect),
		post("locks/revoke", "key! hold", func(ctx context.Context, in input) (map[string]int, error) {
			n, err := l.Revoke(ctx, in.Get("key"), in.Get("hold"))
			return map[string]int{"revoked": n}, err
		}),
	}
}

func cronEndpoints(c *cron.Client) []endpoint {
	return []endpoint{
		get("cron", "prefix cursor limit", func(ctx context.Context, in input) (cron.Page, error) {
			return c.List(ctx, cron.Query{Prefix: in.Get("prefix"), After: in.Get("cursor"), Limit: in.limit()})
		}),
		show("cron/show", "name", c.Get),
		show("cron/history", "name", func(ctx context.Context, name string) (map[string][]cron.Tick, error) {
			ticks, err := c.History(ctx, name)
			return map[string][]cron.Tick{"ticks": ticks}, err
		}),
		act("cron/pause", "name", c.Pause),
		act("cron/resume", "name", c.Resume),
		post("cron/trigger", "name!", func(ctx context.Context, in input) (cron.Tick, error) { return c.Trigger(ctx, in.Get("name")) }),
	}
}

func workflowEndpoints(c *workflow.Client) []endpoint {
	return []endpoint{
		get("workflows", "workflow state text cursor limit", func(ctx context.Context, in input) (workflow.Page, error) {
			return c.List(ctx, workflow.Query{
				Workflow: in.Get("workflow"), State: workflow.State(in.Get("state")), Text: in.Get("text"), Cursor: in.Get("cursor"), Limit: in.limit(),
			})
		}),
		show("workflows/show", "id", c.Show),
		act("workflows/cancel", "id", c.Cancel),
		act("workflows/retry", "id", c.Retry),
		act("workflows/delete", "id", c.Delete),
		post("workflows/signal", "id! signal! body", func(ctx context.Context, in input) (done, error) {
			return done{}, c.Signal(ctx, jobs.ID(in.Get("id")), in.Get("signal"), in.body)
		}),
	}
}
