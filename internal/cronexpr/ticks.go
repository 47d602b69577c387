package cronexpr

import (
	"iter"
	"sort"
	"time"
)

// horizon bounds the search for a tick. The rarest date, 29 February on a given
// weekday, comes at least every 40 years.
const horizon = 41 * 366 * secondsPerDay

// Next returns the first tick later than after, in UTC, or the zero time if there
// is none. The ticks of @every are multiples of its interval since the Unix epoch,
// so that all nodes agree on them.
func (s *Schedule) Next(after time.Time) time.Time {
	if s.every > 0 {
		return time.Unix((floorDiv(after.Unix(), s.every)+1)*s.every, 0).UTC()
	}
	from := after.Unix() + 1
	for span := range s.spans(from, from+horizon) {
		if span.madeUp {
			return time.Unix(span.from, 0).UTC()
		}
		if wall, ok := s.calendar.first(span.from+span.offset, span.to+span.offset); ok {
			return time.Unix(wall-span.offset, 0).UTC()
		}
	}
	return time.Time{}
}

// Between returns the last keep ticks in (after, until], oldest first, and how
// many ticks there are in all. Its cost grows with keep and with the number of
// days, not with the total.
func (s *Schedule) Between(after, until time.Time, keep int) (latest []time.Time, total int) {
	from, to := after.Unix()+1, until.Unix()+1
	total = s.count(from, to)
	if keep = min(keep, total); keep <= 0 {
		return nil, total
	}
	if keep < total {
		from += int64(sort.Search(int(to-from), func(i int) bool { return s.count(from+int64(i), to) <= keep }))
	}
	latest = make([]time.Time, keep)
	tick := time.Unix(from-1, 0)
	for i := range latest {
		tick = s.Next(tick)
		latest[i] = tick
	}
	return latest, total
}

// count returns the number of ticks in [from, to).
func (s *Schedule) count(from, to int64) (n int) {
	if s.every > 0 {
		return int(max(0, floorDiv(to-1, s.every)-floorDiv(from-1, s.every)))
	}
	for span := range s.spans(from, to) {
		if span.madeUp {
			n++
		} else {
			n += s.calendar.count(span.from+span.offset, span.to+span.offset)
		}
	}
	return n
}

// A span is a stretch [from, to) of Unix time in which the schedule ticks whenever
// the wall clock matches, or else the single tick that makes up for skipped times.
type span struct {
	from, to, offset int64
	madeUp           bool
}

// spans applies the rule for clock changes to [from, to).
func (s *Schedule) spans(from, to int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		for from < to {
			p := periodAt(s.zone, from, to)
			if s.fixed && p.jump < 0 {
				from = max(from, p.start-p.jump) // these times have been shown once already
			}
			if s.fixed && p.jump > 0 && from == p.start && s.calendar.count(from+p.offset-p.jump, from+p.offset) > 0 {
				if !yield(span{from: from, madeUp: true}) {
					return
				}
				from++
			}
			if !yield(span{from: from, to: p.end, offset: p.offset}) {
				return
			}
			from = max(from, p.end)
		}
	}
}
