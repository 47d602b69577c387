package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/jobs/cron"
)

func cronCommand(g *globals) *cobra.Command {
	names := g.complete(scheduleNames)
	return g.family("cron", "List, trigger, pause and backfill schedules, and try out expressions",
		cronListCommand(g), cronBackfillCommand(g), cronNextCommand(g),
		&cobra.Command{
			Use:               "history NAME",
			Short:             "List what came of a schedule's latest ticks, the newest first",
			Example:           "  scheduler cron history report",
			Args:              takes(1, 1),
			ValidArgsFunction: firstOnly(names),
			RunE:              g.connected(listTicks),
		},
		&cobra.Command{
			Use:   "trigger NAME",
			Short: "Add a tick now, and print its job's ID",
			Long: `Add a tick now, even to a paused schedule, and print its job's ID.
The overlap rule applies. If that skips the tick, the exit status is 4.`,
			Example:           "  scheduler cron trigger report",
			Args:              takes(1, 1),
			ValidArgsFunction: firstOnly(names),
			RunE:              g.connected(trigger),
		},
		&cobra.Command{
			Use:               "pause NAME...",
			Short:             "Stop a schedule's ticks until it is resumed, across restarts too",
			Example:           "  scheduler cron pause report clean@web1",
			Args:              takes(1, -1),
			ValidArgsFunction: names,
			RunE: g.each("Paused schedule %s.", func(ctx context.Context, c *console, name string) error {
				return c.explain(ctx, name, c.cron.Pause(ctx, name))
			}),
		},
		&cobra.Command{
			Use:               "resume NAME...",
			Short:             "End a pause; the rule for missed ticks applies to those that fell in it",
			Example:           "  scheduler cron resume report",
			Args:              takes(1, -1),
			ValidArgsFunction: names,
			RunE: g.each("Resumed schedule %s.", func(ctx context.Context, c *console, name string) error {
				return c.explain(ctx, name, c.cron.Resume(ctx, name))
			}),
		},
	)
}

func cronListCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the schedules with their next and last ticks",
		Long: `List the schedules with their next and last ticks. A file's schedules appear once
a node has started with it. One is retired when no live node declares it any more.`,
		Example: "  scheduler cron list --prefix clean@",
		Args:    takes(0, 0),
	}
	prefix, limit := cmd.Flags().String("prefix", "", "only those whose name begins with `TEXT`"), limitFlag(cmd)
	cmd.RunE = g.connected(func(ctx context.Context, c *console, _ []string) error {
		found, more, err := collect(c, *limit, func(cursor string, size int) ([]cron.Info, string, error) {
			page, err := c.cron.List(ctx, cron.Query{Prefix: *prefix, After: cursor, Limit: size})
			return page.Schedules, page.Next, err
		})
		if err != nil {
			return err
		}
		list(c.printer, "schedules", found, more, "NAME SCHEDULE ZONE STATE NEXT LAST OUTCOME", func(s cron.Info) []string {
			var next, last, outcome string
			if len(s.Next) > 0 {
				next = s.Next[0].Format(time.RFC3339)
			}
			if s.Last != nil {
				last, outcome = relative(s.Last.At), cmp.Or(string(s.Last.State), outcomeOf(*s.Last))
			}
			return []string{s.Name, s.Expr, s.Zone, cmp.Or(when(s.Paused, "paused"), when(s.Retired, "retired"), "active"), next, last, outcome}
		})
		return nil
	})
	return cmd
}

func outcomeOf(t cron.Tick) string {
	return string(t.Outcome) + when(t.Reason != "", ": "+string(t.Reason))
}

func listTicks(ctx context.Context, c *console, args []string) error {
	ticks, err := c.cron.History(ctx, args[0])
	if err != nil {
		return c.explain(ctx, args[0], err)
	}
	list(c.printer, "ticks yet", ticks, false, "TICK COUNT CAUSE OUTCOME LATE JOB STATE", func(t cron.Tick) []string {
		ran := t.Outcome == cron.TickRan
		return []string{
			t.Time.Format(time.RFC3339), count(t.Count), string(t.Cause), outcomeOf(t),
			when(ran, span(t.Late())), when(ran, string(t.Job)), cmp.Or(string(t.State), when(ran, "not ended")),
		}
	})
	return nil
}

