// Scheduler runs the jobs, schedules and workflows of a config.yaml, and lets an
// operator look into any application built on Lockstep.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
)

func main() {
	logging.Disable() // go-redis would repeat on standard error what the errors say
	os.Exit(execute())
}

// execute runs the command line, reports its error and returns the exit status.
func execute() int {
	g := new(globals)
	cmd, err := newRoot(g).ExecuteContextC(context.Background())
	if _, silent := err.(exitStatus); err == nil || silent { //nolint:errorlint // a wrapped one comes with a message
		return statusOf(err)
	}
	if !g.parsed {
		err = misuse("%s\nSee \"%s --help\".", strings.TrimSpace(err.Error()), cmd.CommandPath())
	}
	fmt.Fprintln(os.Stderr, plainLines(err.Error()))
	return statusOf(err)
}

// globals are the flags that many commands take.
type globals struct {
	config string
	json   bool
	parsed bool // cobra has accepted the command line
}

func newRoot(g *globals) *cobra.Command {
	root := &cobra.Command{
		Use:   "scheduler",
		Short: "Run and operate Lockstep's jobs, schedules, workflows and locks",
		Example: `  scheduler run
  scheduler enqueue greet '{"name": "Ada"}' --wait
  scheduler jobs list --state parked
  scheduler lock backup -- ./backup.sh`,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			g.parsed = err == nil
			return err
		},
	}
	root.PersistentFlags().StringVar(&g.config, "config", cmp.Or(os.Getenv("LOCKSTEP_CONFIG"), "config.yaml"),
		"the configuration `FILE`; LOCKSTEP_CONFIG sets the default")
	cobra.CheckErr(root.MarkPersistentFlagFilename("config", "yaml", "yml"))
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	section("Run:", runCommand(g), enqueueCommand(g), lockCommand(g))
	section("Inspect and control:", jobsCommand(g), queuesCommand(g), cronCommand(g), locksCommand(g), workflowsCommand(g), nodesCommand(g))
	section("Check:", validateCommand(g), doctorCommand(g), versionCommand(g))
	return root
}

// family returns a command that only has subcommands, which all take --json.
func (g *globals) family(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, SuggestionsMinimumDistance: 2,
		// A misspelt subcommand should be the error, not the flags that follow it.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q: did you mean %q?", args[0], near[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return g.reporting(cmd)
}

// reporting gives a command the flag --json.
func (g *globals) reporting(cmd *cobra.Command) *cobra.Command {
	cmd.PersistentFlags().BoolVar(&g.json, "json", false, "print JSON")
	return cmd
}
