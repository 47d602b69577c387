package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// Options are the settings of a run.
type Options struct {
	Rounds int
	// Scale multiplies the workloads' sizes and durations.
	Scale float64
	// SubjectOnly leaves out the peers.
	SubjectOnly bool
	// Stats prints each cell's CPU use and Redis's command statistics.
	Stats bool
	// CPUProfile and MemProfile are files that each cell overwrites.
	CPUProfile, MemProfile string
}

// A Runner runs workloads, one cell at a time. Close it to stop its servers.
type Runner struct {
	Options
	// Progress gets a line for each cell.
	Progress io.Writer

	databases databases
}

// Close stops the servers that cells have shared.
func (r *Runner) Close() { r.databases.stop() }

// Run gives each contestant a turn in each round, and starts each round with
// the next one. A cell that fails is part of the result; the error is ctx's.
func (r *Runner) Run(ctx context.Context, w Workload) (Result, error) {
	contestants := slices.DeleteFunc(slices.Clone(w.Contestants), func(c Contestant) bool { return r.SubjectOnly && c.Name != Subject })
	samples := map[string][]Sample{}
	var failures []Failure
	for round := range r.Rounds {
		for turn := range contestants {
			c := contestants[(round+turn)%len(contestants)]
			if c.Once && round > 0 {
				continue
			}
			start := time.Now()
			sample, err := r.runCell(ctx, w, c)
			if ctx.Err() != nil {
				return Result{}, context.Cause(ctx)
			}
			text := describe(w.Metrics, sample)
			if err != nil {
				failures = append(failures, Failure{c.Name, round + 1, err.Error()})
				text = "FAILED: " + err.Error()
			} else {
				samples[c.Name] = append(samples[c.Name], sample)
			}
			fmt.Fprintf(r.Progress, "%s round %d, %s (%.1f s): %s\n", w.ID, round+1, c.Name, time.Since(start).Seconds(), text)
		}
	}
	return summarise(w, samples, failures), nil
}

// grace is how long past its limit a cell has to say why it failed.
const grace = 2 * time.Second

func (r *Runner) runCell(ctx context.Context, w Workload, c Contestant) (_ Sample, err error) {
	limit := time.Duration(float64(cmp.Or(w.Limit, 15*time.Second)) * max(1, r.Scale))
	o := order{Workload: w.ID, Contestant: c.Name, Limit: limit, Options: r.Options}
	if c.Postgres != nil {
		var drop func() error
		if o.PostgresURL, drop, err = r.databases.create(c.Postgres); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, drop()) }()
	}
	cmd, err := cellCommand(o)
	if err != nil {
		return nil, err
	}
	// A cell that is killed cannot remove its servers' folders.
	scratch, err := os.MkdirTemp("", "lockstep-bench-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	var answer bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(cmd.Env, "TMPDIR="+scratch), &answer, r.Progress
	process, err := testenv.StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	defer process.Kill()
	select {
	case <-process.Done():
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(limit + grace):
		return nil, fmt.Errorf("stalled: killed after %v", limit+grace)
	}
	if err := process.Wait(); err != nil {
		return nil, err
	}
	var out outcome
	if err := json.Unmarshal(answer.Bytes(), &out); err != nil {
		return nil, fmt.Errorf("reading the cell's answer: %w", err)
	}
	if out.Error != "" {
		return nil, errors.New(out.Error)
	}
	return out.Sample, nil
}
