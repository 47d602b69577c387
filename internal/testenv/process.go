package testenv

import (
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A Process is a running program. On Linux it dies with the process that started it.
type Process struct {
	cmd    *exec.Cmd
	output output
	done   chan struct{}
	err    error // set before done is closed
}

// StartProcess starts cmd. What it prints is kept for [Process.Output], unless
// cmd sends that stream elsewhere.
func StartProcess(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	for _, stream := range []*io.Writer{&cmd.Stdout, &cmd.Stderr} {
		if *stream == nil {
			*stream = &p.output
		}
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	dieWithParent(cmd.SysProcAttr)
	cmd.WaitDelay = time.Second // its own children may keep the output open
	started := make(chan error)
	go func() {
		// To Linux the parent is the thread, so that must last as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// NewProcess starts cmd and kills it when the test ends. If the test has
// failed, it logs what the process printed.
func NewProcess(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := StartProcess(cmd)
	Check(t, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			output := p.Output()
			t.Logf("%s printed:\n%s", cmd, output[max(0, len(output)-16<<10):])
		}
	})
	return p
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9. It returns once the process has ended.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Pause freezes the process until [Process.Resume].
func (p *Process) Pause() {
	p.Signal(syscall.SIGSTOP)
	_ = Await("the process to stop", func() bool { return p.ended() || isStopped(p.PID()) })
}

// Resume lets a paused process go on.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end and returns what [exec.Cmd.Wait] did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Output returns what the process has printed so far, on both streams.
func (p *Process) Output() string { return p.output.String() }

// Await polls until ready reports true. It gives up, with the output in the
// error, when the process ends or after [Patience].
func (p *Process) Await(what string, ready func() bool) error {
	var ok bool
	err := Await(what, func() bool {
		ended := p.ended()
		ok = ready()
		return ok || ended
	})
	if ok {
		return nil
	}
	if err == nil {
		err = fmt.Errorf("%s ended (%v) while waiting for: %s", p.cmd.Path, p.cmd.ProcessState, what)
	}
	return fmt.Errorf("%w\n%s", err, p.Output())
}

// AwaitOutput waits until the process has printed text.
func (p *Process) AwaitOutput(t testing.TB, text string) {
	t.Helper()
	Check(t, p.Await("the output "+text, func() bool { return strings.Contains(p.Output(), text) }))
}

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}
