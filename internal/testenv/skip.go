package testenv

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

var skips = struct {
	sync.Mutex
	byReason map[string]int
}{byReason: map[string]int{}}

// Check ends the test if err is not nil. [ErrNotInstalled] skips it, unless
// LOCKSTEP_TEST_REQUIRE=1; any other error fails it.
func Check(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("LOCKSTEP_TEST_REQUIRE") != "1" {
		skips.Lock()
		skips.byReason[err.Error()]++
		skips.Unlock()
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func reportSkips() {
	skips.Lock()
	defer skips.Unlock()
	if len(skips.byReason) == 0 {
		return
	}
	out := os.Stdout
	if user := userOutput(); user != nil {
		defer user.Close()
		out = user
	}
	pkg := strings.TrimSuffix(filepath.Base(os.Args[0]), ".test")
	for _, reason := range slices.Sorted(maps.Keys(skips.byReason)) {
		fmt.Fprintf(out, "SKIP\t%s: %d skipped because %s; `make test` installs it\n", pkg, skips.byReason[reason], reason)
	}
}

// userOutput opens the go command's standard error, or else the terminal,
// because without -v that command discards what a passing package prints. It
// leaves regular files alone: the go command would write over the addition.
func userOutput() *os.File {
	if testing.Verbose() {
		return nil
	}
	paths := []string{"/dev/tty"}
	parent := fmt.Sprintf("/proc/%d/", os.Getppid())
	if name, _ := os.ReadFile(parent + "comm"); string(name) == "go\n" {
		paths = slices.Insert(paths, 0, parent+"fd/2")
	}
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
			continue
		}
		if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			return file
		}
	}
	return nil
}
