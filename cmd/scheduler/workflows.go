package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
)

func workflowsCommand(g *globals) *cobra.Command {
	ids := g.complete(runIDs)
	control := func(name, done, short string, act func(*workflow.Client, context.Context, jobs.ID) error) *cobra.Command {
		return &cobra.Command{
			Use: name + " ID...", Short: short, Example: "  scheduler workflows " + name + " ID", Args: takes(1, -1), ValidArgsFunction: ids,
			RunE: g.each(done+" run %s.", func(ctx context.Context, c *console, id string) error { return act(c.workflows, ctx, jobs.ID(id)) }),
		}
	}
	return g.family("workflows", "Start, follow, signal, cancel and retry runs of workflows",
		workflowsListCommand(g), workflowsStartCommand(g),
		control("cancel", "Cancelled", "Cancel a run's jobs, and have its finished steps undone", (*workflow.Client).Cancel),
		control("retry", "Retried", "Have a run go on from where it failed, or a stuck one go on undoing", (*workflow.Client).Retry),
		control("delete", "Deleted", "Delete a run that waits, is stuck or has ended, and free its keys", (*workflow.Client).Delete),
		&cobra.Command{
			Use:               "show ID",
			Short:             "Show a run with its steps and their undo",
			Example:           `  scheduler workflows show "$(scheduler workflows start release)"`,
			Args:              takes(1, 1),
			ValidArgsFunction: firstOnly(ids),
			RunE: g.connected(func(ctx context.Context, c *console, args []string) error {
				run, err := c.workflows.Show(ctx, jobs.ID(args[0]))
				if err == nil {
					c.report(run, func() { c.describeRun(run) })
				}
				return err
			}),
		},
		&cobra.Command{
			Use:               "signal ID NAME [JSON]",
			Short:             "Give a run a signal; one that comes before its step is kept",
			Example:           `  scheduler workflows signal ID approved '{"by": "ops"}'`,
			Args:              takes(2, 3),
			ValidArgsFunction: firstOnly(ids),
			RunE: g.connected(func(ctx context.Context, c *console, args []string) error {
				payload, err := jsonArgument(args, 2)
				if err != nil {
					return err
				}
				return c.each(args[:1], "Signalled run %s.", func(id string) error { return c.workflows.Signal(ctx, jobs.ID(id), args[1], payload) })
			}),
		},
	)
}

func workflowsListCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List runs: those under way, then those that wait, then those that have ended",
		Example: "  scheduler workflows list --workflow release --state stuck",
		Args:    takes(0, 0),
	}
	var query workflow.Query
	textFlag(cmd, &query.Workflow, "workflow", "only runs of the workflow of this `NAME`", g.complete(workflowNames))
	textFlag(cmd, &query.Text, "search", "only those with this `TEXT` in their ID, keys, error or input", nil)
	stateFlag(cmd, &query.State, workflow.States())
	limit := limitFlag(cmd)
	cmd.RunE = g.connected(func(ctx context.Context, c *console, _ []string) error {
		runs, more, err := collect(c, *limit, func(cursor string, size int) ([]workflow.Summary, string, error) {
			query.Cursor, query.Limit = cursor, size
			page, err := c.workflows.List(ctx, query)
			return page.Runs, page.Next, err
		})
		if err != nil {
			return err
		}
		list(c.printer, "runs", runs, more, "ID WORKFLOW STATE STEPS STARTED TOOK DETAIL", func(r workflow.Summary) []string {
			return []string{
				string(r.ID), r.Workflow, string(r.State), stepsOf(r), relative(r.Started), took(r.Started, r.Ended),
				brief(cmp.Or(r.Error, when(r.Preview != "null", r.Preview)), 50),
			}
		})
		return nil
	})
	return cmd
}

func stepsOf(r workflow.Summary) string {
	return when(r.Total > 0, fmt.Sprintf("%d/%d", r.Done, r.Total))
}

// took returns how long something took, or has so far.
func took(started, ended time.Time) string {
	return when(!started.IsZero(), span(cmp.Or(ended, time.Now()).Sub(started)))
}

func (c *console) describeRun(r workflow.Run) {
	c.fields(
		"ID", string(r.ID), "Workflow", r.Workflow, "State", string(r.State), "Steps", stepsOf(r.Summary), "Retries", count(r.Retries),
		"Enqueued", moment(r.Enqueued), "Started", moment(r.Started), "Ended", moment(r.Ended),
		"Keys", strings.Join(mapped(r.Keys, quoted), " "), "Input", when(string(r.Input) != "null", string(r.Input)),
		"Result", when(string(r.Result) != "null", string(r.Result)), "Error", r.Error,
	)
	var steps []workflow.StepInfo
	for _, step := range r.Steps {
		steps = append(steps, step)
		for _, item := range step.Items {
			item.Name = "  " + item.Name
			steps = append(steps, item)
		}
	}
	if len(steps) == 0 {
		return
	}
	c.line("")
	table(c.printer, steps, "STEP DOES AFTER STATE TOOK JOB UNDO", func(s workflow.StepInfo) []string {
		does := cmp.Or(s.Job, s.Signal+when(s.Signalled, " (received)"), when(s.Wait > 0, span(s.Wait)))
		var undo string
		if u := s.Undo; u != nil {
			undo = strings.TrimSpace(fmt.Sprintf("%s %s %s", u.Job, u.State, u.JobID))
		}
		return []string{
			s.Name, strings.TrimSpace(string(s.Kind) + " " + does), brief(strings.Join(s.After, ","), 30),
			string(s.State), took(s.Started, s.Ended), string(s.JobID), undo,
		}
	})
}

func workflowsStartCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start NAME [JSON]",
		Short: "Start a run and print its ID",
		Example: `  scheduler workflows start nightly
  scheduler workflows start release '{"version": "1.4"}' --wait`,
		Args:              takes(1, 2),
		ValidArgsFunction: firstOnly(g.complete(workflowNames)),
	}
	start := startFlags(cmd)
	cmd.RunE = g.connected(func(ctx context.Context, c *console, args []string) error {
		input, badInput := jsonArgument(args, 1)
		options, badOption := start.options()
		if err := cmp.Or(badInput, badOption, start.tolerate(c, app.LookupWorkflow(ctx, c.jobs, c.file, args[0]))); err != nil {
			return err
		}
		var id jobs.ID
		var err error
		if d, found := app.WorkflowDefinition(c.file, args[0]); found {
			id, err = d.Start(ctx, c.jobs, input, options...)
		} else {
			id, err = c.workflows.Start(ctx, args[0], input, options...)
		}
		if err != nil {
			return err
		}
		return start.follow(ctx, c, []jobs.ID{id}, nil)
	})
	return cmd
}

func workflowNames(ctx context.Context, c *console, _ string) ([]string, error) {
	_, names, err := app.Names(ctx, c.jobs, c.file)
	return names, err
}

func runIDs(ctx context.Context, c *console, prefix string) ([]string, error) {
	page, err := c.workflows.List(ctx, workflow.Query{Text: prefix})
	return mapped(page.Runs, func(r workflow.Summary) string { return string(r.ID) }), err
}
