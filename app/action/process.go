package action

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	defaultGrace = 5 * time.Second

	// linger is how long a program's children may take to finish after it.
	linger = time.Second
)

// A Process is a program to run in a process group of its own. No member of the
// group outlives Run, or this process, even if that is killed with SIGKILL.
type Process struct {
	Argv []string // the program is looked up in the PATH of Env
	Dir  string
	Env  []string // nil passes on this process's environment

	// A nil stream is /dev/null. If Stdin is this process's terminal, the program
	// has it while it runs, and receives Ctrl-C in place of this process.
	Stdin, Stdout, Stderr *os.File

	// Grace is the time from SIGTERM to SIGKILL. The default is 5 s.
	Grace time.Duration

	// Signals are passed on to the group while the program runs. It may be nil.
	Signals <-chan os.Signal

	// Lost reports whether the lock that the program runs under has been lost. It
	// is asked from when the context ends, and true brings SIGKILL at once.
	// It may be nil.
	Lost func() bool
}

// An ExitError says that a program ended without success.
type ExitError struct {
	Status int            // as a shell gives it: the exit code, or 128 plus the signal
	Signal syscall.Signal // 0 if the program exited
}

func (e *ExitError) Error() string {
	if e.Signal != 0 {
		return fmt.Sprintf("ended by signal %d (%s)", e.Signal, e.Signal)
	}
	return fmt.Sprintf("exit status %d", e.Status)
}

// Run runs the program to its end, and returns an *ExitError if that is not
// success. If ctx ends first, Run stops the group, and the error wraps ctx's cause
// as well as any *ExitError.
func (p Process) Run(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	cmd, err := p.command()
	if err != nil {
		return err
	}
	g, err := newGroup()
	if err != nil {
		return err
	}
	defer g.close()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.id()}
	defer lendTerminal(p.Stdin, p.Stdout, g.id())()

	// The program and its children inherit alive, so watch ends when they all have.
	watch, alive, err := os.Pipe()
	if err != nil {
		return err
	}
	defer closeAll(watch)
	cmd.ExtraFiles = []*os.File{alive}
	err = cmd.Start()
	if closeAll(alive); err != nil {
		return err
	}
	g.follow(cmd.Process.Pid)
	var result error
	exited, allGone := make(chan struct{}), make(chan struct{})
	go func() {
		result = exitError(cmd.Wait())
		close(exited)
		_, _ = io.Copy(io.Discard, watch)
		close(allGone)
	}()

	var stopped error
	if p.relay(ctx, g, exited) {
		p.await(ctx, allGone, linger)
	} else if stopped = context.Cause(ctx); !p.lost(ctx) {
		g.signal(syscall.SIGTERM)
		g.signal(syscall.SIGCONT) // a stopped process handles no signal
		p.await(ctx, allGone, cmp.Or(p.Grace, defaultGrace))
	}
	g.signal(syscall.SIGKILL)
	_ = cmd.Process.Kill() // it may have joined another group
	closeAll(watch)
	<-allGone
	if stopped != nil && result != nil {
		return fmt.Errorf("%w; %w", stopped, result)
	}
	return cmp.Or(stopped, result)
}

// relay passes signals on until the program exits, or until ctx ends: then it reports false.
func (p Process) relay(ctx context.Context, g *group, exited <-chan struct{}) bool {
	for {
		select {
		case s := <-p.Signals:
			g.signal(s.(syscall.Signal))
			g.signal(syscall.SIGCONT)
		case <-exited:
			return true
		case <-ctx.Done():
			return false
		}
	}
}

func (p Process) lost(ctx context.Context) bool { return ctx.Err() != nil && p.Lost != nil && p.Lost() }

// await waits for done, but no longer than limit or than the lock lasts.
func (p Process) await(ctx context.Context, done <-chan struct{}, limit time.Duration) {
	for timeout := time.After(limit); !p.lost(ctx); {
		select {
		case <-done:
			return
		case <-timeout:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (p Process) command() (*exec.Cmd, error) {
	if len(p.Argv) == 0 {
		return nil, errors.New("no program to run")
	}
	if _, err := os.Stat(cmp.Or(p.Dir, ".")); err != nil { // Start would blame the program
		return nil, fmt.Errorf("working folder: %w", err)
	}
	path, err := p.lookPath()
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{Path: path, Args: p.Argv, Dir: p.Dir, Env: p.Env}
	if p.Stdin != nil {
		cmd.Stdin = p.Stdin
	}
	if p.Stdout != nil {
		cmd.Stdout = p.Stdout
	}
	if p.Stderr != nil {
		cmd.Stderr = p.Stderr
	}
	return cmd, nil
}

// lookPath differs from exec.LookPath in using the program's PATH, not ours.
func (p Process) lookPath() (string, error) {
	name, search := p.Argv[0], os.Getenv("PATH")
	if strings.Contains(name, "/") {
		return name, nil
	}
	for _, variable := range p.Env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	for _, dir := range filepath.SplitList(search) {
		if !filepath.IsAbs(dir) {
			dir, _ = filepath.Abs(filepath.Join(p.Dir, dir))
		}
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
}

func exitError(err error) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return &ExitError{Status: 128 + int(status.Signal()), Signal: status.Signal()}
	}
	return &ExitError{Status: exit.ExitCode()}
}
