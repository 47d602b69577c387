// Package doctor looks for what would keep a namespace's work from running, or lose it.
package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
)

const (
	mostSkew = 2 * time.Second
	// mostLate is how long a tick may be overdue: longer than a restart takes.
	mostLate = time.Minute
)

// A Level is how much a finding matters.
type Level string

// The levels of a finding.
const (
	OK      Level = "ok"
	Warning Level = "warning" // a risk, or something that a person has to attend to
	Problem Level = "problem" // work does not run
)

// A Finding is one thing that a check has to say.
type Finding struct {
	Level Level `json:"level"`
	// Check is redis, persistence, memory, nodes, clocks, queues or schedules.
	Check string `json:"check"`
	Text  string `json:"text"`
}

// Examine runs every check, and changes nothing. The file may be nil.
func Examine(ctx context.Context, client *jobs.Client, file *config.File) ([]Finding, error) {
	e := &exam{client: client, file: file}
	if file == nil {
		e.file = new(config.File)
	}
	for _, check := range []func(context.Context) error{e.servers, e.nodes, e.queues, e.schedules} {
		if err := check(ctx); err != nil {
			return nil, fmt.Errorf("examine the namespace: %w", err)
		}
	}
	return e.findings, nil
}

type exam struct {
	client   *jobs.Client
	file     *config.File
	now      time.Time // by Redis's clock
	skew     time.Duration
	findings []Finding
}

func (e *exam) add(level Level, check, format string, args ...any) {
	e.findings = append(e.findings, Finding{level, check, fmt.Sprintf(format, args...)})
}

// pass adds a good finding if the check has made no other.
func (e *exam) pass(check, format string, args ...any) {
	if !slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Check == check }) {
		e.add(OK, check, format, args...)
	}
}

func (e *exam) nodes(ctx context.Context) error {
	nodes, err := e.client.Nodes(ctx)
	if err != nil {
		return err
	}
	live := map[string]int{}
	for _, node := range nodes {
		if !node.Draining {
			live[node.Name]++
		}
	}
	if len(live) == 0 {
		e.add(Warning, "nodes", "No node is running in namespace %q, so no job or tick will.", e.client.Locker().Store().Namespace)
	}
	for _, name := range slices.Sorted(maps.Keys(e.file.Jobs)) {
		if node := e.file.Jobs[name].Nodes; node != "" && node != config.AllNodes && live[node] == 0 {
			e.add(Warning, "nodes", "Job %q runs only on %q, and no live node has that name.", name, node)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(live)) {
		if live[name] > 1 {
			e.add(Warning, "nodes", "%d nodes are called %q, and count as one for jobs with `nodes`: set LOCKSTEP_NODE.", live[name], name)
		}
	}
	e.pass("nodes", "Live nodes: %d.", len(nodes))

	for _, node := range append(nodes, jobs.Node{Name: "this machine", Skew: e.skew}) {
		if node.Skew.Abs() > mostSkew {
			e.add(Warning, "clocks", "The clock of %s is %v off Redis's, by which leases and ticks go.", node.Name, node.Skew.Abs().Round(time.Second))
		}
	}
	e.pass("clocks", "All are within %v of Redis's.", mostSkew)
	return nil
}

func (e *exam) queues(ctx context.Context) error {
	queues, err := e.client.Queues(ctx)
	for _, q := range queues {
		if q.Paused {
			e.add(Warning, "queues", "Queue %q is paused. Waiting jobs: %d.", q.Name, waiting(q.Counts))
		}
		if n := waiting(q.Counts); n > 0 && q.Nodes == 0 {
			e.add(Problem, "queues", "Queue %q has no worker. Waiting jobs: %d.", q.Name, n)
		}
		for _, kind := range q.Kinds {
			if n := waiting(kind.Counts); n > 0 && kind.Nodes == 0 && q.Nodes > 0 {
				e.add(Problem, "queues", "No worker of queue %q has a handler for %q. Waiting jobs: %d.", q.Name, kind.Name, n)
			}
		}
		if n := q.Counts[jobs.Dead]; n > 0 {
			e.add(Warning, "queues", "Queue %q has dead jobs to retry or delete: %d.", q.Name, n)
		}
	}
	e.pass("queues", "Every waiting job has a worker.")
	return err
}

func waiting(c jobs.Counts) int { return c[jobs.Queued] + c[jobs.Parked] + c[jobs.Delayed] }

func (e *exam) schedules(ctx context.Context) error {
	var paused, overdue []string
	for query := (cron.Query{Limit: 1000}); ; {
		page, err := cron.NewClient(e.client).List(ctx, query)
		if err != nil {
			return err
		}
		for _, s := range page.Schedules {
			if s.Paused {
				paused = append(paused, s.Name)
			} else if len(s.Next) > 0 && e.now.Sub(s.Next[0]) > mostLate {
				overdue = append(overdue, s.Name)
			}
		}
		if query.After = page.Next; page.Next != "" {
			continue
		}
		if len(overdue) > 0 {
			e.add(Problem, "schedules", "No node fires the ticks of %s.", some(overdue))
		}
		if len(paused) > 0 {
			e.add(Warning, "schedules", "Paused: %s.", some(paused))
		}
		e.pass("schedules", "None of %d is overdue or paused.", page.Total)
		return nil
	}
}

func some(names []string) string {
	if len(names) > 1 {
		return fmt.Sprintf("%q and %d more", names[0], len(names)-1)
	}
	return fmt.Sprintf("%q", names[0])
}
