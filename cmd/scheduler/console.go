package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// A console is what a command works with: the file, its namespace and the terminal.
type console struct {
	*printer
	cmd       *cobra.Command
	file      *config.File
	jobs      *jobs.Client
	locks     *locking.Locker
	cron      *cron.Client
	workflows *workflow.Client
}

// connected returns the body of a command that needs Redis.
func (g *globals) connected(run func(ctx context.Context, c *console, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		file, err := config.Inspect(g.config)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w\nName the file with --config or LOCKSTEP_CONFIG. It needs only the application's redis.url and namespace", err)
		} else if err != nil {
			return err
		}
		client, disconnect, err := app.Connect(cmd.Context(), file)
		if err != nil {
			return err
		}
		defer disconnect()
		c := &console{newPrinter(cmd, g.json), cmd, file, client, client.Locker(), cron.NewClient(client), workflow.NewClient(client)}
		return c.finish(run(cmd.Context(), c, args))
	}
}

// each returns the body of a command that does one thing to each of its
// arguments. One that fails does not keep it from the others.
func (g *globals) each(done string, act func(ctx context.Context, c *console, name string) error) func(*cobra.Command, []string) error {
	return g.connected(func(ctx context.Context, c *console, names []string) error {
		return c.each(names, done, func(name string) error { return act(ctx, c, name) })
	})
}

func (c *console) each(names []string, done string, act func(name string) error) error {
	var errs []error
	changed := []string{}
	for _, name := range names {
		err := act(name)
		if err == nil {
			changed = append(changed, name)
		} else if errs = append(errs, err); errors.Is(err, locking.ErrUnavailable) {
			break
		}
	}
	c.report(map[string][]string{"changed": changed}, func() {
		for _, name := range changed {
			c.line(done, name)
		}
	})
	return errors.Join(errs...)
}

// complete offers what a function finds in Redis for an argument or a flag.
func (g *globals) complete(find func(ctx context.Context, c *console, prefix string) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) (found []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Second)
		defer cancel()
		cmd.SetContext(ctx)
		_ = g.connected(func(ctx context.Context, c *console, _ []string) (err error) { // a shell has no place for an error
			found, err = find(ctx, c, prefix)
			return err
		})(cmd, nil)
		found = slices.DeleteFunc(found, func(name string) bool { return !strings.HasPrefix(name, prefix) || plain(name) != name })
		slices.Sort(found)
		return slices.Compact(found), cobra.ShellCompDirectiveNoFileComp
	}
}

// firstOnly keeps a completion to a command's first argument.
func firstOnly(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}

func mapped[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}

// interruptible returns a context that SIGINT, SIGTERM and SIGHUP end, with a cause
// that has a shell's exit status. It is for work that has to tidy up or say how far it came.
func interruptible(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	signals, stopped, done := catch(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		select {
		case s := <-signals:
			cancel(interruption(s))
		case <-stopped:
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(stopped)
		<-done
	}
}

func interruption(s os.Signal) error {
	return (exitSignal + exitStatus(s.(syscall.Signal))).errorf("stopped by a signal (%v)", s)
}

// catch returns a channel of some signals, less those that the caller has had ignored, as nohup does.
func catch(signals ...os.Signal) chan os.Signal {
	caught := make(chan os.Signal, len(signals))
	for _, s := range signals {
		if !signal.Ignored(s) {
			signal.Notify(caught, s)
		}
	}
	return caught
}

// largestPage is what the library's lists allow.
const largestPage = 1000

// collect reads pages until it has limit items, or all if that is 0, and reports whether there may be more.
func collect[T any](c *console, limit uint, page func(cursor string, size int) ([]T, string, error)) (items []T, more bool, _ error) {
	items = []T{}
	for cursor := ""; ; {
		size := uint(largestPage)
		if limit > 0 {
			size = min(size, limit-uint(len(items)))
		}
		found, next, err := page(cursor, int(size))
		if err != nil {
			return nil, false, err
		}
		if items = append(items, found...); limit > 0 && uint(len(items)) >= limit {
			return items[:limit], next != "" || uint(len(items)) > limit, nil
		}
		if cursor = next; next == "" {
			return items, false, nil
		}
		c.progress("Searching: %d found", len(items))
	}
}
