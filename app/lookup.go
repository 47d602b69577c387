package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
)

var (
	// ErrUnknown means that a name is probably misspelt.
	ErrUnknown = errors.New("neither the file nor a node knows it")
	// ErrUnchecked means that there is nothing to check a name against.
	ErrUnchecked = errors.New("no node is running to confirm the name, so it waits for one that has a handler")
)

// internalSuffix ends the kind of the jobs that a workflow makes for itself.
const internalSuffix = ".internal"

// Names returns the jobs, each with its queue, and the workflows that the file
// has, that a live node runs, or that have run before.
func Names(ctx context.Context, client *jobs.Client, file *config.File) (kinds map[string]string, workflows []string, _ error) {
	nodes, err := client.Nodes(ctx)
	if err != nil {
		return nil, nil, err
	}
	queues, err := client.Queues(ctx)
	kinds, workflows = map[string]string{}, slices.Collect(maps.Keys(file.Workflows))
	// Each source is surer of a job's queue than the one before.
	for _, node := range nodes {
		for _, kind := range node.Kinds {
			if kinds[kind] = mainQueue(node); slices.Contains(node.Kinds, kind+internalSuffix) {
				workflows = append(workflows, kind)
			}
		}
	}
	most := map[string]int{}
	for _, queue := range queues {
		for _, kind := range queue.Kinds {
			ran := kind.Counts[jobs.Running] + kind.Totals[jobs.Succeeded] + kind.Totals[jobs.Rejected] + kind.Totals[jobs.Dead]
			if ran > 0 && queue.Name == workflow.Queue {
				workflows = append(workflows, kind.Name)
			} else if ran > most[kind.Name] && (kind.Nodes > 0 || len(nodes) == 0) {
				kinds[kind.Name], most[kind.Name] = queue.Name, ran
			}
		}
	}
	for _, name := range workflows {
		delete(kinds, name)
		delete(kinds, name+internalSuffix)
	}
	for name, entry := range file.Jobs {
		if d, _ := Definition(file, name); !entry.DeclaredInGo() || entry.Queue != "" || entry.Nodes != "" || kinds[name] == "" {
			kinds[name] = d.Queue
		}
	}
	slices.Sort(workflows)
	return kinds, slices.Compact(workflows), err
}

// mainQueue returns a queue from which a node would run any of its jobs.
func mainQueue(node jobs.Node) (name string) {
	for _, queue := range node.Queues {
		if queue.Name == jobs.DefaultQueue || name == "" && !strings.HasPrefix(queue.Name, workflow.Queue) {
			name = queue.Name
		}
	}
	return cmp.Or(name, jobs.DefaultQueue)
}

// Lookup is [Definition] for a name that a person has typed. It also finds the queue
// of a job declared in Go. After [ErrUnknown] or [ErrUnchecked] the definition can still be used.
func Lookup(ctx context.Context, client *jobs.Client, file *config.File, name string) (jobs.Definition[json.RawMessage, json.RawMessage], error) {
	d, found := Definition(file, name)
	if found && !file.Jobs[name].DeclaredInGo() {
		return d, nil
	}
	kinds, workflows, err := Names(ctx, client, file)
	switch d.Queue = kinds[name]; {
	case err != nil || d.Queue != "":
		return d, err
	case slices.Contains(workflows, name):
		return d, fmt.Errorf("%q is a workflow, not a job: start a run of it", name)
	}
	return d, unknown("job", name, slices.Sorted(maps.Keys(kinds)), len(workflows))
}

// LookupWorkflow checks the name of a workflow as [Lookup] does that of a job.
func LookupWorkflow(ctx context.Context, client *jobs.Client, file *config.File, name string) error {
	kinds, workflows, err := Names(ctx, client, file)
	if err != nil || slices.Contains(workflows, name) {
		return err
	}
	return unknown("workflow", name, workflows, len(kinds))
}

func unknown(what, name string, known []string, others int) error {
	if len(known)+others == 0 {
		return fmt.Errorf("%s %q: %w", what, name, ErrUnchecked)
	}
	for _, near := range known {
		if levenshtein.ComputeDistance(strings.ToLower(near), strings.ToLower(name)) <= min(2, len(near)/2) {
			return fmt.Errorf("%s %q: %w: did you mean %q?", what, name, ErrUnknown, near)
		}
	}
	return fmt.Errorf("%s %q: %w", what, name, ErrUnknown)
}
