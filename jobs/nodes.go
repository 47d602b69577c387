package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

const (
	announceEvery = 2 * time.Second
	nodeLease     = 10 * time.Second
)

// A Node is a running worker, as it last described itself: at most a few seconds ago.
type Node struct {
	// ID is the name and a suffix, as in holds and reports.
	ID     string     `json:"id"`
	Name   string     `json:"name"`
	Queues []QueueUse `json:"queues"`
	Kinds  []string   `json:"kinds"`
	// Draining is set once the worker takes no more jobs.
	Draining bool `json:"draining"`
	// Started and Clock are by the node's clock, and Seen is the same moment as Clock by Redis's.
	Started time.Time `json:"started"`
	Clock   time.Time `json:"clock"`
	Seen    time.Time `json:"seen"`
	// Skew is how far the node's clock is ahead of Redis's.
	Skew time.Duration `json:"skew_ns"`
}

// A QueueUse is a worker's slots for a queue.
type QueueUse struct {
	Name  string `json:"name"`
	Slots int    `json:"slots"`
	Busy  int    `json:"busy"`
}

// Nodes returns the live workers, by name. One that dies is listed for up to 10 s.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	nodes, _, err := c.nodes(ctx)
	return nodes, err
}

// nodes also returns Redis's time.
func (c *Client) nodes(ctx context.Context) (nodes []Node, now time.Time, err error) {
	partitions, err := c.store.Open(ctx)
	if err != nil {
		return nil, now, err
	}
	var rows *redis.StringSliceCmd
	now, err = partitions[0].Read(ctx, func(pipe redis.Pipeliner) { rows = pipe.HVals(ctx, partitions[0].Key(store.Nodes)) })
	if err != nil {
		return nil, now, err
	}
	nodes = []Node{}
	for _, row := range rows.Val() {
		f := store.Fields{Rest: row}
		seen, deadline := f.Time(), f.Time()
		var node Node
		if deadline.After(now) && json.Unmarshal([]byte(f.Rest), &node) == nil {
			node.Seen, node.Skew = seen, node.Clock.Sub(seen).Truncate(time.Millisecond)
			nodes = append(nodes, node)
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return nodes, now, nil
}

// An announcer keeps a dispatcher's row in the table of nodes.
type announcer struct {
	partition *store.Partition
	id        string
	started   time.Time
	latest    chan Node // not sent yet
	done      chan struct{}
}

func newAnnouncer(p *store.Partition) *announcer {
	a := &announcer{partition: p, id: p.Store.NewID(), started: time.Now(), latest: make(chan Node, 1), done: make(chan struct{})}
	go a.run()
	return a
}

// run sends one operation at a time, so that none overtakes another.
func (a *announcer) run() {
	defer close(a.done)
	for node := range a.latest {
		node.Clock = time.Now()
		text, _ := json.Marshal(node)                                                             // plain data
		_ = a.partition.Send("nodes.announce", a.id, store.Millis(nodeLease), string(text)).Err() // the next makes up for it
	}
	_ = a.partition.Send("nodes.leave", a.id).Err() // or else the row lapses
}

func (a *announcer) announce(d *dispatcher) {
	s := a.partition.Store
	node := Node{ID: s.Node, Name: s.Name, Queues: []QueueUse{}, Draining: d.stopping, Started: a.started}
	node.Kinds = append([]string{}, slices.Sorted(maps.Keys(d.registry.Load().handlers))...)
	busy := map[*queue]int{}
	for _, e := range d.executions {
		busy[e.queue]++
	}
	for _, q := range d.queues {
		if q.slots > 0 || busy[q] > 0 {
			node.Queues = append(node.Queues, QueueUse{q.name, q.slots, busy[q]})
		}
	}
	slices.SortFunc(node.Queues, func(a, b QueueUse) int { return cmp.Compare(a.Name, b.Name) })
	select {
	case <-a.latest:
	default:
	}
	a.latest <- node
}

// leave removes the row, and does not wait long for Redis.
func (a *announcer) leave() {
	close(a.latest)
	select {
	case <-a.done:
	case <-time.After(time.Second):
	}
}
