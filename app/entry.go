package app

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// nodePatience is how long a job that only one node can run waits for it, unless
// its entry says otherwise. That node may be gone for good.
const nodePatience = 24 * time.Hour

// Definition returns a job as a file defines it, and whether the file has an entry
// of that name. If it has none, the definition has only the name.
//
// For a job declared in Go it leaves the keys to the worker, since the file's
// templates are then written for the Go type.
func Definition(file *config.File, name string) (_ jobs.Definition[json.RawMessage, json.RawMessage], found bool) {
	d, entry := jobs.Definition[json.RawMessage, json.RawMessage]{Name: name}, file.Jobs[name]
	if entry == nil {
		return d, false
	}
	if d = adjusted(file, d); entry.DeclaredInGo() {
		d.Lock, d.Rate = locking.Spec[json.RawMessage]{}, jobs.Rate{}
	} else {
		d.CountInterruptions = true
	}
	return d, true
}

// adjusted returns a definition with all that the file's entry of its name sets.
func adjusted[A, R any](file *config.File, d jobs.Definition[A, R]) jobs.Definition[A, R] {
	entry := file.Jobs[d.Name]
	if entry == nil {
		return d
	}
	d.Queue, d.Priority, d.StartWithin = placed(entry, d.Queue, d.Priority, d.StartWithin)
	d.Attempts, d.Timeout = cmp.Or(entry.Attempts, d.Attempts), cmp.Or(entry.Timeout, d.Timeout)
	if b := entry.Backoff; b != nil {
		if d.KeepPlace = d.KeepPlace || b.KeepPlace; b.Min != 0 || b.Max != 0 {
			d.Backoff = jobs.Doubling(cmp.Or(b.Min, time.Second), cmp.Or(b.Max, max(b.Min, time.Hour)))
		}
	}
	if entry.Lock != nil {
		d.Lock = specOf[A](entry.Lock)
	}
	if r := entry.Rate; r != nil {
		d.Rate = jobs.Rate{Key: string(r.Key), Limit: r.Limit, Per: r.Per}
	}
	if u := entry.Unique; u != nil {
		d.Unique = jobs.Unique{Key: string(u.Key), UntilStarted: u.Scope == "until_started", For: u.For}
	}
	if entry.OnFailure != "" {
		d.OnFailure = followUp(file, entry.OnFailure)
	}
	return d
}

// placed returns where and how long a job waits, given what it would do without its entry.
func placed(entry *config.Job, queue string, priority int, startWithin time.Duration) (string, int, time.Duration) {
	queue, startWithin = cmp.Or(entry.Queue, queue, jobs.DefaultQueue), cmp.Or(entry.StartWithin, startWithin)
	if entry.Nodes != "" && entry.Nodes != config.AllNodes {
		queue, startWithin = onNode(queue, entry.Nodes), cmp.Or(startWithin, nodePatience)
	}
	return queue, cmp.Or(entry.Priority, priority), startWithin
}

// onNode returns the name of one node's own copy of a queue or a schedule.
func onNode(name, node string) string { return sharedName(name) + "@" + node }

func sharedName(name string) string {
	name, _, _ = strings.Cut(name, "@")
	return name
}

func specOf[A any](lock *config.Lock) locking.Spec[A] {
	specs := make([]locking.Spec[A], len(lock.Keys))
	for i, key := range lock.Keys {
		specs[i] = locking.Spec[A]{Key: string(key), Shared: lock.Shared, Permits: lock.Permits}
	}
	spec := specs[0]
	spec.And, spec.Wait, spec.Lease, spec.AtLeast = specs[1:], lock.Wait, lock.Lease, lock.AtLeast
	if lock.Busy == "skip" && lock.Wait == 0 {
		spec.Wait = locking.NoWait
	}
	return spec
}

// failureNames lets a template written for the JSON of a [jobs.Failure] read the struct.
const failureNames = "#{let id = ID; let job = Job; let error = Error; let output = Output; let attempts = Attempts; "

// followUp returns as much of a job as enqueueing it takes. Its worker finds its keys.
func followUp(file *config.File, name string) *jobs.Definition[jobs.Failure, jobs.None] {
	d, _ := Definition(file, name)
	d.Unique.Key = strings.ReplaceAll(d.Unique.Key, "#{", failureNames)
	return &jobs.Definition[jobs.Failure, jobs.None]{
		Name: name, Queue: d.Queue, Priority: d.Priority, StartWithin: d.StartWithin, Unique: d.Unique,
	}
}

// entries holds the file that is in force.
type entries struct{ atomic.Pointer[config.File] }

func newEntries(settings Config) *entries {
	e := new(entries)
	e.Store(cmp.Or(settings.File, new(config.File)))
	return e
}

// adjust is a [jobs.Hook] for producers in Go, whose definitions know nothing of the file.
func (e *entries) adjust(_ context.Context, s *jobs.Submission) {
	if entry := e.Load().Jobs[s.Kind]; entry != nil && entry.DeclaredInGo() {
		s.Queue, s.Priority, s.StartWithin = placed(entry, s.Queue, s.Priority, s.StartWithin)
	}
}
