package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

func jobsCommand(g *globals) *cobra.Command {
	return g.family("jobs", "List, explain, retry, cancel and delete jobs",
		jobsListCommand(g), jobsDeadCommand(g), jobsShowCommand(g), jobsWhyCommand(g),
		retrying.command(g), cancelling.command(g), deleting.command(g))
}

// filterFlags gives a command the flags that select jobs, less --state.
func filterFlags(g *globals, cmd *cobra.Command) *jobs.Filter {
	filter := new(jobs.Filter)
	textFlag(cmd, &filter.Queue, "queue", "only those in this `QUEUE`", g.complete(queueNames))
	textFlag(cmd, &filter.Kind, "kind", "only jobs of this `NAME`", g.complete(jobNames))
	textFlag(cmd, &filter.Text, "search", "only those with this `TEXT` in their ID, kind, keys, error or arguments", nil)
	textFlag(cmd, &filter.Cause, "cause", "only those whose error has this `CAUSE`, as \"jobs dead\" shows it", nil)
	return filter
}

func jobsListCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List jobs: those that run, then those that wait, then those that have ended",
		Example: `  scheduler jobs list --state parked
  scheduler jobs list --kind sync --search customer:1001
  scheduler jobs list --state dead --limit 0 --json | jq -r '.[].error'`,
		Args: takes(0, 0),
	}
	filter, limit := filterFlags(g, cmd), limitFlag(cmd)
	stateFlag(cmd, &filter.State, jobs.States())
	cmd.RunE = g.connected(func(ctx context.Context, c *console, _ []string) error {
		seen := 0
		found, more, err := collect(c, *limit, func(cursor string, size int) ([]jobs.Summary, string, error) {
			page, err := c.jobs.List(ctx, *filter, cursor, size)
			if seen += len(page.Jobs); seen >= page.Total { // the rest need not be searched
				page.Next = ""
			}
			return page.Jobs, page.Next, err
		})
		if err != nil {
			return err
		}
		list(c.printer, "jobs", found, more, "ID KIND QUEUE STATE WHEN KEYS DETAIL", func(j jobs.Summary) []string {
			return []string{
				string(j.ID), j.Kind, j.Queue, stateOf(j), cmp.Or(relative(j.Due), relative(j.Since)), brief(strings.Join(j.Keys, " "), 30),
				brief(cmp.Or(when(j.Node != "", "on "+j.Node), j.Error, when(j.Preview != "null", j.Preview)), 50),
			}
		})
		return nil
	})
	return cmd
}

func stateOf(j jobs.Summary) string {
	return string(j.State) + cmp.Or(when(j.Stuck, ",stuck"), when(j.Cancelling, ",cancelling"))
}

func jobsDeadCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead",
		Short: "Group the latest dead jobs by their error",
		Example: `  scheduler jobs dead
  scheduler jobs retry --kind sync --cause 'exit status #'`,
		Args: takes(0, 0),
	}
	filter := filterFlags(g, cmd)
	cmd.RunE = g.connected(func(ctx context.Context, c *console, _ []string) error {
		dead, err := c.jobs.DeadGroups(ctx, *filter)
		if err != nil {
			return err
		}
		list(c.printer, "dead jobs", dead.Groups, false, "COUNT KIND LATEST DIED CAUSE", func(g jobs.DeadGroup) []string {
			return []string{count(g.Count), g.Kind, string(g.Latest.ID), relative(g.Latest.Since), g.Cause}
		})
		if dead.Partial {
			c.note("Only the latest of %d dead jobs are counted.", dead.Total)
		}
		return nil
	})
	return cmd
}

func jobsShowCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:               "show ID",
		Short:             "Show a job with its arguments, and each attempt's result, error and output",
		Example:           `  scheduler jobs show "$(scheduler enqueue report)"`,
		Args:              takes(1, 1),
		ValidArgsFunction: firstOnly(g.complete(jobIDs(""))),
		RunE: g.connected(func(ctx context.Context, c *console, args []string) error {
			job, err := c.jobs.Job(ctx, jobs.ID(args[0]))
			if err == nil {
				c.report(job, func() { c.describeJob(job) })
			}
			return err
		}),
	}
}

