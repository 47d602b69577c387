package main

import (
	"github.com/spf13/cobra"
	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/app"
)

func runCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the file's jobs, schedules and workflows",
		Long: `Run the file's jobs, schedules and workflows until SIGINT or SIGTERM, and then
give running jobs the time set by "drain". SIGHUP reloads the file.`,
		Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			node := fx.New(app.FromFile(g.config))
			node.Wait() // catches signals from now on, so that one during the start still brings a drain
			node.Run()
		},
	}
}
