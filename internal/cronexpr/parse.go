// Package cronexpr reads cron expressions and finds their ticks in a time zone.
//
// A schedule whose minute and hour both do not begin with * names fixed times.
// When clocks go back, a fixed time fires only the first time; when they go
// forward, the fixed times that were skipped fire once, at the change. Any other
// schedule follows the clock as it is.
package cronexpr

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

// A Schedule is a parsed expression. It is safe for concurrent use.
type Schedule struct {
	zone     *time.Location
	every    int64 // seconds between the ticks of @every; otherwise 0
	calendar calendar
	fixed    bool
}

var descriptors = map[string]string{
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
	"@monthly":  "0 0 1 * *",
	"@weekly":   "0 0 * * 0",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@hourly":   "0 * * * *",
}

// Parse reads five fields, six with seconds first, a descriptor such as @daily,
// or "@every 90s". The zone is an IANA name, UTC if empty; a CRON_TZ= or TZ=
// prefix in expr overrides it. A schedule that can never fire is refused.
func Parse(expr, zone string) (*Schedule, error) {
	s, err := parse(strings.Fields(expr), zone)
	if err != nil {
		return nil, fmt.Errorf("schedule %q: %w", expr, err)
	}
	return s, nil
}

// Location returns the zone whose clocks the schedule follows.
func (s *Schedule) Location() *time.Location { return s.zone }

func parse(words []string, zone string) (s *Schedule, err error) {
	if len(words) > 0 {
		if name, value, ok := strings.Cut(words[0], "="); ok && (strings.EqualFold(name, "CRON_TZ") || strings.EqualFold(name, "TZ")) {
			if value == "" {
				return nil, fmt.Errorf("%s= names no time zone", name)
			}
			zone, words = value, words[1:]
		}
	}
	s = new(Schedule)
	if s.zone, err = LoadZone(zone); err != nil {
		return nil, err
	}
	if len(words) > 0 && strings.EqualFold(words[0], "@every") {
		s.every, err = parseInterval(words[1:])
		return s, err
	}
	if len(words) > 0 && strings.HasPrefix(words[0], "@") {
		fields, ok := descriptors[strings.ToLower(strings.Join(words, " "))]
		if !ok {
			return nil, errors.New("unknown descriptor: use @hourly, @daily, @weekly, @monthly, @yearly or @every 90s")
		}
		words = strings.Fields(fields)
	}
	switch len(words) {
	case 5:
		words = append([]string{"0"}, words...)
	case 6:
	default:
		return nil, fmt.Errorf("found %d fields: write 5 (minute hour day month weekday), or 6 with seconds first", len(words))
	}
	if s.calendar, err = parseCalendar(words); err != nil {
		return nil, err
	}
	s.fixed = !beginsWithStar(words[1]) && !beginsWithStar(words[2])
	if s.Next(time.Now()).IsZero() {
		return nil, errors.New("it never fires: no such date and time exists")
	}
	return s, nil
}

func parseInterval(words []string) (seconds int64, err error) {
	d, err := time.ParseDuration(strings.ToLower(strings.Join(words, " ")))
	if err != nil {
		return 0, errors.New("@every needs one duration in h, m or s, such as 90s or 1h30m")
	}
	if d < time.Second || d%time.Second != 0 {
		return 0, errors.New("@every needs a whole number of seconds, at least 1s")
	}
	return int64(d / time.Second), nil
}
