package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/app/config"
)

func validateCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "validate",
		Short: "Check the file, without reaching Redis",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			file, err := config.Load(g.config)
			if err != nil {
				return err
			}
			if err := app.Validate(file, app.NewLogger(config.Log{Format: "text"})); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid (jobs: %d, workflows: %d)\n", g.config, len(file.Jobs), len(file.Workflows))
			return err
		},
	}
}
