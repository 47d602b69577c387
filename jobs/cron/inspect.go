package cron

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/cronexpr"
	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

const (
	defaultPage = 100
	maxPage     = 1000
	shownTicks  = 3
)

// What more schedules.read replies with.
const (
	briefly     = ""
	withJob     = "job"
	withHistory = "history"
)

// Info is a schedule as Redis has it.
type Info struct {
	Name string `json:"name"`
	Expr string `json:"expr"`
	// Zone is the one in effect, which a CRON_TZ prefix of Expr may have chosen.
	Zone string `json:"zone"`
	// Job is the name of the definition that it starts.
	Job   string `json:"job"`
	Queue string `json:"queue"`
	// Args is filled in by [Client.Get] only.
	Args      json.RawMessage `json:"args,omitzero"`
	Overlap   Overlap         `json:"overlap"`
	Missed    Missed          `json:"missed"`
	MissedCap int             `json:"missed_cap"`
	Jitter    time.Duration   `json:"jitter_ns,omitzero"`

	// Declared is false for a schedule that was set at run time. Nodes are the live ones that declare it.
	Declared bool     `json:"declared"`
	Nodes    []string `json:"nodes,omitzero"`
	// Retired means that it does not tick, because other nodes live and none declares it.
	Retired bool `json:"retired"`
	Paused  bool `json:"paused"`

	// Next has the next three ticks in Zone, unless it is paused or retired. If
	// the first is in the past, no scheduler has fired it yet.
	Next []time.Time `json:"next"`
	// Last is the latest entry of its history.
	Last *Tick `json:"last,omitzero"`
	// Active is the latest tick's job, until that ends. Waiting counts the ticks that wait their turn.
	Active  jobs.ID `json:"active,omitzero"`
	Waiting int     `json:"waiting"`
}

// A Query selects a page of schedules. Its zero value asks for the first 100.
type Query struct {
	// Prefix is what the names begin with.
	Prefix string
	// After is the Next of the page before.
	After string
	// Limit is up to 1,000.
	Limit int
}

// A Page is some schedules in order of name.
type Page struct {
	Schedules []Info `json:"schedules"`
	// Next is empty on the last page.
	Next string `json:"next,omitzero"`
	// Total counts the schedules that have the prefix, on all pages.
	Total int `json:"total"`
}

// Get returns a schedule.
func (c *Client) Get(ctx context.Context, name string) (Info, error) {
	v, err := c.read(ctx, name, withJob)
	if err != nil {
		return Info{}, err
	}
	info, fields := v.info(name), strings.SplitN(v.job, "\t", 3)
	if args := fields[len(fields)-1]; args != "" {
		info.Args = json.RawMessage(args)
	}
	return info, nil
}

// History returns what came of a schedule's latest ticks, about 50 entries, the newest first.
func (c *Client) History(ctx context.Context, name string) ([]Tick, error) {
	v, err := c.read(ctx, name, withHistory)
	return v.history, err
}

// List returns a page of schedules. Its cost does not depend on how many there are.
func (c *Client) List(ctx context.Context, query Query) (Page, error) {
	if query.Limit = cmp.Or(query.Limit, defaultPage); query.Limit < 1 || query.Limit > maxPage {
		return Page{}, fmt.Errorf("a page has 1 to 1,000 schedules, not %d", query.Limit)
	}
	page, err := c.list(ctx, query)
	if err != nil {
		return Page{}, fmt.Errorf("list schedules: %w", err)
	}
	return page, nil
}

func (c *Client) list(ctx context.Context, query Query) (Page, error) {
	partitions, err := c.store.Open(ctx)
	if err != nil {
		return Page{}, err
	}
	names, total, err := c.names(ctx, partitions, query)
	if err != nil {
		return Page{}, err
	}
	page := Page{Schedules: []Info{}, Total: total}
	if len(names) > query.Limit {
		names, page.Next = names[:query.Limit], names[query.Limit-1]
	}
	for part := range slices.Chunk(names, partOps) {
		reads := make([]store.Routed, len(part))
		for i, name := range part {
			reads[i] = store.Routed{Partition: partitions.Of(name), Op: store.Op{"schedules.read", name, briefly}}
		}
		store.SendEach(reads)
		for i, read := range reads {
			reply, err := read.Call.Wait(ctx)
			if err != nil {
				return Page{}, err
			}
			if refusals[reply] == nil { // else it has just been deleted
				page.Schedules = append(page.Schedules, parseView(read.Partition, reply).info(part[i]))
			}
		}
	}
	return page, nil
}

// names returns the names of a page in order, and some more if it is not the last.
func (c *Client) names(ctx context.Context, partitions store.Partitions, query Query) (names []string, total int, err error) {
	const index = "name "
	first, last := "["+index+query.Prefix, "["+index+query.Prefix+strings.Repeat("\xff", 256)
	within := &redis.ZRangeBy{Min: first, Max: last, Count: int64(query.Limit) + 1}
	if query.After >= query.Prefix {
		within.Min = "(" + index + query.After
	}
	pipe := c.store.Redis.Pipeline()
	members, counts := make([]*redis.StringSliceCmd, len(partitions)), make([]*redis.IntCmd, len(partitions))
	for i, p := range partitions {
		members[i] = pipe.ZRangeByLex(ctx, p.Key(store.Agenda), within)
		counts[i] = pipe.ZLexCount(ctx, p.Key(store.Agenda), first, last)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, 0, c.store.ReadError(ctx, err)
	}
	for i := range partitions {
		for _, member := range members[i].Val() {
			names = append(names, member[len(index):])
		}
		total += int(counts[i].Val())
	}
	slices.Sort(names)
	return names, total, nil
}

// A view is the reply of schedules.read.
type view struct {
	record
	home    *store.Partition
	now     time.Time
	retired bool
	owners  string
	history []Tick
	job     string
}

func (c *Client) read(ctx context.Context, name, more string) (view, error) {
	reply, err := c.do(ctx, "schedules.read", name, more)
	if err != nil {
		return view{}, err
	}
	partitions, err := c.store.Open(ctx)
	return parseView(partitions.Of(name), reply), err
}

func parseView(home *store.Partition, reply string) view {
	f := store.Fields{Rest: reply}
	v := view{home: home, now: f.Time(), retired: f.Int() == 1, owners: f.Until('\t'), record: parseRecord(f.Until('\t'))}
	v.history = parseTicks(f.Until('\x1f'))
	v.job = f.Rest
	return v
}

func (v view) info(name string) Info {
	info := Info{
		Name: name, Expr: v.expr, Zone: v.zone, Job: v.kind, Queue: v.queue,
		Overlap: v.overlap, Missed: v.missed, MissedCap: v.missedCap, Jitter: v.jitter,
		Declared: v.declared, Retired: v.retired, Paused: v.paused, Active: v.active, Waiting: v.waiting, Next: []time.Time{},
	}
	for _, owner := range strings.Split(v.owners, ",")[1:] {
		id, _, _ := strings.Cut(owner, "=")
		info.Nodes = append(info.Nodes, store.NodeOf(id))
	}
	if len(v.history) > 0 {
		info.Last = &v.history[0]
	}
	times, err := cronexpr.Parse(v.expr, v.zone)
	if err != nil { // a later release has set it, or one that knows more zones
		return info
	}
	info.Zone = times.Location().String()
	for tick := v.next(times); !v.paused && !v.retired && tick.Before(never) && len(info.Next) < shownTicks; {
		info.Next = append(info.Next, tick.In(times.Location()))
		if tick.Before(v.now) {
			tick = v.now
		}
		tick = orNever(times.Next(tick))
	}
	return info
}
