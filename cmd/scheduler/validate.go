package main

import (
	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/app/config"
)

func validateCommand(g *globals) *cobra.Command {
	return g.reporting(&cobra.Command{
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
			p := newPrinter(cmd, g.json)
			p.report(map[string]int{"jobs": len(file.Jobs), "workflows": len(file.Workflows)}, func() {
				p.line("%s is valid (jobs: %d, workflows: %d)", g.config, len(file.Jobs), len(file.Workflows))
			})
			return p.finish(nil)
		},
	})
}
