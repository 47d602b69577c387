package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// Await returns a job's result once it has ended. If it did not succeed, the
// error matches its [Rejection], [ErrDead], [ErrCancelled], [ErrSkipped] or [ErrExpired].
// Await outlasts an outage of Redis once it has found the job.
func (d Definition[A, R]) Await(ctx context.Context, client *Client, id ID) (result R, err error) {
	report, err := client.await(ctx, id)
	if err == nil {
		err = report.Err()
	}
	if err == nil {
		err = json.Unmarshal(report.Result, &result)
	}
	if err != nil {
		return result, fmt.Errorf("%s %s: %w", d.Name, id, err)
	}
	return result, nil
}

// await returns the last report of a job that has ended.
func (c *Client) await(ctx context.Context, id ID) (Report, error) {
	partitions, err := c.store.Open(ctx)
	if err != nil {
		return Report{}, err
	}
	heard := make(chan string, 1)
	defer c.store.Listen(id.field(), func(text string) {
		select {
		case heard <- text:
		default:
		}
	}).Stop()
	select {
	case <-heard: // from before this call, so perhaps from before a retry
	default:
	}
	poll := time.NewTicker(time.Second)
	defer poll.Stop()
	for found := false; ; found = true {
		line, err := c.watch(ctx, id.Home(partitions), id)
		if err != nil && (!found || !errors.Is(err, store.ErrUnavailable)) {
			return Report{}, err
		}
		if line == "" {
			select {
			case line = <-heard:
			case <-poll.C:
			case <-ctx.Done():
				return Report{}, context.Cause(ctx)
			}
		}
		if report := parseReport(line); report.final() {
			return report, nil
		}
	}
}

// watch returns a job's last report if it has ended. Either way the job is kept for a while.
func (c *Client) watch(ctx context.Context, p *store.Partition, id ID) (string, error) {
	switch reply, err := p.Do(ctx, "reports.watch", id.field(), c.store.Node); reply {
	case "":
		return "", err
	case "unknown":
		return "", ErrNotFound
	}
	lines, err := c.store.Redis.HGet(ctx, p.Key(store.Reports), id.field()).Result()
	if errors.Is(err, redis.Nil) {
		return "", ErrNotFound
	}
	return lines[strings.LastIndexByte(lines, '\n')+1:], c.store.ReadError(ctx, err)
}
