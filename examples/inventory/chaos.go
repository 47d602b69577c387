package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/lockstep-scheduler/lockstep/locking"
)

// replicaVariable makes a copy of this program one replica. Arguments would show the URLs' passwords to other users.
const replicaVariable = "INVENTORY_REPLICA"

// A brief is the value of replicaVariable.
type brief struct {
	Settings settings
	Node     string
}

// runReplica prints a line once it has started, and runs until its standard input ends.
func runReplica(ctx context.Context, encoded string) error {
	var b brief
	if err := json.Unmarshal([]byte(encoded), &b); err != nil {
		return fmt.Errorf("%s: %w", replicaVariable, err)
	}
	stop, err := b.Settings.startReplica(ctx, b.Node)
	if err != nil {
		return err
	}
	defer stop()
	fmt.Println("started")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// chaos runs replicas as processes, and strikes the one that holds the hot SKU.
type chaos struct {
	settings  settings
	locker    *locking.Locker
	processes map[string]*process
	strikes   int
}

type process struct {
	*exec.Cmd
	stdin  io.Closer
	resume *time.Timer // of its last pause
}

// start returns the function that stops whichever process has the name by then.
func (c *chaos) start(_ context.Context, node string) (stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(brief{c.settings, node})
	if err != nil {
		return nil, err
	}
	p := &process{Cmd: exec.Command(self)}
	p.Env, p.Stderr = append(os.Environ(), replicaVariable+"="+string(encoded)), os.Stderr
	if p.stdin, err = p.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.StdoutPipe()
	if err == nil {
		err = p.Start()
	}
	if err != nil {
		return nil, err
	}
	if !bufio.NewScanner(stdout).Scan() {
		return nil, fmt.Errorf("%s did not start: %w", node, p.Wait())
	}
	c.processes[node] = p
	return func() { c.processes[node].end(syscall.SIGCONT) }, nil
}

func (p *process) end(signal syscall.Signal) {
	if p.resume != nil {
		p.resume.Stop()
	}
	p.signal(signal)
	p.stdin.Close()
	_ = p.Wait() // it has printed any error of its own
}

func (p *process) signal(signal syscall.Signal) {
	_ = p.Process.Signal(signal) // fails only if it has ended
}

// strike kills and pauses by turns, 2 to 8 times spread over the sale.
func (c *chaos) strike(ctx context.Context, order int) error {
	total := min(max(c.settings.Orders/1000, 2), 8)
	if c.strikes == total || order < (c.strikes+1)*c.settings.Orders/(total+1) {
		return nil
	}
	node, why, err := c.victim(ctx)
	if err != nil {
		return err
	}
	p := c.processes[node]
	if c.strikes++; c.strikes%2 == 1 {
		fmt.Printf("chaos: kill -9 and restart %s%s\n", node, why)
		p.end(syscall.SIGKILL)
		_, err = c.start(ctx, node)
		return err
	}
	const pause = chaosLease * 3 / 2
	fmt.Printf("chaos: pause %s%s, for %v: past its lease\n", node, why, pause)
	p.signal(syscall.SIGSTOP)
	p.resume = time.AfterFunc(pause, func() { p.signal(syscall.SIGCONT) })
	return nil
}

// victim returns the replica that holds the most wanted key, or else the next in turn.
func (c *chaos) victim(ctx context.Context) (node, why string, err error) {
	contended, err := c.locker.Contended(ctx, 1)
	if len(contended) > 0 && len(contended[0].Holders) > 0 {
		// A random suffix tells one process of a name from the next.
		if node, _, _ = strings.Cut(contended[0].Holders[0].Node, "~"); c.processes[node] != nil {
			return node, ", which holds " + contended[0].Key, err
		}
	}
	return replicas[c.strikes%len(replicas)], "", err
}
