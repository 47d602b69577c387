package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/app/action"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func lockCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lock [flags] KEY... -- COMMAND...",
		Short: "Run a command while holding keys: flock across machines",
		Long: `Run a command while holding some keys, in line with jobs and programs that want them.
It waits for ever unless told otherwise.

The command has this program's input, output and signals, and the first key's token in
LOCKSTEP_TOKEN. Its process group is killed if the hold is lost or this program dies.

The exit status is the command's, or 75 if the keys were busy, or 76 if the hold was lost.`,
		Example: `  scheduler lock backup -- ./backup.sh
  scheduler lock --wait 0 backup -- ./backup.sh    # like flock -n
  scheduler lock --wait 5m --shared catalog -- sh -c 'pg_dump shop | gzip > shop.gz'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash < 1 || dash == len(args) {
				return errors.New("lock takes one or more keys, then --, then the command")
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	wait, atLeast := locking.Forever, time.Duration(0)
	durationFlag(cmd, &wait, "wait", "give up after this `DURATION`; 0 gives up at once")
	durationFlag(cmd, &atLeast, "at-least", "keep the keys for this `DURATION` even if the command ends sooner")
	shared := cmd.Flags().Bool("shared", false, "hold the keys beside other shared holders")
	permits := cmd.Flags().Int("permits", 0, "be one of at most `N` holders of each key")
	cmd.MarkFlagsMutuallyExclusive("shared", "permits")
	cmd.RunE = g.connected(func(ctx context.Context, c *console, args []string) error {
		keys, argv := args[:cmd.ArgsLenAtDash()], args[cmd.ArgsLenAtDash():]
		request := locking.Exclusive(keys...)
		if *shared {
			request = locking.Shared(keys...)
		} else if cmd.Flags().Changed("permits") {
			request = locking.Permits(*permits, keys...)
		}
		// The label leaves out the command's arguments, which may be secret.
		request = request.Wait(cmp.Or(wait, locking.NoWait)).AtLeast(atLeast).Named("lock " + filepath.Base(argv[0]))
		return c.runLocked(ctx, request, keys[0], argv)
	})
	return cmd
}

func (c *console) runLocked(ctx context.Context, request locking.Request, firstKey string, argv []string) error {
	waiting, granted := interruptible(ctx)
	notice := time.AfterFunc(time.Second, func() {
		if c.terminal {
			_, _ = os.Stderr.WriteString("Waiting for " + quoted(firstKey) + "...\n")
		}
	})
	hold, err := c.locks.Acquire(waiting, request)
	notice.Stop()
	// A suspended holder would lose its keys while the command went on, so SIGTSTP is caught too.
	signals := catch(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP)
	defer signal.Stop(signals)
	if granted(); err != nil {
		return err
	}
	err = action.Process{
		Argv: argv, Env: append(os.Environ(), "LOCKSTEP_TOKEN="+strconv.FormatInt(hold.Token(firstKey), 10)),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		Signals: signals, Lost: func() bool { return hold.Err() != nil },
	}.Run(hold.Context())
	// Any other failure to release heals when the lease ends.
	if lost := hold.Release(ctx); errors.Is(lost, locking.ErrLost) {
		return exitLost.errorf("%s no longer has its keys, and was ended if it still ran: %w", argv[0], lost)
	}
	switch exit, ran := errors.AsType[*action.ExitError](err); {
	case ran:
		return exitStatus(exit.Status)
	case err == nil || waiting.Err() != nil:
		return err
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist):
		return exitNoProgram.errorf("%w", err)
	}
	return exitCannotRun.errorf("%w", err)
}