func trigger(ctx context.Context, c *console, args []string) error {
	tick, err := c.cron.Trigger(ctx, args[0])
	if err != nil {
		return c.explain(ctx, args[0], err)
	}
	c.report(tick, func() {
		switch tick.Outcome {
		case cron.TickRan:
			c.line("%s", tick.Job)
		case cron.TickQueued:
			c.note("The tick waits for an earlier one's job to end.")
		}
	})
	if tick.Outcome == cron.TickSkipped {
		return exitRefused.errorf("the tick was %s%s", outcomeOf(tick), when(tick.Job != "", " with job "+string(tick.Job)))
	}
	return nil
}

func cronBackfillCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backfill NAME --from TIME [--to TIME]",
		Short: "Run a schedule's past ticks between two times",
		Long: `Run a schedule's past ticks between two times, both included, whether or not they
have run before. They go in order, and there may be up to 1,000.
A time with no offset is in the schedule's zone, and a date alone is its midnight.`,
		Example: `  scheduler cron backfill report --from 2027-01-01 --to "2027-01-03 23:59" --dry-run
  scheduler cron backfill report --from 2027-01-01T00:00:00Z`,
		Args:              takes(1, 1),
		ValidArgsFunction: firstOnly(g.complete(scheduleNames)),
	}
	first, last := cmd.Flags().String("from", "", "the earliest `TIME`"), cmd.Flags().String("to", "now", "the latest `TIME`")
	dryRun := cmd.Flags().Bool("dry-run", false, "print the ticks, and run none")
	cobra.CheckErr(cmd.MarkFlagRequired("from"))
	cmd.RunE = g.connected(func(ctx context.Context, c *console, args []string) error {
		schedule, err := c.cron.Get(ctx, args[0])
		if err != nil {
			return c.explain(ctx, args[0], err)
		}
		zone, err := time.LoadLocation(schedule.Zone)
		if err != nil {
			return err
		}
		from, badFrom := parseTime("from", *first, zone)
		to, badTo := parseTime("to", *last, zone)
		if err := cmp.Or(badFrom, badTo); err != nil {
			return err
		}
		if *dryRun {
			ticks, err := c.cron.PastTicks(ctx, args[0], from, to)
			if err == nil {
				c.times(mapped(ticks, func(t time.Time) time.Time { return t.In(zone) }))
				c.note("Would run %s.", several(len(ticks), "tick"))
			}
			return err
		}
		n, err := c.cron.Backfill(ctx, args[0], from, to)
		if err == nil {
			c.report(map[string]int{"ticks": n}, func() { c.line("Added %s.", several(n, "tick")) })
		}
		return err
	})
	return cmd
}

func cronNextCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "next EXPR",
		Short: "Print the next ticks of an expression; needs no file and no Redis",
		Example: `  scheduler cron next "30 2 * * *" --timezone Europe/Berlin --from 2027-03-27 --count 3
  scheduler cron next "@every 90s"`,
		Args: takes(1, 1),
	}
	zone := cmd.Flags().String("timezone", "UTC", "the IANA `ZONE` of the expression")
	after := cmd.Flags().String("from", "now", "print the ticks after this `TIME`, which is in the zone if it has no offset")
	n := cmd.Flags().Int("count", 5, "print `N` ticks")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		sample, err := cron.Next(args[0], *zone, time.Now(), 1) // for the zone, which the expression may name
		if err != nil {
			return misuse("%w", err)
		}
		from, err := parseTime("from", *after, cmp.Or(sample...).Location())
		if err != nil {
			return err
		}
		ticks, err := cron.Next(args[0], *zone, from, *n)
		if err != nil {
			return misuse("%w", err)
		}
		p := newPrinter(cmd, g.json)
		p.times(ticks)
		return p.finish(nil)
	}
	return cmd
}

func (p *printer) times(times []time.Time) {
	p.report(times, func() {
		for _, t := range times {
			p.line("%s", t.Format(time.RFC3339))
		}
	})
}

// explain adds to the error of an unknown schedule those that its nodes have of that name.
func (c *console) explain(ctx context.Context, name string, err error) error {
	if errors.Is(err, cron.ErrNotFound) {
		if copies, _ := scheduleNames(ctx, c, name+"@"); len(copies) > 0 {
			return fmt.Errorf("%w: each node has its own: %s", err, strings.Join(copies, " "))
		}
	}
	return err
}

func scheduleNames(ctx context.Context, c *console, prefix string) ([]string, error) {
	page, err := c.cron.List(ctx, cron.Query{Prefix: prefix})
	return mapped(page.Schedules, func(s cron.Info) string { return s.Name }), err
}
