package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A verb is something to do to jobs, by ID or by filter.
type verb struct {
	name, past  string
	short, long string
	example     string
	usual       jobs.State // whose IDs are offered
	one         func(*jobs.Client, context.Context, jobs.ID) error
	all         func(*jobs.Client, context.Context, jobs.Filter, jobs.Bulk) (jobs.Tally, error)
}

var (
	retrying = verb{
		name: "retry", past: "Retried", usual: jobs.Dead, one: (*jobs.Client).Retry, all: (*jobs.Client).RetryAll,
		short:   "Run jobs again that ended without success, or delayed ones now",
		long:    "A job that has ended gets all its attempts again. A filter without --state takes dead jobs.",
		example: "--kind sync --search timeout",
	}
	cancelling = verb{
		name: "cancel", past: "Cancelled", one: (*jobs.Client).Cancel, all: (*jobs.Client).CancelAll,
		short:   "Cancel waiting and running jobs",
		long:    "A waiting job ends at once. A running one is told to stop, and may still succeed.",
		example: "--queue mail --state queued",
	}
	deleting = verb{
		name: "delete", past: "Deleted", one: (*jobs.Client).Delete, all: (*jobs.Client).DeleteAll,
		short:   "Delete jobs that are not running",
		long:    "A waiting job is cancelled first. This cannot be undone.",
		example: "--state dead --kind sync",
	}
)

func (v verb) command(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:               v.name + " {ID... | FILTER... | --all}",
		Short:             v.short,
		Long:              v.short + ".\n" + v.long,
		Example:           fmt.Sprintf("  scheduler jobs %[1]s ID\n  scheduler jobs %[1]s %[2]s --dry-run\n  scheduler jobs %[1]s %[2]s", v.name, v.example),
		ValidArgsFunction: g.complete(jobIDs(v.usual)),
	}
	filter := filterFlags(g, cmd)
	stateFlag(cmd, &filter.State, jobs.States())
	all := cmd.Flags().Bool("all", false, "take every job that it can, with no filter")
	dryRun := cmd.Flags().Bool("dry-run", false, "count the jobs that a filter or --all takes, and change none")
	cmd.Args = func(_ *cobra.Command, ids []string) error {
		switch bulk := *all || *filter != (jobs.Filter{}); {
		case len(ids) > 0 && (bulk || *dryRun):
			return errors.New("IDs do not go with a filter, --all or --dry-run")
		case len(ids) == 0 && !bulk:
			return errors.New("name the jobs by ID, with a filter such as --kind, or with --all")
		}
		return nil
	}
	cmd.RunE = g.connected(func(ctx context.Context, c *console, ids []string) error {
		if len(ids) > 0 {
			return c.each(ids, v.past+" job %s.", func(id string) error { return v.one(c.jobs, ctx, jobs.ID(id)) })
		}
		return v.bulk(ctx, c, *filter, *dryRun)
	})
	return cmd
}

func (v verb) bulk(ctx context.Context, c *console, filter jobs.Filter, dryRun bool) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	tally, err := v.all(c.jobs, ctx, filter, jobs.Bulk{DryRun: dryRun, Progress: func(t jobs.Tally) {
		c.progress("%d matched and %d changed so far", t.Matched, t.Changed)
	}})
	if err != nil && tally.Matched == 0 {
		return err
	}
	c.report(tally, func() {
		if dryRun {
			c.line("Would %s %s.", v.name, several(tally.Matched, "job"))
			return
		}
		c.line("%s %s.", v.past, several(tally.Changed, "job"))
		if left := tally.Matched - tally.Changed; left > 0 && err == nil {
			c.line("Another %d matched, but had moved on or were refused.", left)
		}
	})
	return err
}
