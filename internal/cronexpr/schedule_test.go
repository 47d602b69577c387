package cronexpr

import (
	"strings"
	"testing"
	"time"
)

func mustParse(t testing.TB, expr, zone string) *Schedule {
	t.Helper()
	s, err := Parse(expr, zone)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestKnownTicks(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ expr, zone, after, ticks string }{
		{"30 2 * * *", "America/New_York", "2026-03-07T00:00:00Z", "2026-03-07T07:30:00Z 2026-03-08T07:00:00Z 2026-03-09T06:30:00Z 2026-03-10T06:30:00Z"},
		{"30 1 * * *", "America/New_York", "2026-10-31T00:00:00Z", "2026-10-31T05:30:00Z 2026-11-01T05:30:00Z 2026-11-02T06:30:00Z 2026-11-03T06:30:00Z"},
		{"0,30 1 * * *", "America/New_York", "2026-11-01T00:00:00Z", "2026-11-01T05:00:00Z 2026-11-01T05:30:00Z 2026-11-02T06:00:00Z 2026-11-02T06:30:00Z"},
		{"0,30 2 * * *", "America/New_York", "2026-03-08T00:00:00Z", "2026-03-08T07:00:00Z 2026-03-09T06:00:00Z 2026-03-09T06:30:00Z 2026-03-10T06:00:00Z"},
		{"0 * * * *", "America/New_York", "2026-11-01T04:30:00Z", "2026-11-01T05:00:00Z 2026-11-01T06:00:00Z 2026-11-01T07:00:00Z 2026-11-01T08:00:00Z"},
		{"*/30 * * * *", "America/New_York", "2026-03-08T06:10:00Z", "2026-03-08T06:30:00Z 2026-03-08T07:00:00Z 2026-03-08T07:30:00Z 2026-03-08T08:00:00Z"},
		{"0 9 * * *", "Australia/Lord_Howe", "2026-04-03T00:00:00Z", "2026-04-03T22:00:00Z 2026-04-04T22:30:00Z 2026-04-05T22:30:00Z 2026-04-06T22:30:00Z"},
		{"15 2 * * *", "Australia/Lord_Howe", "2026-10-02T00:00:00Z", "2026-10-02T15:45:00Z 2026-10-03T15:30:00Z 2026-10-04T15:15:00Z 2026-10-05T15:15:00Z"},
		{"@daily", "America/Santiago", "2025-09-05T00:00:00Z", "2025-09-05T04:00:00Z 2025-09-06T04:00:00Z 2025-09-07T04:00:00Z 2025-09-08T03:00:00Z"},
		{"0 9 * * 6", "America/Santiago", "2025-09-01T00:00:00Z", "2025-09-06T13:00:00Z 2025-09-13T12:00:00Z 2025-09-20T12:00:00Z 2025-09-27T12:00:00Z"},
		{"0 0 31 * *", "Pacific/Apia", "2011-12-01T00:00:00Z", "2011-12-30T10:00:00Z 2012-01-30T10:00:00Z 2012-03-30T10:00:00Z 2012-05-30T11:00:00Z"},
		{"0 0 * * 7", "UTC", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z 2027-01-10T00:00:00Z 2027-01-17T00:00:00Z 2027-01-24T00:00:00Z"},
		{"0 8 * * fri-sun", "UTC", "2027-01-04T00:00:00Z", "2027-01-08T08:00:00Z 2027-01-09T08:00:00Z 2027-01-10T08:00:00Z 2027-01-15T08:00:00Z"},
		{"0 0 */2 * MON", "UTC", "2027-01-01T00:00:00Z", "2027-01-11T00:00:00Z 2027-01-25T00:00:00Z 2027-02-01T00:00:00Z 2027-02-15T00:00:00Z"},
		{"0 0 13 * FRI", "UTC", "2027-01-02T00:00:00Z", "2027-01-08T00:00:00Z 2027-01-13T00:00:00Z 2027-01-15T00:00:00Z 2027-01-22T00:00:00Z"},
		{"0 18 L * *", "Asia/Shanghai", "2028-01-01T00:00:00Z", "2028-01-31T10:00:00Z 2028-02-29T10:00:00Z 2028-03-31T10:00:00Z 2028-04-30T10:00:00Z"},
		{"5/20 3 ? jan,Jul *", "UTC", "2027-01-31T00:00:00Z", "2027-01-31T03:05:00Z 2027-01-31T03:25:00Z 2027-01-31T03:45:00Z 2027-07-01T03:05:00Z"},
		{"CRON_TZ=Asia/Tokyo\t@DAILY\r\n", "Europe/Berlin", "2027-01-01T00:00:00Z", "2027-01-01T15:00:00Z"},
		{"@every 7m", "Asia/Kathmandu", "1970-01-01T00:08:00.5Z", "1970-01-01T00:14:00Z 1970-01-01T00:21:00Z"},
		{"*/20 0 0 1,l 2 *", "", "2027-02-01T00:00:20Z", "2027-02-01T00:00:40Z 2027-02-28T00:00:00Z"},
		{"0 0 29 2 */7", "", "2088-03-01T00:00:00Z", "2128-02-29T00:00:00Z"},
		{"0 0 * * 7-1", "", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z 2027-01-04T00:00:00Z 2027-01-10T00:00:00Z"},
		{"0 12 * * *", "Europe/Berlin", "2040-12-30T12:00:00Z", "2040-12-31T11:00:00Z 2041-01-01T11:00:00Z"},
	} {
		s := mustParse(t, c.expr, c.zone)
		tick, err := time.Parse(time.RFC3339, c.after)
		if err != nil {
			t.Fatal(err)
		}
		for want := range strings.FieldsSeq(c.ticks) {
			if tick = s.Next(tick); tick.Format(time.RFC3339) != want {
				t.Errorf("%q in %s: got %v, want %s", c.expr, c.zone, tick, want)
			}
		}
	}
}

func TestBadSchedulesAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	for expr, want := range map[string]string{
		"":                                   "found 0 fields",
		"* * * *":                            "found 4 fields",
		"TZ=UTC":                             "found 0 fields",
		"TZ= @daily":                         "names no time zone",
		"TZ=Local @daily":                    "unknown time zone",
		"TZ=Mars/Olympus @daily":             "unknown time zone",
		"*/90 * * * *":                       "use @every",
		"*/0 * * * *":                        "positive",
		"*-5 * * * *":                        `minute "*-5"`,
		"1,,2 * * * *":                       `minute "1,,2"`,
		"0 24 * * *":                         `hour "24"`,
		"0 0 * foo *":                        "unknown value foo",
		"0 0 * * 8":                          "0 to 7",
		"0 0 * * 5L":                         "0 to 7",
		"0 0 30 2 *":                         "never fires",
		"TZ=America/New_York * 2 8-14 3 */7": "never fires",
		"@reboot":                            "unknown descriptor",
		"@every":                             "needs one duration",
		"@every 0s":                          "at least 1s",
		"@every 1500ms":                      "whole number",
	} {
		if _, err := Parse(expr, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", expr, err, want)
		}
	}
}

func TestBetweenCountsLongDowntime(t *testing.T) {
	t.Parallel()
	after := time.Date(2027, 3, 20, 0, 0, 0, 0, time.UTC)
	until := after.AddDate(0, 0, 14)
	for _, expr := range []string{"* * * * * *", "@every 1s"} {
		s := mustParse(t, expr, "Europe/Berlin")
		latest, total := s.Between(after, until, 2)
		if total != 14*secondsPerDay || len(latest) != 2 || !latest[0].Equal(until.Add(-time.Second)) || !latest[1].Equal(until) {
			t.Errorf("%s: got %v of %d", expr, latest, total)
		}
		if latest, total := s.Between(until, after, 2); latest != nil || total != 0 {
			t.Errorf("%s backwards: got %v of %d", expr, latest, total)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, expr := range []string{"30 2 * * *", "*/5 1-3 ? L jan,Jul fri-sun", "@every 90s", "TZ=Pacific/Apia @daily", "0 0 29 2 */7"} {
		f.Add(expr, uint32(1_800_000_000))
	}
	f.Fuzz(func(t *testing.T, expr string, unix uint32) {
		s, err := Parse(expr, "America/Santiago")
		if err != nil {
			return
		}
		after := time.Unix(int64(unix), 0)
		next := s.Next(after)
		if latest, total := s.Between(after, next, 1); total != 1 || !latest[0].Equal(next) {
			t.Errorf("Next(%v) = %v, but Between finds %v of %d", after, next, latest, total)
		}
	})
}

func BenchmarkParseAndNext(b *testing.B) {
	now := time.Now()
	for b.Loop() {
		mustParse(b, "30 2 * * mon-fri", "Europe/Berlin").Next(now)
	}
}

func BenchmarkBetweenTwoWeeksOfSeconds(b *testing.B) {
	s, now := mustParse(b, "* * * * * *", "Europe/Berlin"), time.Now()
	for b.Loop() {
		s.Between(now.AddDate(0, 0, -14), now, 100)
	}
}
