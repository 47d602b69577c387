// Bench measures Lockstep and its peers side by side, on servers that it starts itself.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/bench/workload"
)

type settings struct {
	harness.Options
	only, chart string
	json, list  bool
}

func main() {
	harness.Serve(workload.All())

	var s settings
	flag.StringVar(&s.only, "only", "", "run only these `workloads`, such as L2,J3")
	flag.BoolVar(&s.list, "list", false, "list the workloads and run nothing")
	flag.IntVar(&s.Rounds, "rounds", 5, "turns for each contestant")
	flag.Float64Var(&s.Scale, "scale", 1, "multiply sizes and durations by this `factor`")
	flag.BoolVar(&s.json, "json", false, "print a JSON object for each workload in place of the table")
	flag.StringVar(&s.chart, "chart", "", "draw an SVG chart in this `file`")
	flag.BoolVar(&s.SubjectOnly, "lockstep", false, "leave out the peers")
	flag.BoolVar(&s.Stats, "stats", false, "print CPU use, allocations and Redis's command statistics")
	flag.StringVar(&s.CPUProfile, "cpuprofile", "", "write Lockstep's CPU profile for one workload to this `file`")
	flag.StringVar(&s.MemProfile, "memprofile", "", "write Lockstep's allocation profile for one workload to this `file`")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, s); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings) error {
	workloads, err := harness.Select(workload.All(), s.only)
	profiling := s.CPUProfile != "" || s.MemProfile != ""
	switch {
	case err != nil:
		return err
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; -only chooses workloads", flag.Arg(0))
	case s.Rounds < 1 || !(s.Scale > 0):
		return errors.New("-rounds and -scale must be above 0")
	case profiling && len(workloads) != 1:
		return errors.New("a profile is of one workload; choose it with -only")
	case s.list:
		for _, w := range workloads {
			fmt.Printf("%-4s %s\n", w.ID, w.Title)
		}
		return nil
	}
	s.SubjectOnly = s.SubjectOnly || profiling
	runner := harness.Runner{Options: s.Options, Progress: os.Stderr}
	defer runner.Close()

	var results, charted []harness.Result
	for _, w := range workloads {
		result, err := runner.Run(ctx, w)
		if err != nil {
			return err
		}
		results = append(results, result)
		if w.Delay == 0 {
			charted = append(charted, result)
		}
		if s.json {
			if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
				return err
			}
		}
	}
	if !s.json {
		fmt.Printf("\n%s\nRounds: %d. Scale: %g. Measured on %s.\n", harness.Markdown(results), s.Rounds, s.Scale,
			harness.Machine("go-redis", "redsync", "redislock", "rueidis", "asynq", "river"))
	}
	if s.chart != "" {
		var svg bytes.Buffer
		if err := harness.Chart(&svg, charted); err != nil {
			return err
		}
		if err := os.WriteFile(s.chart, svg.Bytes(), 0o644); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(results, harness.Result.SubjectFailed) {
		return errors.New("a cell of Lockstep's failed")
	}
	return nil
}
