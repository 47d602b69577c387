package workflow

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A header is a run's record, as runs.lua describes it. Its phase is empty until the run begins.
type header struct {
	home                     *store.Partition
	phase, cause, key, graph string
	round, total, left       int
	began                    time.Time
	signals                  string
}

func parseHeader(home *store.Partition, text, signals string) header {
	f := store.Fields{Rest: text}
	return header{
		home: home, phase: f.Next(), cause: f.Next(), key: f.Next(), graph: f.Next(),
		round: int(f.Int()), total: int(f.Int()), left: int(f.Int()), began: f.Time(), signals: signals,
	}
}

// state returns the state of a run whose job is in a state.
func (h *header) state(job jobs.State) State {
	undoing := h.phase == "stopping" || h.phase == "undoing" || h.phase == "stuck"
	switch {
	case job == jobs.Dead && (undoing || h.phase == "running" || h.phase == "" && h.signals != ""):
		return Stuck
	case job == jobs.Dead:
		return Failed
	case job == jobs.Rejected && h.cause == string(TimedOut):
		return TimedOut
	case job == jobs.Expired:
		return Skipped
	case job.Ended():
		return State(job)
	case undoing:
		return Undoing
	case job == jobs.Running && h.phase == "running":
		return Running
	}
	return Waiting
}

func (c *Client) summary(ctx context.Context, id jobs.ID) (Summary, error) {
	job, err := c.job(ctx, id)
	if err != nil {
		return Summary{}, err
	}
	runs, _, err := c.summarize(ctx, job.Summary)
	if err != nil {
		return Summary{}, fmt.Errorf("run %q: %w", id, err)
	}
	return runs[0], nil
}

// summarize returns the runs of some jobs, and their headers.
func (c *Client) summarize(ctx context.Context, own ...jobs.Summary) ([]Summary, []header, error) {
	partitions, err := c.store.Open(ctx)
	if err != nil {
		return nil, nil, err
	}
	runs, headers, byHome := make([]Summary, len(own)), make([]header, len(own)), map[*store.Partition][]int{}
	for i, job := range own {
		home := job.ID.Home(partitions)
		byHome[home] = append(byHome[home], i)
	}
	for home, places := range byHome {
		rows, err := read(ctx, home, 2*len(places), func(n int) string {
			return store.Escape(string(own[places[n/2]].ID)) + [...]string{"", " !"}[n%2]
		})
		if err != nil {
			return nil, nil, err
		}
		var undoing []int
		for n, i := range places {
			headers[i] = parseHeader(home, rows[2*n], rows[2*n+1])
			if runs[i] = headers[i].summary(own[i]); runs[i].State == Undoing {
				undoing = append(undoing, i)
			}
		}
		if rows, err = read(ctx, home, len(undoing), func(n int) string { return headers[undoing[n]].key + " why" }); err != nil {
			return nil, nil, err
		}
		for n, i := range undoing {
			if why := strings.Split(rows[n], "\t"); len(why) > 1 {
				_ = json.Unmarshal([]byte(why[1]), &runs[i].Error) // phases.lua wrote it
			}
		}
	}
	return runs, headers, nil
}

func (h *header) summary(job jobs.Summary) Summary {
	s := Summary{
		ID: job.ID, Workflow: job.Kind, State: h.state(job.State), Enqueued: job.Enqueued, Started: h.began,
		Done: h.total - h.left, Total: h.total, Retries: max(h.round-1, 0), Preview: job.Preview,
	}
	if job.State.Ended() {
		s.Ended, s.Error = job.Since, job.Error
	}
	return s
}

// read returns n rows of a partition's runs, with "" for each that is not there.
func read(ctx context.Context, home *store.Partition, n int, name func(int) string) (rows []string, _ error) {
	names := make([]string, n)
	for i := range names {
		names[i] = name(i)
	}
	for chunk := range slices.Chunk(names, 2000) {
		values, err := home.Store.Redis.HMGet(ctx, home.Key(store.Runs), chunk...).Result()
		if err != nil {
			return nil, home.Store.ReadError(ctx, err)
		}
		for _, value := range values {
			row, _ := value.(string)
			rows = append(rows, row)
		}
	}
	return rows, nil
}
