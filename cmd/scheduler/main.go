// Scheduler runs the jobs, schedules and workflows of a config.yaml, and lets an
// operator look into any application built on Lockstep.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
)

func main() {
	logging.Disable() // go-redis would repeat on standard error what the errors say
	err := newRoot().ExecuteContext(context.Background())
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// An exitStatus ends the program with no further message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// globals are the flags that every command takes.
type globals struct {
	config string
}

func newRoot() *cobra.Command {
	g := new(globals)
	root := &cobra.Command{
		Use:           "scheduler",
		Short:         "Run and operate Lockstep's jobs, schedules, workflows and locks",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&g.config, "config", "config.yaml", "the configuration `FILE`")
	cobra.CheckErr(root.MarkPersistentFlagFilename("config", "yaml", "yml"))
	root.AddCommand(
		runCommand(g),
		validateCommand(g),
		versionCommand(),
	)
	return root
}
