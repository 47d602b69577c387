// Package testenv starts real servers on loopback for tests and benchmarks.
//
// Functions that take a testing.TB clean up after the test, and skip it if a
// program is not installed, or fail it if LOCKSTEP_TEST_REQUIRE=1. Functions
// named Start return an error instead and leave stopping to the caller.
package testenv

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// Patience is how long to wait for something that should happen at once. It is
// long so that a loaded machine fails no test.
const Patience = time.Minute

var exit struct {
	sync.Mutex
	hooks []func()
}

// Main is the body of a TestMain. It runs the tests, stops the shared servers,
// says what was skipped, fails if goroutines leaked, and exits. In a process
// started by [Child] it runs that child's function instead.
func Main(m *testing.M, leaks ...goleak.Option) {
	runChild()
	code := m.Run()
	exit.Lock()
	for _, hook := range slices.Backward(exit.hooks) {
		hook()
	}
	exit.Unlock()
	reportSkips()
	if code == 0 {
		if err := findLeaks(leaks); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

// findLeaks gives goroutines longer to end than goleak does: go-redis redials
// a dead server once a second and only then sees that its client is closed.
func findLeaks(options []goleak.Option) error {
	deadline := time.Now().Add(10 * time.Second)
	for {
		if err := goleak.Find(options...); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// AtExit has [Main] call stop after the last test.
func AtExit(stop func()) {
	exit.Lock()
	defer exit.Unlock()
	exit.hooks = append(exit.hooks, stop)
}

// Shared returns a function that gives every test the same server, started on
// first use and stopped by [Main].
func Shared[S interface{ Stop() }](start func() (S, error)) func(testing.TB) S {
	once := sync.OnceValues(func() (S, error) {
		server, err := start()
		if err == nil {
			AtExit(server.Stop)
		}
		return server, err
	})
	return func(t testing.TB) S {
		t.Helper()
		server, err := once()
		Check(t, err)
		return server
	}
}

// own ties a server that was just started to one test.
func own[S interface{ Stop() }](t testing.TB, server S, err error) S {
	t.Helper()
	Check(t, err)
	t.Cleanup(server.Stop)
	return server
}

// Namespace returns a name of lower-case letters and digits that no other call returns.
func Namespace(testing.TB) string {
	return "t" + strings.ToLower(rand.Text()[:12])
}

// Partitions returns LOCKSTEP_TEST_PARTITIONS, or 1 if it is not set.
func Partitions() int {
	text := os.Getenv("LOCKSTEP_TEST_PARTITIONS")
	if text == "" {
		return 1
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		panic(fmt.Sprintf("LOCKSTEP_TEST_PARTITIONS is %q, not a positive number", text))
	}
	return n
}

// Eventually polls until done reports true, and fails the test after [Patience].
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	if err := Await(what, done); err != nil {
		t.Fatal(err)
	}
}

// Await is [Eventually] for callers that are not tests.
func Await(what string, done func() bool) error {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 25*time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("gave up after %v waiting for: %s", Patience, what)
		}
		time.Sleep(pause)
	}
	return nil
}

// Receive returns the next value of ch, or the zero value once ch is closed.
// It fails the test after [Patience].
func Receive[T any](t testing.TB, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(Patience):
		t.Fatalf("received nothing in %v", Patience)
	}
	return value
}
