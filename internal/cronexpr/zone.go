package cronexpr

import (
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for machines that have no zone files
)

var zones sync.Map // name to *time.Location

// LoadZone returns the zone with an IANA name, or UTC for "". It refuses "Local",
// about which nodes could disagree.
func LoadZone(name string) (*time.Location, error) {
	if name == "" || strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local || name == "localtime" {
		return nil, fmt.Errorf("unknown time zone %q: use an IANA name with its capitals, such as Europe/Berlin", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

// A period is a stretch [start, end) of Unix time in which clocks do not change.
type period struct {
	start, end int64
	offset     int64 // of the wall clock from UTC
	jump       int64 // how far clocks moved at start; negative if back
}

// periodAt returns the period around t, cut off at limit.
func periodAt(zone *time.Location, t, limit int64) period {
	local := time.Unix(t, 0).In(zone)
	_, offset := local.Zone()
	p := period{start: t, end: limit, offset: int64(offset)}
	start, end := local.ZoneBounds()
	if !start.IsZero() {
		_, before := start.Add(-time.Second).Zone()
		p.start, p.jump = start.Unix(), int64(offset-before)
	}
	if !end.IsZero() {
		p.end = min(end.Unix(), limit)
	}
	if p.end <= t { // where a zone follows a rule, ZoneBounds ends leap years a day early
		p.end = min(nextMidnight(t), limit)
	}
	return p
}
