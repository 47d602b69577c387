package harness

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// ping reports how long a command takes, and how many cells have used its Redis.
func ping(ctx context.Context, c *Cell) (Sample, error) {
	client := redis.NewClient(RedisOptions(c.RedisAddr))
	cells, err := client.Incr(ctx, "cells").Result()
	if err != nil {
		return nil, err
	}
	used, err := c.Measure(ctx, func() error { return client.Ping(ctx).Err() })
	return Sample{"cells": float64(cells), "seconds": used.Wall.Seconds()}, err
}

var (
	pings = Workload{
		ID: "pings", Delay: 20 * time.Millisecond, Limit: testenv.Patience,
		Metrics:     []Metric{{Name: "cells"}, {Name: "seconds"}},
		Contestants: []Contestant{{Name: Subject, Run: ping}, {Name: "peer", Run: ping}, {Name: "slow", Once: true, Run: ping}},
	}
	wrong = Workload{
		ID: "wrong", Limit: testenv.Patience, Metrics: []Metric{{Name: "cells", Target: 1}},
		Contestants: []Contestant{{Name: Subject, Run: func(context.Context, *Cell) (Sample, error) {
			return Sample{"cells": 1}, errors.New("lost a job")
		}}},
	}
	stalls = Workload{
		ID: "stalls", Limit: time.Millisecond, Metrics: []Metric{{Name: "cells"}},
		Contestants: []Contestant{{Name: "peer", Run: func(context.Context, *Cell) (Sample, error) {
			time.Sleep(math.MaxInt64)
			return nil, nil
		}}},
	}
)

func TestMain(m *testing.M) {
	Serve([]Workload{pings, wrong, stalls})
	testenv.Main(m)
}

func runOf(t *testing.T, w Workload, options Options) (result Result, progress string) {
	t.Helper()
	t.Parallel()
	testenv.SharedRedis(t) // skips if there is no server
	var log strings.Builder
	runner := Runner{Options: options, Progress: &log}
	defer runner.Close()
	result, err := runner.Run(t.Context(), w)
	testenv.Check(t, err)
	return result, log.String()
}

func TestContestantsTakeTurnsOnFreshDelayedServers(t *testing.T) {
	result, progress := runOf(t, pings, Options{Rounds: 2, Scale: 1})
	var order []string
	for _, match := range regexp.MustCompile(`round \d, (\w+)`).FindAllStringSubmatch(progress, -1) {
		order = append(order, match[1])
	}
	if want := []string{Subject, "peer", "slow", "peer", Subject}; !slices.Equal(order, want) || result.Failures != nil {
		t.Fatalf("want the order %v and no failure:\n%s", want, progress)
	}
	for i, cells := range result.Rows[0].Figures {
		if seconds := result.Rows[1].Figures[i]; cells.Max != 1 || seconds.Min < pings.Delay.Seconds() {
			t.Errorf("%s shared its Redis with %v cells, and a round trip took %v s", cells.Contestant, cells.Max-1, seconds.Min)
		}
	}
}

func TestWrongResultGivesNoFigure(t *testing.T) {
	result, _ := runOf(t, wrong, Options{Rounds: 1, Scale: 1})
	if row := result.Rows[0]; !result.SubjectFailed() || row.Figures != nil || *row.Met || result.Failures[0].Error != "lost a job" {
		t.Errorf("got %+v", result)
	}
}

func TestStalledCellIsKilled(t *testing.T) {
	result, _ := runOf(t, stalls, Options{Rounds: 1, Scale: 1})
	if len(result.Failures) != 1 || !strings.Contains(result.Failures[0].Error, "stalled") || result.SubjectFailed() {
		t.Errorf("got %+v", result)
	}
}

func TestTuningRunLeavesProfilesAndStatistics(t *testing.T) {
	cpu, memory := filepath.Join(t.TempDir(), "cpu"), filepath.Join(t.TempDir(), "memory")
	_, progress := runOf(t, pings, Options{Rounds: 1, Scale: 1, SubjectOnly: true, Stats: true, CPUProfile: cpu, MemProfile: memory})
	if !strings.Contains(progress, "cmdstat_ping") || strings.Contains(progress, "cmdstat_incr") || strings.Contains(progress, "peer") {
		t.Errorf("want only the commands that Lockstep's cell measured:\n%s", progress)
	}
	for _, path := range []string{cpu, memory} {
		if info, err := os.Stat(path); err != nil || info.Size() == 0 {
			t.Errorf("no profile in %s: %v", path, err)
		}
	}
}
