package workflow

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// Show returns a run with the graph that it started with, or [ErrNotFound].
// The steps of a run under way may be a moment ahead of its summary.
func (c *Client) Show(ctx context.Context, id jobs.ID) (Run, error) {
	job, err := c.job(ctx, id)
	if err != nil {
		return Run{}, err
	}
	summaries, headers, err := c.summarize(ctx, job.Summary)
	if err != nil {
		return Run{}, fmt.Errorf("run %q: %w", id, err)
	}
	run := Run{Summary: summaries[0], Input: job.Args, Keys: job.Keys, Steps: []StepInfo{}}
	if run.State == Succeeded {
		run.Result = job.Reports[len(job.Reports)-1].Result
	}
	if headers[0].phase != "" {
		if err := headers[0].fill(ctx, &run); err != nil {
			return Run{}, fmt.Errorf("run %q: %w", id, err)
		}
	}
	return run, nil
}

// fill reads the steps of a run that has begun.
func (h *header) fill(ctx context.Context, run *Run) error {
	rows, err := read(ctx, h.home, 1, func(int) string { return "%graph " + h.graph })
	if err != nil {
		return err
	}
	if rows[0] == "" {
		return ErrNotFound
	}
	steps, patterns := decodeGraph(rows[0])
	signals := strings.Fields(h.signals)
	if rows, err = h.rows(ctx, 1, len(steps)); err != nil {
		return err
	}
	for i := range steps {
		step := &steps[i]
		step.Signalled = slices.Contains(signals, step.Signal)
		list := h.apply(step, rows[i])
		if step.Kind != EachStep {
			continue
		}
		items, err := h.rows(ctx, int(list.Int()), int(list.Int()))
		if err != nil {
			return err
		}
		for n, row := range items {
			item := patterns[i]
			item.Name, item.After = fmt.Sprintf("%s[%d]", step.Name, n), []string{}
			h.apply(&item, row)
			step.Items = append(step.Items, item)
		}
	}
	run.Steps = steps
	return nil
}

func (h *header) rows(ctx context.Context, first, count int) ([]string, error) {
	return read(ctx, h.home, count, func(i int) string { return h.key + " " + strconv.Itoa(first+i) })
}

// apply adds a row of steps.lua to a step, and returns its list field.
func (h *header) apply(step *StepInfo, row string) *store.Fields {
	f := &store.Fields{Rest: row}
	if row == "" {
		return f
	}
	step.State, step.JobID, step.Started, step.Ended = StepState(f.Next()), jobs.ID(f.Text()), f.Time(), f.Time()
	_, round, _, _ := f.Next(), int(f.Int()), f.Next(), f.Next()
	undo := UndoInfo{State: StepState(f.Text()), JobID: jobs.ID(f.Text())}
	f.Next()
	if h.phase == "running" && round < h.round && (step.State != StepSucceeded || undo.State != "") {
		// A retry has yet to reach it.
		step.State, step.JobID, step.Started, step.Ended, undo = StepPending, "", time.Time{}, time.Time{}, UndoInfo{}
	}
	if step.Undo != nil {
		undo.Job = step.Undo.Job
		step.Undo = &undo
	}
	return f
}
