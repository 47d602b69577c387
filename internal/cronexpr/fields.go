package cronexpr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// A field is one of an expression's six. robfig/cron parses each on its own, once
// the forms that it lacks are rewritten and those that it misreads are refused.
type field struct {
	name   string
	values int // how many there are, and so the largest step that means anything
	option cron.ParseOption
	bits   func(*cron.SpecSchedule) uint64
}

var (
	second = field{"second", 60, cron.Second, func(s *cron.SpecSchedule) uint64 { return s.Second }}
	minute = field{"minute", 60, cron.Minute, func(s *cron.SpecSchedule) uint64 { return s.Minute }}
	hour   = field{"hour", 24, cron.Hour, func(s *cron.SpecSchedule) uint64 { return s.Hour }}
	day    = field{"day", 31, cron.Dom, func(s *cron.SpecSchedule) uint64 { return s.Dom }}
	month  = field{"month", 12, cron.Month, func(s *cron.SpecSchedule) uint64 { return s.Month }}
	// Weekdays are read as hours, because robfig/cron's own end at 6.
	weekday = field{"weekday", 7, cron.Hour, hour.bits}
)

// starBit is robfig/cron's mark for a field that is a bare *.
const starBit = 1 << 63

var (
	itemForm     = regexp.MustCompile(`^(?:[*?]|([0-9a-z]+)(?:-([0-9a-z]+))?)(?:/([0-9]+))?$`)
	weekdayNames = []string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}
)

func parseCalendar(words []string) (calendar, error) {
	c := calendar{either: !beginsWithStar(words[3]) && !beginsWithStar(words[5])}
	sets := []*uint64{&c.seconds, &c.minutes, &c.hours, &c.days, &c.months, &c.weekdays}
	for i, f := range []field{second, minute, hour, day, month, weekday} {
		for item := range strings.SplitSeq(strings.ToLower(words[i]), ",") {
			if f.name == day.name && item == "l" {
				c.lastDay = true
				continue
			}
			set, err := f.parse(item)
			if err != nil {
				return c, fmt.Errorf("%s %q: %w", f.name, words[i], err)
			}
			*sets[i] |= set
		}
	}
	if has(c.weekdays, 7) {
		c.weekdays |= 1 << time.Sunday
	}
	return c, nil
}

// parse returns the set of values that one item of a list names.
func (f field) parse(item string) (set uint64, err error) {
	match := itemForm.FindStringSubmatch(item)
	if match == nil {
		return 0, errors.New("write *, a value or a range such as 1-5, each with an optional /step, and commas between them")
	}
	from, to, step := match[1], match[2], match[3]
	if n, _ := strconv.Atoi(step); n > f.values {
		return 0, fmt.Errorf("a step starts again after %d, so it cannot be larger: use @every for such an interval", f.values)
	}
	if f.name == weekday.name {
		if item, err = weekdayRange(from, to, step); err != nil {
			return 0, err
		}
	}
	parsed, err := cron.NewParser(f.option).Parse(item)
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), ": ")
		return 0, errors.New(strings.Replace(cause, "failed to parse int from", "unknown value", 1))
	}
	return f.bits(parsed.(*cron.SpecSchedule)) &^ starBit, nil
}

// weekdayRange writes an item in numbers, with 7 for a Sunday that ends a range.
func weekdayRange(from, to, step string) (string, error) {
	switch {
	case from == "":
		from, to = "0", "6"
	case to == "" && step != "":
		to = "7"
	case to == "":
		to = from
	}
	first, last := weekdayNumber(from), weekdayNumber(to)
	if first < 0 || last < 0 {
		return "", errors.New("write 0 to 7 or SUN to SAT")
	}
	if last == 0 && first > 0 {
		last = 7
	}
	if first == 7 && last < 7 {
		first = 0
	}
	return strings.TrimSuffix(fmt.Sprintf("%d-%d/%s", first, last, step), "/"), nil
}

func weekdayNumber(word string) int {
	if n, err := strconv.Atoi(word); err == nil && n <= 7 {
		return n
	}
	return slices.Index(weekdayNames, word)
}

func beginsWithStar(word string) bool { return word[0] == '*' || word[0] == '?' }
