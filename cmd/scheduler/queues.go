package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

func queuesCommand(g *globals) *cobra.Command {
	return g.family("queues", "List, pause and resume queues",
		&cobra.Command{
			Use:   "list",
			Short: "List the queues with their jobs and workers",
			Long: `List the queues with their jobs and workers. Queued jobs wait for a worker, and
OLDEST is the longest such wait. Parked jobs wait for keys, delayed ones for a time.`,
			Example: "  scheduler queues list",
			Args:    takes(0, 0),
			RunE:    g.connected(listQueues),
		},
		&cobra.Command{
			Use:               "pause QUEUE...",
			Short:             "Have no node start a queue's jobs; running ones go on, and new ones are accepted",
			Example:           "  scheduler queues pause default default@web1",
			Args:              takes(1, -1),
			ValidArgsFunction: g.complete(queueNames),
			RunE: g.each("Paused queue %s.", func(ctx context.Context, c *console, name string) error {
				if err := c.checkQueue(ctx, name); err != nil {
					return err
				}
				return c.jobs.Pause(ctx, name)
			}),
		},
		&cobra.Command{
			Use:               "resume QUEUE...",
			Short:             "End a queue's pause",
			Example:           "  scheduler queues resume default",
			Args:              takes(1, -1),
			ValidArgsFunction: g.complete(queueNames),
			RunE: g.each("Resumed queue %s.", func(ctx context.Context, c *console, name string) error {
				if err := c.checkQueue(ctx, name); err != nil {
					return err
				}
				return c.jobs.Resume(ctx, name)
			}),
		},
	)
}

func listQueues(ctx context.Context, c *console, _ []string) error {
	queues, err := c.jobs.Queues(ctx)
	if err != nil {
		return err
	}
	list(c.printer, "queues", queues, false, "QUEUE STATE RUNNING QUEUED PARKED DELAYED DEAD OLDEST NODES SLOTS", func(q jobs.QueueInfo) []string {
		state := "active"
		if q.Paused {
			state = "paused"
		} else if q.Nodes == 0 {
			state = "no-worker"
		}
		counts := mapped([]jobs.State{jobs.Running, jobs.Queued, jobs.Parked, jobs.Delayed, jobs.Dead}, func(s jobs.State) string { return count(q.Counts[s]) })
		return slices.Concat([]string{q.Name, state}, counts, []string{when(q.Oldest > 0, span(q.Oldest)), count(q.Nodes), count(q.Slots)})
	})
	return nil
}

// checkQueue keeps a misspelt name from passing for a pause.
func (c *console) checkQueue(ctx context.Context, name string) error {
	known, err := queueNames(ctx, c, "")
	if err == nil && !slices.Contains(known, name) {
		return exitNotFound.errorf("no such queue %q: neither the file, a node nor a job names it", name)
	}
	return err
}

func queueNames(ctx context.Context, c *console, _ string) ([]string, error) {
	queues, err := c.jobs.Queues(ctx)
	names := append(mapped(queues, func(q jobs.QueueInfo) string { return q.Name }), jobs.DefaultQueue)
	for _, job := range c.file.Jobs {
		if job.Queue != "" {
			names = append(names, job.Queue)
		}
	}
	return slices.AppendSeq(names, maps.Keys(c.file.Queues)), err
}

func nodesCommand(g *globals) *cobra.Command {
	cmd := g.family("nodes", "List the live nodes", &cobra.Command{
		Use:   "list",
		Short: "List the live nodes",
		Long: `List the live nodes, with the busy and all slots of each queue. SKEW is how far
a node's clock is ahead of Redis's. A node that dies is listed for up to 10 s.`,
		Example: "  scheduler nodes list",
		Args:    takes(0, 0),
		RunE:    g.connected(listNodes),
	})
	cmd.RunE, cmd.FParseErrWhitelist.UnknownFlags = g.connected(listNodes), false
	return cmd
}

func listNodes(ctx context.Context, c *console, _ []string) error {
	nodes, err := c.jobs.Nodes(ctx)
	if err != nil {
		return err
	}
	list(c.printer, "live nodes", nodes, false, "NODE ID STATE UP SKEW KINDS QUEUES", func(n jobs.Node) []string {
		state := "running"
		if n.Draining {
			state = "draining"
		}
		queues := mapped(n.Queues, func(q jobs.QueueUse) string { return fmt.Sprintf("%s %d/%d", q.Name, q.Busy, q.Slots) })
		return []string{n.Name, n.ID, state, span(n.Clock.Sub(n.Started)), span(n.Skew), count(len(n.Kinds)), strings.Join(queues, ", ")}
	})
	return nil
}
