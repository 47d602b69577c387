package app

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/config"
)

func TestLoggedTextCannotActOnATerminal(t *testing.T) {
	out, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = out.Close() }()
	newLogger(config.Log{Format: "text"}, out).Info("job ran", zap.String("output", "é\x1b\x7f\u009b2J\u202e語"))
	const want = `"é\u001b\u007f\u009b2J\u202e語"`
	if got, err := os.ReadFile(out.Name()); err != nil || !strings.Contains(string(got), want) {
		t.Errorf("got %q, %v; want %s", got, err, want)
	}
}
