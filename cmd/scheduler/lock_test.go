package main

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// hold starts a script under "lock", and waits until it runs.
func (s *site) hold(script string, args ...string) *testenv.Process {
	s.t.Helper()
	process := testenv.NewProcess(s.t, s.command(slices.Concat([]string{"lock"}, args, []string{"--", "sh", "-c", script})...))
	process.AwaitOutput(s.t, "held")
	return process
}

func (s *site) awaitWaiters(key string, n int) {
	s.t.Helper()
	_, client := s.connect()
	testenv.Eventually(s.t, "the waiters", func() bool {
		state, err := client.Locker().Inspect(s.t.Context(), key)
		return err == nil && state.Waiting == n
	})
}

func TestLockPassesStreamsAndStatusThrough(t *testing.T) {
	onEachEngine(t, "", func(t *testing.T, s *site) {
		const input = "\x1b[1mraw\x00\xff"
		a := s.feed(input, "lock", "a", "b", "--", "sh", "-c", `cat; [ "$LOCKSTEP_TOKEN" -gt 0 ] && printf e >&2; exit 7`).want(7)
		if a.stdout != input || a.stderr != "e" {
			t.Errorf("it printed %q and %q", a.stdout, a.stderr)
		}
		s.do("lock", "a", "--", "no-such-program").want(exitNoProgram, "no-such-program")
		s.do("lock", "a", "--", "./config.yaml").want(exitCannotRun)
		s.do("locks", "show", "a").want(0, "is free")
	})
}

func TestLockWaitsItsTurnUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SharedRedis(t).URL(), "locks: {wait: 10ms}")
	reader := s.hold(`trap 'echo reader >> order; exit 9' TERM; echo held; sleep 600 & wait`, "--shared", "k")
	s.do("lock", "--shared", "--wait", "0", "k", "--", "true").want(0)
	s.do("lock", "--wait", "0", "k", "--", "touch", "order").want(exitBusy, "busy")
	s.do("lock", "--wait", "20ms", "other", "k", "--", "touch", "order").want(exitBusy)

	quitter := testenv.NewProcess(t, s.command("lock", "k", "--", "sh", "-c", "echo quitter >> order"))
	s.awaitWaiters("k", 1)
	writer := testenv.NewProcess(t, s.command("lock", "k", "--", "sh", "-c", "echo writer >> order"))
	s.awaitWaiters("k", 2)
	s.do("locks", "show", "k").want(0, "1 holder and 2 waiters", "lock sh", "shared")
	quitter.Signal(syscall.SIGTERM)
	if status := statusAtEnd(t, quitter); status != 143 || ask[locking.KeyState](s, "locks", "show", "k").Waiting != 1 {
		t.Errorf("the waiter that was stopped exited with %d, or stayed in line", status)
	}
	reader.Signal(syscall.SIGTSTP) // must not suspend it
	reader.Signal(syscall.SIGTERM)
	if a, b := statusAtEnd(t, reader), statusAtEnd(t, writer); a != 9 || b != 0 || !slices.Equal(s.lines("order"), []string{"reader", "writer"}) {
		t.Errorf("they exited with %d and %d, after %q", a, b, s.lines("order"))
	}
}

func TestCommandDoesNotOutliveItsLock(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		lose   func(*site, *testenv.Proxy, *testenv.Process)
		status int
	}{
		"revoked": {func(s *site, _ *testenv.Proxy, _ *testenv.Process) {
			s.do("locks", "revoke", "k").want(0, "Revoked 1 hold")
		}, int(exitLost)},
		"cut off": {func(_ *site, proxy *testenv.Proxy, _ *testenv.Process) { proxy.BlackHole() }, int(exitLost)},
		"killed":  {func(_ *site, _ *testenv.Proxy, holder *testenv.Process) { holder.Signal(syscall.SIGKILL) }, -1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.SharedRedis(t)
			s, proxy := newSite(t, server.URL(), "locks: {watchdog: 4s}"), testenv.NewProxy(t, server.Addr)
			s.env = []string{"LOCKSTEP_REDIS_URL=redis://" + proxy.Addr}
			holder := s.hold(`trap '' TERM; (while :; do echo old >> log; sleep 0.01; done) & echo held; wait`, "k")
			s.env = nil
			test.lose(s, proxy, holder)
			s.do("lock", "k", "--", "sh", "-c", "echo new >> log; sleep 0.2").want(0)
			if log := s.lines("log"); log[len(log)-1] != "new" {
				t.Error("the old command's child wrote after the key had passed on")
			}
			proxy.Heal()
			if status := statusAtEnd(t, holder); status != test.status || status > 0 && !strings.Contains(holder.Output(), "no longer has its keys") {
				t.Errorf("the holder exited with %d: %s", status, holder.Output())
			}
		})
	}
}
