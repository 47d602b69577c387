package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

const pausedPrefix = "paused "

// Counts has a number of jobs for each state that has any.
type Counts map[State]int

// A QueueInfo describes a queue.
type QueueInfo struct {
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
	// Counts are the jobs that Redis has now. Totals are all that have ever ended, and only rise.
	Counts Counts `json:"counts"`
	Totals Counts `json:"totals"`
	// Oldest is the age of the oldest job that waits for nothing but a worker.
	Oldest time.Duration `json:"oldest_ns"`
	// Nodes, Slots and Busy sum up the live workers that take from the queue.
	Nodes int        `json:"nodes"`
	Slots int        `json:"slots"`
	Busy  int        `json:"busy"`
	Kinds []KindInfo `json:"kinds"`
}

// A KindInfo counts the jobs of one kind in a queue.
type KindInfo struct {
	Name   string `json:"name"`
	Counts Counts `json:"counts"`
	Totals Counts `json:"totals"`
	// Nodes is the number of live workers that run this kind from this queue.
	Nodes int `json:"nodes"`
}

// Pause has no node start jobs of a queue until [Client.Resume]. Running jobs go on, and new ones are accepted.
func (c *Client) Pause(ctx context.Context, queue string) error { return c.pause(ctx, queue, true) }

// Resume undoes [Client.Pause].
func (c *Client) Resume(ctx context.Context, queue string) error { return c.pause(ctx, queue, false) }

func (c *Client) pause(ctx context.Context, queue string, paused bool) error {
	if err := CheckName("queue", queue); err != nil {
		return err
	}
	_, err := everywhere(ctx, c, func(p *store.Partition) (string, error) {
		return p.Do(ctx, "control.pause", queue, flag(paused))
	})
	if err != nil {
		return fmt.Errorf("queue %q: %w", queue, err)
	}
	return nil
}

// Queues returns, by name, the queues that have had jobs, are paused or have a worker.
func (c *Client) Queues(ctx context.Context) ([]QueueInfo, error) {
	nodes, now, err := c.nodes(ctx)
	if err != nil {
		return nil, err
	}
	surveys, err := everywhere(ctx, c, func(p *store.Partition) (survey, error) { return c.survey(ctx, p) })
	if err != nil {
		return nil, err
	}
	byName := map[string]*QueueInfo{}
	queue := func(name string) *QueueInfo {
		if byName[name] == nil {
			byName[name] = &QueueInfo{Name: name, Counts: Counts{}, Totals: Counts{}, Kinds: []KindInfo{}}
		}
		return byName[name]
	}
	for _, s := range surveys {
		for _, n := range s.counts {
			queue(n.queue).add(n)
		}
		for _, name := range s.paused {
			queue(name).Paused = true
		}
		for name, since := range s.oldest {
			queue(name).Oldest = max(queue(name).Oldest, now.Sub(since))
		}
	}
	for _, node := range nodes {
		for _, use := range node.Queues {
			queue(use.Name).addNode(use, node.Kinds)
		}
	}
	queues := make([]QueueInfo, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		queues = append(queues, *byName[name])
	}
	return queues, nil
}

func (q *QueueInfo) add(n count) {
	i, found := slices.BinarySearchFunc(q.Kinds, n.kind, func(k KindInfo, name string) int { return cmp.Compare(k.Name, name) })
	if !found {
		q.Kinds = slices.Insert(q.Kinds, i, KindInfo{Name: n.kind, Counts: Counts{}, Totals: Counts{}})
	}
	ofQueue, ofKind := q.Counts, q.Kinds[i].Counts
	if n.total {
		ofQueue, ofKind = q.Totals, q.Kinds[i].Totals
	}
	ofQueue[n.state] += n.jobs
	ofKind[n.state] += n.jobs
}

func (q *QueueInfo) addNode(use QueueUse, kinds []string) {
	q.Nodes, q.Slots, q.Busy = q.Nodes+1, q.Slots+use.Slots, q.Busy+use.Busy
	for i := range q.Kinds {
		if slices.Contains(kinds, q.Kinds[i].Name) {
			q.Kinds[i].Nodes++
		}
	}
}

// A count is a row of counts.lua.
type count struct {
	queue, kind string
	state       State
	total       bool
	jobs        int
}

func (c *Client) counts(ctx context.Context, p *store.Partition) (counts []count, _ error) {
	rows, err := c.store.Redis.HGetAll(ctx, p.Key(store.Counts)).Result()
	for field, value := range rows {
		f := store.Fields{Rest: field + " " + value}
		queue, kind := f.Until('/'), f.Next()
		state, total := strings.CutPrefix(f.Next(), "+")
		counts = append(counts, count{queue, kind, State(state), total, int(f.Int())})
	}
	return counts, c.store.ReadError(ctx, err)
}

// A survey is what one partition knows of the queues.
type survey struct {
	counts []count
	paused []string
	oldest map[string]time.Time
}

func (c *Client) survey(ctx context.Context, p *store.Partition) (s survey, err error) {
	if s.counts, err = c.counts(ctx, p); err != nil {
		return s, err
	}
	fields := c.store.Redis.HScan(ctx, p.Key(store.Meta), 0, pausedPrefix+"*", 1000).Iterator()
	for field := range fields.Vals(ctx) {
		if name, ok := strings.CutPrefix(field, pausedPrefix); ok {
			s.paused = append(s.paused, name)
		}
	}
	s.oldest = map[string]time.Time{}
	// Both tables are in order of ticket after a prefix that starts with the queue.
	heads := func(table store.Table, shelf, end string, fields int) error {
		for from := "[" + shelf; ; {
			first, err := c.store.Redis.ZRangeByLex(ctx, p.Key(table), &redis.ZRangeBy{Min: from, Max: end, Count: 1}).Result()
			if len(first) == 0 {
				return err
			}
			parts := strings.SplitN(first[0], " ", fields+2)
			queue, _, _ := strings.Cut(parts[0][len(shelf):], "/")
			if since, known := store.TicketTime(parts[fields]), s.oldest[queue]; known.IsZero() || since.Before(known) {
				s.oldest[queue] = since
			}
			from = "(" + strings.Join(parts[:fields], " ") + "!"
		}
	}
	err = errors.Join(fields.Err(), heads(store.Shelves, "ready/", "(ready0", 1), heads(store.Offers, "", "+", 2))
	return s, c.store.ReadError(ctx, err)
}

// everywhere asks every partition at once.
func everywhere[T any](ctx context.Context, c *Client, ask func(*store.Partition) (T, error)) ([]T, error) {
	partitions, err := c.store.Open(ctx)
	if err != nil {
		return nil, err
	}
	answers := make([]T, len(partitions))
	var group errgroup.Group
	for i, p := range partitions {
		group.Go(func() (err error) {
			answers[i], err = ask(p)
			return err
		})
	}
	return answers, group.Wait()
}
