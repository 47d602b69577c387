package cron

import (
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// A Tick is what came of one tick, or of several in a row that made no job.
type Tick struct {
	// Time is the scheduled time. Of Count ticks, Until is the last.
	Time  time.Time `json:"time"`
	Until time.Time `json:"until,omitzero"`
	Count int       `json:"count"`
	// At is when this was decided, by Redis's clock.
	At      time.Time `json:"at"`
	Outcome Outcome   `json:"outcome"`
	Cause   Cause     `json:"cause"`
	Reason  Reason    `json:"reason,omitzero"`
	// Job is the tick's job, or for a skipped tick the one that was in its way.
	Job jobs.ID `json:"job,omitzero"`
	// State is how the tick's job ended. It is empty until then.
	State jobs.State `json:"state,omitzero"`
}

// Late returns how long after its time the tick was dealt with.
func (t Tick) Late() time.Duration { return t.At.Sub(t.Time) }

// An Outcome is whether a tick made a job.
type Outcome string

// The outcomes of a tick.
const (
	TickRan     Outcome = "ran"
	TickQueued  Outcome = "queued" // it waits its turn, and enters the history when that comes
	TickSkipped Outcome = "skipped"
	TickMissed  Outcome = "missed"
)

// A Cause is what brought a tick about.
type Cause string

// The causes of a tick.
const (
	BySchedule Cause = "schedule"
	ByCatchUp  Cause = "catch-up" // [MissedAll] made up for it
	ByTrigger  Cause = "trigger"
	ByBackfill Cause = "backfill"
)

// A Reason is why a tick made no job.
type Reason string

// The reasons for a skipped tick.
const (
	ReasonOverlap  Reason = "overlap"  // an earlier tick's job had not ended
	ReasonReplaced Reason = "replaced" // a later tick came while it waited for a cancelled job to end
	ReasonBacklog  Reason = "backlog"  // 1,000 ticks were waiting already
)

// The reasons for a missed tick.
const (
	ReasonDowntime Reason = "downtime"
	ReasonPaused   Reason = "paused"
)

// parseTicks reads lines of history, as annals.lua describes them.
func parseTicks(lines string) []Tick {
	ticks := []Tick{}
	for line := range strings.Lines(lines) {
		f := store.Fields{Rest: strings.TrimSuffix(line, "\n")}
		t := Tick{
			Outcome: Outcome(f.Next()), Time: f.Time().UTC(), Until: f.Time().UTC(), Count: int(f.Int()), At: f.Time().UTC(),
			Cause: Cause(f.Next()), Reason: Reason(f.Text()), Job: jobs.ID(f.Text()), State: jobs.State(strings.TrimPrefix(f.Text(), "=")),
		}
		if t.Count == 1 {
			t.Until = time.Time{}
		}
		ticks = append(ticks, t)
	}
	return ticks
}
