package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

const maxPreview = 200

// A Summary is a job as a list shows it. Its times are by Redis's clock.
type Summary struct {
	ID       ID     `json:"id"`
	Kind     string `json:"kind"`
	Queue    string `json:"queue"`
	Priority int    `json:"priority"`
	State    State  `json:"state"`
	// Failures counts the attempts that it has used up, and Crashes how often its node died under it.
	Failures int       `json:"failures"`
	Crashes  int       `json:"crashes"`
	Enqueued time.Time `json:"enqueued"`
	// Since is when it entered its state. A delayed job has Due instead.
	Since time.Time `json:"since,omitzero"`
	Due   time.Time `json:"due,omitzero"`
	// Node, Cancelling and Stuck are for a running job. It is stuck if its
	// handler has not returned although its context has ended.
	Node       string `json:"node,omitzero"`
	Cancelling bool   `json:"cancelling,omitzero"`
	Stuck      bool   `json:"stuck,omitzero"`
	// Keys are those stored with the job. MoreKeys says that it has others, in other partitions.
	Keys     []string `json:"keys,omitzero"`
	MoreKeys bool     `json:"more_keys,omitzero"`
	// Preview is the start of its arguments. A list leaves it empty for arguments over 2 KiB.
	Preview string `json:"preview,omitzero"`
	// Error is that of its last attempt.
	Error string `json:"error,omitzero"`
	// Parent is '<module>:<text>' for the job of a schedule or a run.
	Parent string `json:"parent,omitzero"`
}

// Details are all that Redis has of a job.
type Details struct {
	Summary
	Args    json.RawMessage   `json:"args"`
	Unique  string            `json:"unique,omitzero"` // its unique key
	Tick    time.Time         `json:"tick,omitzero"`
	Baggage map[string]string `json:"baggage,omitzero"`
	// Deadline is when it expires or is skipped, unless it has started.
	Deadline time.Time `json:"deadline,omitzero"`
	// Reports are those of its last 25 attempts, the latest last.
	Reports []Report `json:"reports"`
}

// A stored job is what the tables have under an ID. Its body is empty if it is a blob.
type stored struct {
	record
	id       ID
	enqueued time.Time
	body     string
	reports  string
}

// Job returns a job, or [ErrNotFound].
func (c *Client) Job(ctx context.Context, id ID) (Details, error) {
	job, err := c.loadOne(ctx, id)
	if err != nil {
		return Details{}, err
	}
	extra, args, _ := strings.Cut(job.body, "\t")
	var e extras
	_ = json.Unmarshal([]byte(extra), &e) // most jobs have none
	_, unique, _ := strings.Cut(job.unique, "/")
	d := Details{
		Summary: job.summary(), Args: json.RawMessage(args), Unique: store.Unescape(unique), Tick: e.Tick, Baggage: e.Baggage,
		Deadline: (&store.Fields{Rest: job.expiry[1:]}).Time(), Reports: []Report{},
	}
	if !json.Valid(d.Args) {
		d.Args, _ = json.Marshal(args) // a string
	}
	for line := range strings.Lines(job.reports) {
		d.Reports = append(d.Reports, parseReport(strings.TrimSuffix(line, "\n")))
	}
	return d, nil
}

// loadOne reads a job with its whole body, and the keys that it waits for in other partitions.
func (c *Client) loadOne(ctx context.Context, id ID) (_ *stored, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("job %q: %w", id, err)
		}
	}()
	partitions, err := c.store.Open(ctx)
	if err != nil {
		return nil, err
	}
	home := id.Home(partitions)
	found, err := c.load(ctx, home, []ID{id}, true)
	if err != nil {
		return nil, err
	}
	job := found[0]
	if job == nil {
		return nil, ErrNotFound
	}
	if job.body == "" {
		if job.body, err = c.field(ctx, home, store.Blobs, id.field()); err != nil {
			return nil, err
		}
	}
	if own, spans := strings.CutSuffix(job.request, spanning); spans && job.state == Parked {
		rows, err := everywhere(ctx, c, func(p *store.Partition) (string, error) { return c.field(ctx, p, store.Waiters, id.field()) })
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if fields := strings.SplitN(row, " ", 8); len(fields) == 8 && fields[1] == "remote" {
				own += " " + fields[7]
				job.request = own
			}
		}
	}
	return job, nil
}

// field reads a field of a table, which is empty if there is none.
func (c *Client) field(ctx context.Context, p *store.Partition, table store.Table, name string) (string, error) {
	value, err := c.store.Redis.HGet(ctx, p.Key(table), name).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return value, c.store.ReadError(ctx, err)
}

// load reads jobs of one partition, with nil for each that is gone.
func (c *Client) load(ctx context.Context, p *store.Partition, ids []ID, reports bool) ([]*stored, error) {
	fields := make([]string, len(ids))
	for i, id := range ids {
		fields[i] = id.field()
	}
	// In this order, a job that is deleted meanwhile is not seen with its first
	// header, and one that has ended is seen with its last report.
	pipe := c.store.Redis.Pipeline()
	states, envelopes := pipe.HMGet(ctx, p.Key(store.States), fields...), pipe.HMGet(ctx, p.Key(store.Jobs), fields...)
	var histories *redis.SliceCmd
	if reports {
		histories = pipe.HMGet(ctx, p.Key(store.Reports), fields...)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, c.store.ReadError(ctx, err)
	}
	found := make([]*stored, len(ids))
	for i, id := range ids {
		envelope, exists := envelopes.Val()[i].(string)
		if !exists {
			continue
		}
		header, body, _ := strings.Cut(envelope, "\t")
		job := &stored{record: parseRecord(header), id: id, body: body}
		job.enqueued = store.TicketTime(job.ticket)
		if header, changed := states.Val()[i].(string); changed {
			job.record = parseRecord(header)
		}
		if reports {
			job.reports, _ = histories.Val()[i].(string)
		}
		found[i] = job
	}
	return found, nil
}

func (j *stored) args() string { return j.body[strings.IndexByte(j.body, '\t')+1:] }

func (j *stored) summary() Summary {
	s := Summary{
		ID: j.id, Kind: j.kind, Queue: j.queue, Priority: j.priority, State: j.state, Failures: j.failures, Crashes: j.crashes,
		Enqueued: j.enqueued, Since: j.since, MoreKeys: strings.HasSuffix(j.request, spanning),
		Preview: clip(j.args(), maxPreview), Error: lastError(j.reports),
	}
	if j.parent != store.None {
		s.Parent = j.parent
	}
	for _, lock := range store.Decode(j.request) {
		s.Keys = append(s.Keys, lock.Key)
	}
	slices.Sort(s.Keys)
	switch j.state {
	case Delayed:
		s.Since, s.Due = time.Time{}, j.since
	case Queued:
		s.Since = store.TicketTime(j.ticket)
	case Running:
		if s.Node = store.NodeOf(j.hold); s.Node != "" {
			s.Since = store.TicketTime(j.hold[len(s.Node)+1:])
		}
		s.Cancelling, s.Stuck = strings.HasPrefix(j.flag, "c"), strings.HasSuffix(j.flag, "s")
	}
	return s
}

// lastError returns the error of the latest report, without decoding its output.
func lastError(reports string) (text string) {
	if parts := strings.SplitN(reports[strings.LastIndexByte(reports, '\n')+1:], "\t", 4); len(parts) == 4 {
		_ = json.Unmarshal([]byte(parts[2]), &text) // a worker wrote it
	}
	return text
}

// clip cuts text to about n bytes, between characters.
func clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n], "") + "…"
}
