package cronexpr

import (
	"math/bits"
	"time"

	"github.com/robfig/cron/v3"
)

const secondsPerDay = 24 * 60 * 60

// A calendar is a set of wall-clock times and knows no zones. A wall-clock time
// is given as the Unix time at which a clock in UTC shows it.
type calendar struct {
	seconds, minutes, hours, days, months, weekdays uint64 // a bit for each value

	lastDay bool // the days include L
	either  bool // a date needs its day or its weekday to match, not both
}

// first returns the earliest time in [from, to).
func (c *calendar) first(from, to int64) (wall int64, ok bool) {
	// robfig/cron knows no L and searches five years at most, so it is only
	// asked for the time within a day.
	clock := cron.SpecSchedule{
		Second: c.seconds, Minute: c.minutes, Hour: c.hours,
		Dom: ^uint64(0), Month: ^uint64(0), Dow: ^uint64(0), Location: time.UTC,
	}
	for ; from < to; from = nextMidnight(from) {
		if !c.hasDate(from) {
			continue
		}
		if wall = clock.Next(time.Unix(from-1, 0)).Unix(); wall < nextMidnight(from) {
			return wall, wall < to
		}
	}
	return 0, false
}

// count returns how many times lie in [from, to), at a constant cost for each day.
func (c *calendar) count(from, to int64) (n int) {
	for ; from < to; from = nextMidnight(from) {
		if c.hasDate(from) {
			midnight := nextMidnight(from) - secondsPerDay
			n += c.countBefore(min(to-midnight, secondsPerDay)) - c.countBefore(from-midnight)
		}
	}
	return n
}

// countBefore counts the times of a day that are less than elapsed seconds into it.
func (c *calendar) countBefore(elapsed int64) int {
	h, m, s := int(elapsed/3600), int(elapsed/60%60), int(elapsed%60)
	perMinute := bits.OnesCount64(c.seconds)
	n := below(c.hours, h) * bits.OnesCount64(c.minutes) * perMinute
	if has(c.hours, h) {
		n += below(c.minutes, m) * perMinute
		if has(c.minutes, m) {
			n += below(c.seconds, s)
		}
	}
	return n
}

func (c *calendar) hasDate(wall int64) bool {
	t := time.Unix(wall, 0).UTC()
	_, month, day := t.Date()
	if !has(c.months, int(month)) {
		return false
	}
	byDay := has(c.days, day) || c.lastDay && t.Add(24*time.Hour).Day() == 1
	byWeekday := has(c.weekdays, int(t.Weekday()))
	if c.either {
		return byDay || byWeekday
	}
	return byDay && byWeekday
}

func has(set uint64, value int) bool  { return set&(1<<value) != 0 }
func below(set uint64, value int) int { return bits.OnesCount64(set & (1<<value - 1)) }

func nextMidnight(t int64) int64 { return (floorDiv(t, secondsPerDay) + 1) * secondsPerDay }

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}
