package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// progressStep is how many jobs are sent between two looks at the progress.
const progressStep = 4000

func enqueueCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "enqueue NAME [JSON | -]",
		Short: "Add a job and print its ID",
		Long: `Add a job with some arguments, and print its ID.

With -, add one job for each line of JSON on standard input, in order. The whole input
is checked first: if any line is bad, it is named and no job is added.`,
		Example: `  scheduler enqueue report
  scheduler enqueue sync '{"customer": 1001}' --wait
  scheduler enqueue sync - < customers.jsonl
  scheduler enqueue report --in 2h --id report-2027-01`,
		Args:              takes(1, 2),
		ValidArgsFunction: firstOnly(g.complete(jobNames)),
	}
	var queue string
	textFlag(cmd, &queue, "queue", "use this `QUEUE` in place of the job's own", g.complete(queueNames))
	priority := cmd.Flags().Int("priority", 0, "use this `N`, from -100 to 100, in place of the job's own")
	dryRun := cmd.Flags().Bool("dry-run", false, "check the input, and add no job")
	start := startFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("dry-run", "wait")
	cmd.RunE = g.connected(func(ctx context.Context, c *console, args []string) error {
		d, err := app.Lookup(ctx, c.jobs, c.file, args[0])
		if err = start.tolerate(c, err); err != nil {
			return err
		}
		options, err := start.options()
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("priority") {
			d.Priority = *priority
		}
		if d.Queue = cmp.Or(queue, d.Queue); queue != "" && errors.Is(c.checkQueue(ctx, queue), exitNotFound) {
			c.note("Warning: no node takes jobs from queue %q yet.", queue)
		}
		if err := d.Validate(); err != nil {
			return misuse("%w", err)
		}
		b, err := c.readBatch(args, start.id != "", func(value json.RawMessage) (jobs.Submission, error) { return d.Submission(value, options...) })
		if err != nil {
			return err
		}
		if *dryRun {
			c.report(map[string]int{"jobs": len(b.submissions)}, func() { c.line("Would add %s.", several(len(b.submissions), "job")) })
			return nil
		}
		ids, err := b.send(ctx, c)
		return start.follow(ctx, c, ids, err)
	})
	return g.reporting(cmd)
}

// A batch is the jobs of one call, and for standard input the lines that they came from.
type batch struct {
	submissions []jobs.Submission
	lines       []int
}

func (c *console) readBatch(args []string, single bool, submission func(json.RawMessage) (jobs.Submission, error)) (b batch, _ error) {
	if len(args) < 2 || args[1] != "-" {
		value, err := jsonArgument(args, 1)
		if err != nil {
			return b, err
		}
		s, err := submission(value)
		if err != nil {
			return b, misuse("%w", err)
		}
		return batch{submissions: []jobs.Submission{s}}, nil
	}
	if isTerminal(c.cmd.InOrStdin()) {
		c.note("Type one line of JSON for each job, and then Ctrl-D.")
	}
	err := readLines(c.cmd.InOrStdin(), func(number int, value json.RawMessage) error {
		if single && len(b.lines) > 0 {
			return errors.New("only one job can have the ID of --id")
		}
		s, err := submission(value)
		b.submissions, b.lines = append(b.submissions, s), append(b.lines, number)
		if number%progressStep == 0 {
			c.progress("Checked %d lines", number)
		}
		return err
	})
	if err != nil {
		return b, misuse("%w\nNo job was added", err)
	} else if len(b.lines) == 0 {
		c.note("The input has no jobs.")
	}
	return b, nil
}

// send returns the IDs of the jobs up to the first that is not known to be added. It
// prints none, since a reader that leaves early, such as head, would end the program midway.
func (b batch) send(ctx context.Context, c *console) (ids []jobs.ID, _ error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	for part := range slices.Chunk(b.submissions, progressStep) {
		added, err := c.jobs.Submit(ctx, part)
		if err == nil {
			ids = append(ids, added...)
			c.progress("Added %d of %d jobs", len(ids), len(b.submissions))
			continue
		}
		if ids = append(ids, added[:max(slices.Index(added, ""), 0)]...); b.lines != nil {
			err = fmt.Errorf("%w\nThe jobs before line %d were added. Up to 400 from there on may have been too, and no others", err, b.lines[len(ids)])
		}
		return ids, err
	}
	return ids, nil
}

// starting has the flags that jobs and runs share.
type starting struct {
	in, within, timeout time.Duration
	at, id              string
	wait, force         bool
}

func startFlags(cmd *cobra.Command) *starting {
	s := new(starting)
	durationFlag(cmd, &s.in, "in", "make it due after this `DURATION`")
	textFlag(cmd, &s.at, "at", "make it due at this `TIME`, which is local if it has no offset", nil)
	durationFlag(cmd, &s.within, "start-within", "give it up unless it starts within this `DURATION` of being due")
	textFlag(cmd, &s.id, "id", "give it this `ID`; while Redis has that ID, adding it again does nothing", nil)
	cmd.Flags().BoolVar(&s.wait, "wait", false, "wait for its end, print its output and result, and exit with 1 unless it succeeded")
	durationFlag(cmd, &s.timeout, "timeout", "like --wait, but exit with 75 if it has not ended after this `DURATION`")
	cmd.Flags().BoolVar(&s.force, "force", false, "accept a name that neither the file nor a node knows")
	cmd.MarkFlagsMutuallyExclusive("in", "at")
	return s
}

func (s *starting) options() (options []jobs.Option, _ error) {
	if s.at != "" {
		at, err := parseTime("at", s.at, time.Local)
		if err != nil {
			return nil, err
		}
		options = append(options, jobs.At(at))
	}
	if s.within > 0 {
		options = append(options, jobs.StartWithin(s.within))
	}
	return append(options, jobs.After(s.in), jobs.WithID(jobs.ID(s.id))), nil
}

// tolerate returns the error of looking a name up, unless the name is to be accepted anyway.
func (s *starting) tolerate(c *console, err error) error {
	switch {
	case errors.Is(err, app.ErrUnchecked):
		c.note("Warning: %v.", err)
	case !errors.Is(err, app.ErrUnknown):
		return err
	case !s.force:
		return fmt.Errorf("%w\nIf a node that knows it will start later, add --force", err)
	}
	return nil
}

func jobNames(ctx context.Context, c *console, _ string) ([]string, error) {
	kinds, _, err := app.Names(ctx, c.jobs, c.file)
	return slices.Collect(maps.Keys(kinds)), err
}
