package action

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// jobFrom parses the fields of one job, whose folder is a new one.
func jobFrom(t *testing.T, fields string) *config.Job {
	t.Helper()
	text := "redis: {url: embedded}\njobs:\n  j:\n    " + strings.ReplaceAll(fields, "\n", "\n    ")
	f, err := config.Parse(filepath.Join(t.TempDir(), "config.yaml"), []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return f.Jobs["j"]
}

func run(t *testing.T, job *config.Job, attempt Attempt) (string, error) {
	t.Helper()
	var output Tail
	attempt.Output = &output
	err := Run(t.Context(), job, attempt)
	return output.String(), err
}

func TestCommandIsToldItsArgumentsAndAttempt(t *testing.T) {
	t.Parallel()
	job := jobFrom(t, "env: {A: b}\ncommand: cat; echo $LOCKSTEP_JOB_ID $LOCKSTEP_ATTEMPT $LOCKSTEP_TOKEN $LOCKSTEP_TICK ${A} >&2; pwd; exit 3")
	output, err := run(t, job, Attempt{
		Args: json.RawMessage("{\n\"n\": 1}"), JobID: "id", Number: 2, Token: 7,
		Tick: time.Date(2027, 1, 1, 1, 0, 0, 0, time.FixedZone("", 3600)),
	})
	if want := "{\"n\":1}\nid 2 7 2027-01-01T00:00:00Z b\n" + job.Dir + "\n"; output != want {
		t.Errorf("got %q, want %q", output, want)
	}
	if exit, ok := errors.AsType[*ExitError](err); !ok || exit.Status != 3 {
		t.Errorf("got %v, want exit status 3", err)
	}
}

func TestArgumentsNeverBecomeShellText(t *testing.T) {
	t.Parallel()
	job := jobFrom(t, `command: [printf, "<%s>", "#{a}", "#{b}"]`)
	output, err := run(t, job, Attempt{Args: json.RawMessage(`{"a":"$(echo x); ${HOME} #{b}","b":""}`)})
	if want := "<$(echo x); ${HOME} #{b}><>"; err != nil || output != want {
		t.Errorf("got %q, %v; want %q", output, err, want)
	}
	for _, args := range []string{`{"a":1}`, `{"a":1,"b":"\u0000"}`} {
		_, err := run(t, job, Attempt{Args: json.RawMessage(args)})
		if _, ok := errors.AsType[*ArgsError](err); !ok {
			t.Errorf("%s: got %v, want an ArgsError", args, err)
		}
	}
}

func TestProgramIsFoundInTheJobsPathAndFolder(t *testing.T) {
	t.Parallel()
	for _, fields := range []string{"env: {PATH: .}\ncommand: [greet, hi]", "command: [./greet, hi]"} {
		job := jobFrom(t, fields)
		if _, err := run(t, job, Attempt{}); !errors.Is(err, exec.ErrNotFound) && !errors.Is(err, os.ErrNotExist) {
			t.Errorf("without the program: %v", err)
		}
		if err := os.Symlink(shell, filepath.Join(job.Dir, "greet")); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(job.Dir, "hi"), []byte("echo hello"), 0o600); err != nil {
			t.Fatal(err)
		}
		if output, err := run(t, job, Attempt{}); err != nil || output != "hello\n" {
			t.Errorf("got %q, %v", output, err)
		}
	}
}

func TestCommandMayReadLargeArgumentsOrNot(t *testing.T) {
	t.Parallel()
	args := json.RawMessage(`"` + strings.Repeat("x", 1<<20) + `"`)
	if _, err := run(t, jobFrom(t, "command: exit 0"), Attempt{Args: args}); err != nil {
		t.Error(err)
	}
	output, err := run(t, jobFrom(t, "command: cat"), Attempt{Args: args})
	if err != nil || len(output) != tailBytes || !strings.HasSuffix(output, "x\"\n") {
		t.Errorf("kept %d bytes, %v", len(output), err)
	}
}

