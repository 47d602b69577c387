package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

const childVariable = "LOCKSTEP_TEST_CHILD"

var children = map[string]func(args []string) error{}

// Child registers a function to be run in a copy of the test binary, where it
// can be killed or paused, and returns the function that starts such a copy.
// Call it to initialise a package-level variable, in a package that uses [Main].
// The copy exits when run returns, with status 1 after an error.
func Child(name string, run func(args []string) error) func(t testing.TB, args ...string) *Process {
	children[name] = run
	return func(t testing.TB, args ...string) *Process {
		t.Helper()
		if os.Getenv(childVariable) != "" {
			t.Fatal("a child process is running tests: TestMain must call testenv.Main")
		}
		self, err := os.Executable()
		Check(t, err)
		cmd := exec.Command(self, args...)
		cmd.Env = append(os.Environ(), childVariable+"="+name, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
		return NewProcess(t, cmd)
	}
}

func runChild() {
	name := os.Getenv(childVariable)
	if name == "" {
		return
	}
	if err := children[name](os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
