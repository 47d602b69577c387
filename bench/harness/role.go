package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

const roleVariable = "LOCKSTEP_BENCH_ROLE"

var roles = map[string]func(argument []byte) error{}

// Role registers a function to be run in a copy of this program, and returns
// the function that makes the command for such a copy. The argument travels as
// JSON. Call it to initialise a package-level variable.
func Role[A any](name string, play func(context.Context, A) error) func(A) (*exec.Cmd, error) {
	roles[name] = func(encoded []byte) error {
		var argument A
		if err := json.Unmarshal(encoded, &argument); err != nil {
			return err
		}
		return play(context.Background(), argument)
	}
	return func(argument A) (*exec.Cmd, error) {
		encoded, err := json.Marshal(argument)
		if err != nil {
			return nil, err
		}
		program, err := os.Executable()
		if err != nil {
			return nil, err
		}
		cmd := exec.Command(program, string(encoded))
		cmd.Env = append(os.Environ(), roleVariable+"="+name)
		return cmd, nil
	}
}

// Serve comes first in main. In a copy started for a cell or a [Role], it does
// that work and exits. Elsewhere it returns at once.
func Serve(workloads []Workload) {
	play, ok := roles[os.Getenv(roleVariable)]
	if !ok {
		return
	}
	served = workloads
	if err := play([]byte(os.Args[1])); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Start takes what a [Role]'s function returned, runs the command until the
// cell ends, and returns once it has printed a line to say that it is ready.
func (c *Cell) Start(cmd *exec.Cmd, err error) (*testenv.Process, error) {
	if err != nil {
		return nil, err
	}
	process, err := testenv.StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	c.Defer(process.Kill)
	return process, process.Await("a first line", func() bool { return strings.Contains(process.Output(), "\n") })
}