func TestSecretsStayOutOfCommandsAndTheirOutput(t *testing.T) {
	t.Setenv("LOCKSTEP_REDIS_URL", "redis://:password@127.0.0.1")
	t.Setenv("LOCKSTEP_ADMIN_TOKEN", "token")
	t.Setenv("LOCKSTEP_TICK", "stale")
	t.Setenv("API_KEY", "hunter2")
	job := jobFrom(t, "env: {KEY: '${API_KEY}'}\ncommand: echo $KEY ${#KEY} $LOCKSTEP_REDIS_URL $LOCKSTEP_ADMIN_TOKEN $LOCKSTEP_TICK")
	if output, err := run(t, job, Attempt{}); err != nil || output != "${API_KEY} 7\n" {
		t.Errorf("got %q, %v", output, err)
	}
	if _, err := run(t, jobFrom(t, `command: ["${API_KEY}"]`), Attempt{}); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestTimeoutEndsACommand(t *testing.T) {
	t.Parallel()
	if _, err := run(t, jobFrom(t, "timeout: 50ms\ncommand: sleep 600"), Attempt{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

// witness is a pipe for a script's output. The script prints a line when it is
// ready, and the pipe ends only when all of its processes have.
type witness struct {
	*bufio.Reader
	out *os.File
}

func newWitness(t *testing.T) witness {
	t.Helper()
	r, w, err := os.Pipe()
	if err == nil {
		err = r.SetReadDeadline(time.Now().Add(testenv.Patience))
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { closeAll(r, w) })
	return witness{bufio.NewReader(r), w}
}

func (w witness) awaitLine(t *testing.T) {
	t.Helper()
	if _, err := w.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
}

func (w witness) awaitEnd(t *testing.T) string {
	t.Helper()
	closeAll(w.out)
	rest, err := io.ReadAll(w)
	if err != nil {
		t.Fatalf("a process is still running: %v", err)
	}
	return string(rest)
}

// stubborn has a grandchild that reports SIGTERM and carries on.
const stubborn = `sh -c 'trap "echo term" TERM; echo ready; for i in $(seq 90); do sleep 1 & wait; done' & wait`

func start(t *testing.T, script string, p Process) (w witness, cancel context.CancelCauseFunc, result <-chan error) {
	t.Helper()
	w = newWitness(t)
	ctx, cancel := context.WithCancelCause(t.Context())
	p.Argv, p.Stdout = []string{shell, "-c", script}, w.out
	done := make(chan error, 1)
	go func() { done <- p.Run(ctx) }()
	w.awaitLine(t)
	return w, cancel, done
}

func TestCancellationLetsGrandchildrenCleanUp(t *testing.T) {
	t.Parallel()
	script := `sh -c 'trap "sleep 0.2; echo clean; exit" TERM; echo ready; while :; do sleep 0.1; done' & wait`
	w, cancel, result := start(t, script, Process{Grace: time.Hour})
	cause := errors.New("stop")
	cancel(cause)
	err := testenv.Receive(t, result)
	if exit, ok := errors.AsType[*ExitError](err); !errors.Is(err, cause) || !ok || exit.Status != 128+int(syscall.SIGTERM) {
		t.Errorf("got %v", err)
	}
	if rest := w.awaitEnd(t); rest != "clean\n" {
		t.Errorf("the grandchild printed %q", rest)
	}
}

func TestGroupThatIgnoresTermIsKilled(t *testing.T) {
	t.Parallel()
	w, cancel, result := start(t, stubborn, Process{Grace: 50 * time.Millisecond})
	cancel(nil)
	if err := testenv.Receive(t, result); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	w.awaitEnd(t)
}

func TestLostLockKillsWithoutGrace(t *testing.T) {
	t.Parallel()
	w, cancel, result := start(t, stubborn, Process{Grace: time.Hour, Lost: func() bool { return true }})
	cancel(nil)
	if exit, ok := errors.AsType[*ExitError](testenv.Receive(t, result)); !ok || exit.Signal != syscall.SIGKILL {
		t.Errorf("got %v", exit)
	}
	if rest := w.awaitEnd(t); rest != "" {
		t.Errorf("the grandchild printed %q", rest)
	}
}

// leader is stubborn under a program that makes a process group of its own.
const leader = `exec timeout 90 sh -c 'trap "" TERM; echo ready; sleep 90 & wait'`

func TestLostLockKillsTheGroupThatAProgramMade(t *testing.T) {
	t.Parallel()
	needTimeout(t)
	w, cancel, result := start(t, leader, Process{Lost: func() bool { return true }})
	cancel(nil)
	if err := testenv.Receive(t, result); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	w.awaitEnd(t)
}

func needTimeout(t *testing.T) {
	t.Helper()
	if _, err := exec.LookPath("timeout"); err != nil {
		t.Skip(err)
	}
}

func TestLockLostDuringTheGraceEndsIt(t *testing.T) {
	t.Parallel()
	hold, lose := context.WithCancel(t.Context())
	defer lose()
	w, cancel, result := start(t, stubborn, Process{Grace: time.Hour, Lost: func() bool { return hold.Err() != nil }})
	cancel(nil)
	w.awaitLine(t)
	lose()
	if err := testenv.Receive(t, result); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	w.awaitEnd(t)
}

func TestChildrenDoNotOutliveAFinishedCommand(t *testing.T) {
	t.Parallel()
	w, _, result := start(t, "sleep 300 & echo ready", Process{})
	if err := testenv.Receive(t, result); err != nil {
		t.Error(err)
	}
	w.awaitEnd(t)
}

var startScheduler = testenv.Child("scheduler", func(args []string) error {
	out, err := os.OpenFile(args[0], os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return Process{Argv: []string{shell, "-c", args[1]}, Stdout: out}.Run(context.Background())
})

func TestGrandchildrenDoNotOutliveAKilledScheduler(t *testing.T) {
	t.Parallel()
	killScheduler(t, stubborn)
}

func TestGroupThatAProgramMadeDoesNotOutliveAKilledScheduler(t *testing.T) {
	t.Parallel()
	needTimeout(t)
	killScheduler(t, leader)
}

// killScheduler kills a process that runs a script, and waits for all of the script's processes to end.
func killScheduler(t *testing.T, script string) {
	t.Helper()
	fifo := filepath.Join(t.TempDir(), "output")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	scheduler := startScheduler(t, fifo, script)
	out, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(out)
	w := witness{Reader: bufio.NewReader(out)}
	w.awaitLine(t)
	scheduler.Kill()
	ended := make(chan error, 1)
	go func() {
		_, err := io.ReadAll(w)
		ended <- err
	}()
	if err := testenv.Receive(t, ended); err != nil {
		t.Error(err)
	}
}
