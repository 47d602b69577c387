package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/app/doctor"
)

func doctorCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check Redis, its persistence, the clocks, and that jobs and schedules have a node",
		Long: `Check Redis, its persistence and memory, the clocks, and that jobs and schedules have a node.
A problem keeps work from running, and makes the exit status 1. A warning is a risk.`,
		Example: `  scheduler doctor
  scheduler doctor --strict --json`,
		Args: takes(0, 0),
	}
	strict := cmd.Flags().Bool("strict", false, "exit with 1 after a warning too")
	cmd.RunE = g.connected(func(ctx context.Context, c *console, _ []string) error {
		findings, err := doctor.Examine(ctx, c.jobs, c.file)
		if err != nil {
			return err
		}
		c.report(findings, func() {
			c.align(mapped(findings, func(f doctor.Finding) []string { return []string{string(f.Level), f.Check, f.Text} }))
		})
		if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Level == doctor.Problem || *strict && f.Level != doctor.OK }) {
			return exitFailed
		}
		return nil
	})
	return g.reporting(cmd)
}
