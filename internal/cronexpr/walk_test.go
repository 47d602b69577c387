package cronexpr

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// A model is a random schedule that knows its meaning without the parser.
type model struct{ minute, hour, day, weekday modelField }

type modelField struct {
	text string
	has  func(int) bool
}

func (f modelField) star() bool { return strings.HasPrefix(f.text, "*") }

// randomField favours values near likely, so that ticks fall on clock changes.
func randomField(r *rand.Rand, low, high, likely int) modelField {
	a, b, step := min(high, max(low, likely+r.IntN(3)-1)), low+r.IntN(high-low+1), 2+r.IntN(4)
	switch r.IntN(5) {
	case 0:
		return modelField{"*", func(int) bool { return true }}
	case 1:
		return modelField{fmt.Sprintf("*/%d", step), func(v int) bool { return (v-low)%step == 0 }}
	case 2:
		return modelField{fmt.Sprint(a), func(v int) bool { return v == a }}
	case 3:
		return modelField{fmt.Sprintf("%d,%d", a, b), func(v int) bool { return v == a || v == b }}
	}
	return modelField{fmt.Sprintf("%d-%d", min(a, b), max(a, b)), func(v int) bool { return min(a, b) <= v && v <= max(a, b) }}
}

func (m model) matches(wall time.Time) bool {
	day, weekday := m.day.has(wall.Day()), m.weekday.has(int(wall.Weekday()))
	date := day || weekday
	if m.day.star() || m.weekday.star() {
		date = day && weekday
	}
	return date && m.hour.has(wall.Hour()) && m.minute.has(wall.Minute())
}

// walk looks at the clock every minute. A fixed time fires when the clock first
// reaches or passes it.
func (m model) walk(zone *time.Location, after, until time.Time) (ticks []time.Time) {
	var reached time.Time
	for t := after.Add(-3 * time.Hour); !t.After(until); t = t.Add(time.Minute) {
		_, offset := t.In(zone).Zone()
		wall := t.Add(time.Duration(offset) * time.Second)
		fires := m.matches(wall)
		if !m.minute.star() && !m.hour.star() && !reached.IsZero() {
			for fires = false; reached.Before(wall); {
				reached = reached.Add(time.Minute)
				fires = fires || m.matches(reached)
			}
		} else {
			reached = wall
		}
		if fires && t.After(after) {
			ticks = append(ticks, t)
		}
	}
	return ticks
}

func TestTicksAgreeWithAWalkThroughEveryMinute(t *testing.T) {
	t.Parallel()
	for seed, name := range strings.Fields(`UTC America/New_York America/Santiago America/Havana America/St_Johns
		America/Sao_Paulo America/Nuuk America/Caracas Europe/Berlin Europe/Dublin Europe/Moscow Africa/Casablanca Africa/Cairo
		Asia/Tehran Asia/Gaza Asia/Kathmandu Asia/Pyongyang Australia/Lord_Howe Pacific/Apia Pacific/Chatham Antarctica/Troll`) {
		zone, err := LoadZone(name)
		if err != nil {
			t.Fatal(err)
		}
		r := rand.New(rand.NewPCG(1, uint64(seed)))
		for range 60 {
			change := time.Date(2005+r.IntN(40), time.Month(1+r.IntN(12)), 1, 0, 0, 0, 0, zone)
			if _, end := change.ZoneBounds(); !end.IsZero() {
				change = end.Truncate(time.Minute)
			}
			m := model{
				randomField(r, 0, 59, 30*r.IntN(2)), randomField(r, 0, 23, change.Hour()),
				randomField(r, 1, 31, change.Day()), randomField(r, 0, 6, int(change.Weekday())),
			}
			expr := fmt.Sprintf("%s %s %s * %s", m.minute.text, m.hour.text, m.day.text, m.weekday.text)
			after := change.UTC().Add(time.Duration(60-r.IntN(1<<(4+r.IntN(8)))) * time.Minute)
			until := after.Add(48 * time.Hour)
			s, want := mustParse(t, expr, name), m.walk(zone, after, until)

			var got []time.Time
			for tick := s.Next(after); !tick.After(until); tick = s.Next(tick) {
				got = append(got, tick)
			}
			if !slices.EqualFunc(got, want, time.Time.Equal) {
				t.Fatalf("%q in %s after %v:\n got %v\nwant %v", expr, name, after, got, want)
			}
			keep := r.IntN(len(want) + 2)
			latest, total := s.Between(after, until, keep)
			if total != len(want) || !slices.EqualFunc(latest, want[max(0, total-keep):], time.Time.Equal) {
				t.Fatalf("%q in %s after %v: the last %d of %d are %v; all are %v", expr, name, after, keep, total, latest, want)
			}
		}
	}
}
