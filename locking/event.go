package locking

import "time"

// An EventKind says how a wait or a hold ended.
type EventKind string

// The ends of a wait, and of a hold.
const (
	Granted  EventKind = "granted"
	Busy     EventKind = "busy"
	Failed   EventKind = "failed" // Redis was unavailable, or the caller gave up
	Released EventKind = "released"
	Lost     EventKind = "lost"
)

// An Event is the end of a wait or of a hold, for [Config.Observe]. It names no
// key, so that it can label a metric. A re-entry makes none.
type Event struct {
	Kind EventKind
	// Name is the request's, the spec's or the job's.
	Name string
	// Duration is how long the wait or the hold lasted.
	Duration time.Duration
}

func (l *Locker) observe(kind EventKind, name string, since time.Time) {
	if l.config.Observe != nil {
		l.config.Observe(Event{kind, name, time.Since(since)})
	}
}
