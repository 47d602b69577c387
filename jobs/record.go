package jobs

import (
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// A record is a job's header, as jobs.lua describes it.
type record struct {
	state    State
	ticket   string
	since    time.Time
	hold     string
	flag     string
	failures int
	crashes  int
	expiry   string
	queue    string
	kind     string
	priority int
	parent   string
	unique   string
	request  string
}

func parseRecord(header string) (r record) {
	f := store.Fields{Rest: header}
	r.state, r.ticket, r.since, r.hold, r.flag = State(f.Next()), f.Next(), f.Time(), f.Next(), f.Next()
	r.failures, r.crashes, r.expiry = int(f.Int()), int(f.Int()), f.Next()
	r.queue, r.kind, r.priority = f.Until('/'), f.Next(), middleRank-int(f.Int())
	r.parent, r.unique, r.request = f.Next(), f.Next(), f.Rest
	return r
}
