package workload

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

var idle = harness.Workload{
	ID: "G4", Title: "An idle worker",
	Note:        "One round of 3 s, with one partition.",
	Contestants: alone(idleCommands),
	Metrics:     []harness.Metric{{Name: "commands sent", Unit: "/s", LowerIsBetter: true, Bound: 10}},
}

func idleCommands(ctx context.Context, c *harness.Cell) (harness.Sample, error) {
	queue, err := contestant.Lockstep.Open(ctx, c)
	if err != nil {
		return nil, err
	}
	// A job before and one after show that the worker was alive in between.
	ran := make(chan struct{}, 2)
	runJob := func(ctx context.Context) error {
		if err := queue.Enqueue(ctx, contestant.Job{}); err != nil {
			return err
		}
		_, err := receive(ctx, ran)
		return err
	}
	var commands int
	period := c.Time(3 * time.Second)
	err = whileWorking(ctx, queue, 64, func(contestant.Job) { ran <- struct{}{} }, func(ctx context.Context) (err error) {
		if err := runJob(ctx); err != nil {
			return err
		}
		time.Sleep(warmUp)
		if commands, err = countCommands(c, period); err != nil {
			return err
		}
		return runJob(ctx)
	})
	return harness.Sample{"commands sent": float64(commands) / period.Seconds()}, err
}

// countCommands uses MONITOR, because Redis's statistics also count the commands inside scripts.
func countCommands(c *harness.Cell, period time.Duration) (commands int, err error) {
	conn, err := net.Dial("tcp", c.RedisAddr)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	if _, err := fmt.Fprint(conn, "MONITOR\r\n"); err != nil {
		return 0, err
	}
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, 1<<20)
	if !lines.Scan() || lines.Text() != "+OK" {
		return 0, errors.Join(fmt.Errorf("MONITOR answered %q", lines.Text()), lines.Err())
	}
	if err := conn.SetReadDeadline(time.Now().Add(period)); err != nil {
		return 0, err
	}
	for lines.Scan() {
		if !strings.Contains(lines.Text(), " lua] ") {
			commands++
			c.Logf("%.120s", lines.Text())
		}
	}
	if !errors.Is(lines.Err(), os.ErrDeadlineExceeded) {
		return 0, errors.Join(errors.New("MONITOR ended early"), lines.Err())
	}
	return commands, nil
}
