package testenv_test

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestRestartKeepsDataOnlyIfAsked(t *testing.T) {
	t.Parallel()
	for appendOnly, want := range map[string]string{"yes": "v", "no": ""} {
		server := testenv.NewRedis(t, "--appendonly", appendOnly)
		testenv.Check(t, server.Do("SET", "k", "v").Err())
		testenv.Check(t, server.Restart())
		if got := server.Client(t).Get(t.Context(), "k").Val(); got != want {
			t.Errorf("appendonly %s: got %q, want %q", appendOnly, got, want)
		}
	}
}

func TestPausedServerAnswersOnlyAfterResume(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	client := server.Client(t)
	server.Pause()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if client.Ping(ctx).Err() == nil {
		t.Error("a paused server answered")
	}
	server.Resume()
	testenv.Check(t, client.Ping(t.Context()).Err())
}

func TestFailedStartShowsTheServersComplaint(t *testing.T) {
	t.Parallel()
	testenv.SharedRedis(t)
	if _, err := testenv.StartRedis("--no-such-option", "1"); err == nil || !strings.Contains(err.Error(), "no-such-option") {
		t.Fatalf("got %v", err)
	}
}

var startOwner = testenv.Child("owner", func([]string) error {
	server, err := testenv.StartRedis()
	if err != nil {
		return err
	}
	fmt.Println(server.Addr, "started")
	time.Sleep(time.Hour)
	server.Stop()
	return nil
})

func TestServerDiesWithAKilledTestBinary(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("promised on Linux only")
	}
	testenv.SharedRedis(t)
	t.Setenv("TMPDIR", t.TempDir())
	owner := startOwner(t)
	owner.AwaitOutput(t, "started")
	conn, err := net.Dial("tcp", strings.Fields(owner.Output())[0])
	testenv.Check(t, err)
	defer conn.Close()
	closed := make(chan error, 1)
	go func() {
		_, err := conn.Read(make([]byte, 1))
		closed <- err
	}()
	owner.Kill()
	if testenv.Receive(t, closed) == nil {
		t.Fatal("the server spoke instead of dying")
	}
}

func TestReservedPortsDiffer(t *testing.T) {
	t.Parallel()
	seen := map[int]bool{}
	for range 500 {
		port, err := testenv.ReservePort()
		testenv.Check(t, err)
		t.Cleanup(port.Release)
		if seen[port.Number] {
			t.Fatalf("port %d was given out twice", port.Number)
		}
		seen[port.Number] = true
	}
}
