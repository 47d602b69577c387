package main

import (
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/app"
)

func runCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the file's jobs, schedules and workflows, and the dashboard",
		Long: `Run the file's jobs, schedules and workflows until SIGINT or SIGTERM, and then
give running jobs the time set by "drain". A second SIGINT ends it at once.
SIGHUP reloads the file.`,
		Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			go exitOnSecondInterrupt()
			node := fx.New(app.FromFile(g.config), fx.Decorate(withDashboard))
			node.Wait() // catches signals from now on, so that one during the start still brings a drain
			node.Run()
		},
	}
}

// withDashboard serves the dashboard even if the file names no address for it.
func withDashboard(c app.Config) app.Config {
	c.AdminListen = c.File.Admin.Listen
	return c
}

func exitOnSecondInterrupt() {
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt)
	<-interrupts
	<-interrupts
	os.Exit(130) // as a shell reports SIGINT
}