func (c *console) describeJob(j jobs.Details) {
	schedule, ticked := strings.CutPrefix(j.Parent, "ticks:")
	c.fields(
		"ID", string(j.ID), "Kind", j.Kind, "Queue", j.Queue, "Priority", count(j.Priority),
		"State", stateOf(j.Summary), "Since", moment(j.Since), "Due", moment(j.Due), "Node", j.Node,
		"Enqueued", moment(j.Enqueued), "Start by", moment(j.Deadline),
		"Schedule", when(ticked, schedule), "Tick", moment(j.Tick), "Run", runOf(j.Parent),
		"Failures", count(j.Failures), "Crashes", count(j.Crashes),
		"Keys", strings.Join(mapped(j.Keys, quoted), " ")+when(j.MoreKeys, " and others"), "Unique key", j.Unique,
		"Arguments", when(string(j.Args) != "null", string(j.Args)),
	)
	for _, r := range j.Reports {
		if r.Started.IsZero() {
			c.line("")
			c.line("Then: %s%s", r.Outcome, when(r.Node != "", " on "+r.Node))
		} else {
			c.line("")
			c.line("Attempt %d: %s on %s", r.Attempt, r.Outcome, r.Node)
			c.line("  Started %s and ran for %s, after %s in the queue and %s for its keys.",
				moment(r.Started), span(r.RunTime), span(r.QueueWait), span(r.LockWait))
		}
		c.section("Result", when(string(r.Result) != "null", string(r.Result)))
		c.section("Error", r.Error)
		c.section("Output", r.Output)
	}
}

func (c *console) section(title, text string) {
	if text != "" {
		c.line("  %s:", title)
		c.block("    ", text)
	}
}

// runOf returns the run of a job whose parent is 'steps:<step>:<run>'.
func runOf(parent string) string {
	if parts := strings.SplitN(parent, ":", 3); len(parts) == 3 && parts[0] == "steps" {
		return parts[2]
	}
	return ""
}

func jobsWhyCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:               "why ID",
		Short:             "Say what a job waits for, and who holds that",
		Example:           `  scheduler jobs why "$(scheduler enqueue sync '{"customer": 1001}')"`,
		Args:              takes(1, 1),
		ValidArgsFunction: firstOnly(g.complete(jobIDs(""))),
		RunE: g.connected(func(ctx context.Context, c *console, args []string) error {
			why, err := c.jobs.Why(ctx, jobs.ID(args[0]))
			if err != nil {
				return err
			}
			c.report(why, func() {
				c.line("Job %s (%s) is %s.", why.Job.ID, why.Job.Kind, why.Job.State)
				for _, reason := range why.Reasons {
					c.line("%s", reason.Text)
					c.align(remedies(why.Job, reason))
				}
			})
			return nil
		}),
	}
}

// remedies returns what an operator might do about a reason: purposes, and their commands.
func remedies(job jobs.Summary, reason jobs.Reason) (rows [][]string) {
	add := func(purpose, command string, args ...string) {
		words := strings.Join(mapped(args, quoted), " ")
		rows = append(rows, []string{"  " + purpose + ":", strings.TrimSpace("scheduler " + command + when(strings.HasPrefix(words, "-"), " --") + " " + words)})
	}
	switch id := string(job.ID); reason.Code {
	case jobs.WhyEnded:
		add("See how", "jobs show", id)
		if job.State != jobs.Succeeded {
			add("Run it again", "jobs retry", id)
		}
	case jobs.WhyRunning:
		if job.Node == "" {
			add("See its steps", "workflows show", id)
		} else if !job.Cancelling {
			add("Stop it", "jobs cancel", id)
		}
	case jobs.WhyStuck:
		if len(job.Keys) > 0 {
			add("Take its keys away", "locks revoke", job.Keys[0])
		}
	case jobs.WhyDelayed:
		add("Run it now", "jobs retry", id)
	case jobs.WhyPaused:
		add("Resume it", "queues resume", job.Queue)
	case jobs.WhyNoWorker, jobs.WhyNodeGone:
		add("See the nodes", "nodes list")
	case jobs.WhyWorkersBusy:
		add("See what runs", "jobs list --state running --queue="+quoted(job.Queue))
	case jobs.WhyHeld, jobs.WhyInLine:
		add("See the line", "locks show", reason.Key)
		if len(reason.Holders) > 0 {
			if holder := reason.Holders[0]; holder.JobID != "" && !holder.Kept {
				add("Stop the holder", "jobs cancel", holder.JobID)
			}
			add("Take the key away", "locks revoke", reason.Key)
		} else if len(reason.Ahead) > 0 && reason.Ahead[0].JobID != "" {
			add("Ask about the first", "jobs why", reason.Ahead[0].JobID)
		}
	}
	return rows
}

// jobIDs finds the first jobs in a state, or in any.
func jobIDs(state jobs.State) func(context.Context, *console, string) ([]string, error) {
	return func(ctx context.Context, c *console, prefix string) ([]string, error) {
		page, err := c.jobs.List(ctx, jobs.Filter{State: state, Text: prefix}, "", 0)
		return mapped(page.Jobs, func(j jobs.Summary) string { return string(j.ID) }), err
	}
}
