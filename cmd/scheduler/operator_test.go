package main

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// An answer is what came of a command.
type answer struct {
	t              *testing.T
	args           []string
	stdout, stderr string
	status         int
}

// feed runs a command to its end with some standard input.
func (s *site) feed(input string, args ...string) answer {
	s.t.Helper()
	var stdout, stderr strings.Builder
	cmd := s.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	process := testenv.NewProcess(s.t, cmd)
	status := statusAtEnd(s.t, process)
	return answer{s.t, args, stdout.String(), stderr.String(), status}
}

func statusAtEnd(t *testing.T, process *testenv.Process) int {
	t.Helper()
	testenv.Receive(t, process.Done())
	if exit, ok := process.Wait().(*exec.ExitError); ok { //nolint:errorlint // as exec returns it
		return exit.ExitCode()
	}
	return 0
}

func (s *site) do(args ...string) answer {
	s.t.Helper()
	return s.feed("", args...)
}

// want checks the status, and that either stream has each text.
func (a answer) want(status exitStatus, texts ...string) answer {
	a.t.Helper()
	if a.status != int(status) {
		a.t.Fatalf("%q exited with %d, not %d:\n%s%s", a.args, a.status, status, a.stdout, a.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(a.stdout+a.stderr, text) {
			a.t.Errorf("%q did not print %q:\n%s%s", a.args, text, a.stdout, a.stderr)
		}
	}
	return a
}

// enqueue returns the new job's ID.
func (s *site) enqueue(args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.do(append([]string{"enqueue"}, args...)...).want(0).stdout)
}

// ask returns a command's answer to --json.
func ask[T any](s *site, args ...string) (value T) {
	s.t.Helper()
	testenv.Check(s.t, json.Unmarshal([]byte(s.do(append(args, "--json")...).want(0).stdout), &value))
	return value
}

func (s *site) awaitState(id string, state jobs.State) {
	s.t.Helper()
	_, client := s.connect()
	testenv.Eventually(s.t, id+" to be "+string(state), func() bool {
		job, err := client.Job(s.t.Context(), jobs.ID(id))
		return err == nil && job.State == state
	})
}

// onEachEngine runs a test with a live node on Redis, and on the embedded engine.
func onEachEngine(t *testing.T, file string, test func(*testing.T, *site)) {
	t.Parallel()
	for name, url := range map[string]string{"redis": testenv.SharedRedis(t).URL(), "embedded": "embedded"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, url, file)
			s.run("web1")
			test(t, s)
		})
	}
}
