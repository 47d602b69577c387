package cron

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/cronexpr"
	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// grace is how late a tick can be without counting as missed.
const grace = 5 * time.Second

// never is the next tick of a schedule that has none.
var never = time.UnixMilli(9_999_999_999_999)

// A settlement is what becomes of a schedule's ticks up to some time.
type settlement struct {
	run   []time.Time
	cause Cause
	// The ticks that do not run, all of them before those that do.
	missed                  int
	firstMissed, lastMissed time.Time
	next                    time.Time
}

// settle applies the rule for missed ticks to those that are due at now.
func (r *record) settle(times *cronexpr.Schedule, now time.Time) settlement {
	s := settlement{cause: BySchedule, next: r.next(times)}
	if s.next.After(now) {
		return s
	}
	keep := 1
	if r.missed == MissedAll {
		keep = r.missedCap
	}
	// The first tick is taken as it is stored: an earlier expression may have planned it.
	first := s.next
	due, later := []time.Time{first}, 0
	if s.next = orNever(times.Next(first)); !s.next.After(now) {
		var latest []time.Time
		latest, later = times.Between(first, now, keep+1)
		due, s.next = append(due, latest...), orNever(times.Next(now))
	}
	late := now.Sub(due[len(due)-1]) > grace
	switch {
	case r.missed == MissedSkip && late:
		keep = 0
	case r.missed == MissedAll && (late || later > 0):
		s.cause = ByCatchUp
	}
	left := max(len(due)-keep, 0)
	if s.run = due[left:]; left > 0 {
		s.missed, s.firstMissed, s.lastMissed = 1+later-len(s.run), first, due[left-1]
	}
	return s
}

// next returns the first tick that has not been settled.
func (r *record) next(times *cronexpr.Schedule) time.Time {
	if r.planned {
		return r.from
	}
	return orNever(times.Next(r.from))
}

func orNever(tick time.Time) time.Time {
	if tick.IsZero() {
		return never
	}
	return tick
}

// advance returns the operation that settles the ticks up to now.
func (r *record) advance(home *store.Partition, name string, times *cronexpr.Schedule, now time.Time) store.Op {
	s, missed := r.settle(times, now), ""
	if s.missed > 0 {
		missed = unixMillis(s.firstMissed) + " " + unixMillis(s.lastMissed) + " " + strconv.Itoa(s.missed)
	}
	settled := now
	if r.from.After(now) { // the clock has gone back
		settled = r.from
	}
	return store.Op{"agenda.advance", name, r.version, unixMillis(settled), unixMillis(s.next), missed, r.encodeTicks(home, s.cause, s.run...)}
}

// pause returns how long a tick's job is delayed.
func (r *record) pause(cause Cause) time.Duration {
	if cause != BySchedule || r.jitter == 0 {
		return r.delay
	}
	return r.delay + rand.N(r.jitter)
}
