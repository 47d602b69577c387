package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// ErrNotInstalled means that a server's program was not found.
var ErrNotInstalled = errors.New("not installed")

// Program returns the path of the program that the environment variable names.
// If that is unset, it looks for each name on PATH, in the repository's .tools
// folder and where Debian puts servers.
func Program(variable string, names ...string) (string, error) {
	if name := os.Getenv(variable); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("%s: %w", variable, err)
		}
		return filepath.Abs(path)
	}
	for _, name := range names {
		for _, candidate := range candidates(name) {
			if path, err := exec.LookPath(candidate); err == nil {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("%s is %w", names[0], ErrNotInstalled)
}

func candidates(name string) []string {
	var folders []string
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		folders = append(folders, filepath.Join(dir, ".tools", "*", "bin"))
	}
	paths := []string{name}
	for _, folder := range append(folders, "/usr/sbin", "/usr/lib/postgresql/*/bin") {
		found, _ := filepath.Glob(filepath.Join(folder, name))
		slices.Reverse(found) // newest version first
		paths = append(paths, found...)
	}
	return paths
}

// Chromium returns the path of a Chromium or Chrome browser. LOCKSTEP_TEST_CHROMIUM overrides it.
func Chromium(t testing.TB) string {
	t.Helper()
	path, err := Program("LOCKSTEP_TEST_CHROMIUM", "chromium", "chromium-browser", "google-chrome",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome")
	Check(t, err)
	return path
}
