package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// asScheduler makes a copy of the test binary be the program.
const asScheduler = "LOCKSTEP_TEST_AS_SCHEDULER"

func TestMain(m *testing.M) {
	if os.Getenv(asScheduler) != "" {
		main()
		os.Exit(0)
	}
	testenv.Main(m)
}

// A site is a folder with a config.yaml.
type site struct {
	t      *testing.T
	dir    string
	header string
	env    []string
}

// newSite writes a file with a namespace of its own, no admin server, and the rest.
func newSite(t *testing.T, url, rest string) *site {
	s := &site{t: t, dir: t.TempDir()}
	s.header = fmt.Sprintf("redis: {url: %q, partitions: %d}\nnamespace: %s\nadmin: {listen: off}\n", url, testenv.Partitions(), testenv.Namespace(t))
	s.write(rest)
	return s
}

func (s *site) path() string { return filepath.Join(s.dir, "config.yaml") }

func (s *site) write(rest string) {
	testenv.Check(s.t, os.WriteFile(s.path(), []byte(s.header+rest), 0o600))
}

// command returns the program, to be run in the site's folder.
func (s *site) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	testenv.Check(s.t, err)
	cmd := exec.Command(self, args...)
	cmd.Dir = s.dir
	cmd.Env = append(append(os.Environ(), asScheduler+"=1", "GORACE=halt_on_error=1 atexit_sleep_ms=0"), s.env...)
	return cmd
}

// run starts a node and waits until it is up.
func (s *site) run(node string) *testenv.Process {
	s.t.Helper()
	cmd := s.command("run")
	cmd.Env = append(cmd.Env, "LOCKSTEP_NODE="+node)
	process := testenv.NewProcess(s.t, cmd)
	process.AwaitOutput(s.t, `"msg":"started"`)
	return process
}

func (s *site) connect() (*config.File, *jobs.Client) {
	s.t.Helper()
	file, err := config.Inspect(s.path())
	testenv.Check(s.t, err)
	client, disconnect, err := app.Connect(s.t.Context(), file)
	testenv.Check(s.t, err)
	s.t.Cleanup(disconnect)
	return file, client
}

// lines returns the whole lines of a file that the site's commands write.
func (s *site) lines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name)) // none before the first is written
	lines := strings.Split(string(data), "\n")
	return lines[:len(lines)-1]
}

func (s *site) awaitLines(name string, n int) []string {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%d lines in %s", n, name), func() bool { return len(s.lines(name)) >= n })
	return s.lines(name)
}
