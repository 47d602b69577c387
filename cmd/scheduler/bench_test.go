package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// BenchmarkCommands times whole runs of the program. Ten enqueues of 100,000 lines
// make the million jobs that the listings face, beside 100,000 held keys.
func BenchmarkCommands(b *testing.B) {
	server, file := testenv.NewRedis(b), filepath.Join(b.TempDir(), "config.yaml")
	testenv.Check(b, os.WriteFile(file, fmt.Appendf(nil, `redis: {url: %q}
jobs:
  sync: {command: x, lock: {key: "customer:#{customer}"}}
  mail: {command: x}
  rare: {command: x}`, server.URL()), 0o600))
	run := func(b *testing.B, input, line string) {
		cmd := exec.Command(os.Args[0], strings.Fields(line)...)
		cmd.Env, cmd.Stdin = append(os.Environ(), asScheduler+"=1", "LOCKSTEP_CONFIG="+file), strings.NewReader(input)
		if output, err := cmd.CombinedOutput(); err != nil && line != "doctor" { // which finds no worker
			b.Fatalf("%v: %.1000s", err, output)
		}
	}
	var lines strings.Builder
	for n := range 100_000 {
		fmt.Fprintf(&lines, `{"customer": %d, "note": "the quick brown fox"}`+"\n", n)
	}
	for _, kind := range []string{"sync", "mail"} {
		b.Run("enqueue "+kind, func(b *testing.B) {
			for range 5 {
				run(b, lines.String(), "enqueue "+kind+" -")
			}
			b.ReportMetric(float64(b.Elapsed()/5), "ns/op")
		})
	}
	run(b, "", "enqueue rare")
	locker, err := locking.New(server.Client(b), locking.Config{})
	testenv.Check(b, err)
	defer locker.Close()
	for first := 0; first < 100_000; first += 1000 {
		keys := make([]string, 1000)
		for i := range keys {
			keys[i] = fmt.Sprint("customer:", first+i)
		}
		_, err := locker.Acquire(b.Context(), locking.Exclusive(keys...).Lease(time.Hour))
		testenv.Check(b, err)
	}
	for _, line := range []string{
		"jobs list", "jobs list --kind rare", "jobs list --kind sync", "jobs list --state dead", "jobs dead", "queues list", "nodes list",
		"locks list", "locks list --prefix customer:99999", "locks show customer:5", "cron list", "workflows list", "doctor",
	} {
		b.Run(line, func(b *testing.B) {
			for b.Loop() {
				run(b, "", line)
			}
		})
	}
}
