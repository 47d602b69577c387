package locking

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// listedKeys is how many of a waiter's keys are shown.
const listedKeys = 10

// A KeyState is who holds a key and who waits for it. Times are by Redis's clock.
type KeyState struct {
	Key string `json:"key"`
	// Holding counts the live holds. Holders has the oldest: 10 in a list, 1,000 from [Locker.Inspect].
	Holding int      `json:"holding"`
	Holders []Holder `json:"holders"`
	// Waiting counts the waiters. Only [Locker.Inspect] fills in Waiters.
	Waiting int      `json:"waiting"`
	Waiters []Waiter `json:"waiters,omitempty"`
	// Starts is how many starts count against the key's rate limit now.
	Starts int `json:"starts,omitempty"`
}

// A Party is who holds or wants a key, and how.
type Party struct {
	// ID names the hold or waiter.
	ID string `json:"id"`
	// Node is empty for a waiting job, which any node may take.
	Node string `json:"node,omitempty"`
	// Label is the name of the request or spec, or a job's kind.
	Label string `json:"label,omitempty"`
	// JobID and JobKind are empty for a direct caller.
	JobID   string `json:"job_id,omitempty"`
	JobKind string `json:"job_kind,omitempty"`
	// Mode is "exclusive", "shared", "permit" or, for a waiter, "rate".
	Mode string `json:"mode"`
	// Permits is the number of permits that the request allows.
	Permits int `json:"permits,omitempty"`
	// Age is the time since the grant, or since the waiter got its ticket.
	Age time.Duration `json:"age_ns"`
}

// A Holder is a live hold on a key.
type Holder struct {
	Party
	Token int64 `json:"token"`
	// Depth is 1 plus the re-entries, as of the last renewal. It is 0 if the hold is revoked or kept.
	Depth     int           `json:"depth"`
	LeaseLeft time.Duration `json:"lease_left_ns"`
	// Revoked means that the hold will not be renewed.
	Revoked bool `json:"revoked,omitempty"`
	// Kept means that no work runs under the hold, which stays for LeaseLeft, as after AtLeast.
	Kept bool `json:"kept,omitempty"`
}

// A Waiter is a request in a key's line.
type Waiter struct {
	Party
	// Queue is a job's.
	Queue string `json:"queue,omitempty"`
	// Nested means that it waits only for holders, and not for earlier waiters.
	Nested bool `json:"nested,omitempty"`
	// Keys are the first 10 that it wants in this key's partition.
	Keys []string `json:"keys"`
}

func (s KeyState) inUse() bool { return s.Holding+s.Waiting+s.Starts > 0 }

// label stores the name of a direct caller's request. Only a job's label has a slash.
func label(name string) string { return strings.ReplaceAll(store.Escape(name), "/", "%2F") }

func (p *Party) setMode(mode store.Mode) {
	switch {
	case mode == store.Exclusive:
		p.Mode = "exclusive"
	case mode == store.Shared:
		p.Mode = "shared"
	case mode.IsRate():
		p.Mode = "rate"
	default:
		p.Mode, p.Permits = "permit", mode.Permits()
	}
}

// parseRow reads a row as holders.lua describes it, and also returns the names of the key's lines.
func parseRow(key, row string, now time.Time, most int) (state KeyState, lines []string) {
	state = KeyState{Key: key, Holders: []Holder{}}
	for entry := range strings.SplitSeq(row, "\n") {
		fields := store.Fields{Rest: entry}
		id := fields.Next()
		if line, ok := strings.CutPrefix(id, "+"); ok {
			lines = append(lines, line)
			state.Waiting += int(fields.Int())
			continue
		}
		mode, token, deadline, note := fields.Next(), fields.Int(), fields.Time(), fields.Next()
		if !deadline.After(now) || strings.HasPrefix(id, "*") {
			continue
		}
		number := int((&store.Fields{Rest: note}).Int())
		if strings.HasPrefix(id, "@") {
			state.Starts += number
			continue
		}
		h := Holder{Token: token, Depth: number, LeaseLeft: deadline.Sub(now), Revoked: note == "revoked", Kept: note == "kept"}
		h.ID, h.Node, h.Age = id, store.NodeOf(id), max(now.Sub(time.UnixMicro(token)), 0)
		h.setMode(store.Mode(mode))
		name, job, isJob := strings.Cut(fields.Next(), "/")
		if h.Label = store.Unescape(name); isJob {
			h.JobKind, h.JobID = h.Label, store.Unescape(job)
		}
		state.Holders = append(state.Holders, h)
	}
	slices.SortFunc(state.Holders, func(a, b Holder) int { return cmp.Compare(a.Token, b.Token) })
	if state.Holding = len(state.Holders); state.Holding > most {
		state.Holders = slices.Clone(state.Holders[:most])
	}
	return state, lines
}

// parseWaiter reads a record as lines.lua describes it, and reports whether the waiter is still there.
func parseWaiter(key, id, record string, now time.Time) (w Waiter, live bool) {
	f := store.Fields{Rest: record}
	ticket, _, lane, _, deadline, _, name := f.Next(), f.Next(), f.Next(), f.Next(), f.Time(), f.Next(), f.Text()
	w.ID, w.Age, w.Nested = id, max(now.Sub(store.TicketTime(ticket)), 0), store.Nesting(f.Rest) != ""
	for i, lock := range store.Decode(f.Rest) {
		if i < listedKeys {
			w.Keys = append(w.Keys, lock.Key)
		}
		if lock.Key == key {
			w.setMode(lock.Mode)
		}
	}
	if queue, kind, isJob := strings.Cut(lane, "/"); isJob {
		w.Queue, w.JobKind, w.JobID = store.Unescape(queue), store.Unescape(kind), store.Unescape(id)
		w.Label = w.JobKind
		return w, true
	}
	w.Node, w.Label = store.NodeOf(id), name
	return w, deadline.After(now)
}
