package workflow

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// searchTime is how long one call looks for runs before it returns what it has.
const searchTime = 100 * time.Millisecond

// A Query selects runs. A field that is empty lets all pass.
type Query struct {
	Workflow string `json:"workflow,omitzero"`
	State    State  `json:"state,omitzero"`
	// Text is looked for, in any case, in a run's ID, keys, error and input of up to 2 KiB.
	Text string `json:"text,omitzero"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitzero"`
	// Limit is the size of a page. The default is 50, and the most is 1,000.
	Limit int `json:"limit,omitzero"`
}

// A Page is part of a list of runs.
type Page struct {
	Runs []Summary `json:"runs"`
	// Next is the cursor of the next page. It is empty at the end, and only then:
	// a search that finds few runs among many gives short or empty pages.
	Next string `json:"next,omitzero"`
}

// jobStates has the states that a run's job can be in, by the state of the run.
var jobStates = map[State][]jobs.State{
	"":        {""},
	Waiting:   {jobs.Parked, jobs.Queued, jobs.Delayed, jobs.Running},
	Running:   {jobs.Running},
	Undoing:   {jobs.Running, jobs.Parked, jobs.Queued, jobs.Delayed},
	Stuck:     {jobs.Dead},
	Succeeded: {jobs.Succeeded},
	Rejected:  {jobs.Rejected},
	TimedOut:  {jobs.Rejected},
	Cancelled: {jobs.Cancelled},
	Failed:    {jobs.Dead},
	Skipped:   {jobs.Skipped, jobs.Expired},
}

// List returns runs in the order of [jobs.Client.List]: those under way, those
// that wait, and those that have ended, the latest first. A bad query gives [jobs.ErrBadFilter].
func (c *Client) List(ctx context.Context, q Query) (Page, error) {
	states, known := jobStates[q.State]
	if !known {
		return Page{}, fmt.Errorf("list runs: %w: the state %q is not one of %v", jobs.ErrBadFilter, q.State, States())
	}
	var cursor string
	if q.Cursor != "" {
		state, rest, whole := strings.Cut(q.Cursor, ".")
		i := slices.Index(states, jobs.State(state))
		if !whole || i < 0 {
			return Page{}, fmt.Errorf("list runs: %w: the cursor is not one of this list", jobs.ErrBadFilter)
		}
		states, cursor = states[i:], rest
	}
	page, limit := Page{Runs: []Summary{}}, cmp.Or(q.Limit, 50)
	for began := time.Now(); ; {
		filter := jobs.Filter{Queue: Queue, Kind: q.Workflow, State: states[0], Text: q.Text}
		found, err := c.jobs.List(ctx, filter, cursor, limit-len(page.Runs))
		if err != nil {
			return Page{}, err
		}
		runs, _, err := c.summarize(ctx, found.Jobs...)
		if err != nil {
			return Page{}, fmt.Errorf("list runs: %w", err)
		}
		page.Runs = append(page.Runs, slices.DeleteFunc(runs, func(r Summary) bool { return q.State != "" && r.State != q.State })...)
		if cursor = found.Next; cursor == "" {
			if states = states[1:]; len(states) == 0 {
				return page, nil
			}
		}
		if len(page.Runs) == limit || time.Since(began) > searchTime {
			page.Next = string(states[0]) + "." + cursor
			return page, nil
		}
	}
}
