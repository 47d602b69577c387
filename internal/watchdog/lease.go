package watchdog

import (
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// A Part is what a lease covers in one partition.
type Part struct {
	Partition *store.Partition
	ID        string // of the hold
	Request   string
	Token     int64
	// Until is a time by the local clock before which Redis will not let the
	// part lapse. It belongs to the watchdog while the lease is watched.
	Until time.Time
}

// An Owner is what a lease is kept for. The watchdog calls it with no lock held.
type Owner interface {
	// Renewal returns the operation that renews a part. Any reply to it but
	// "lost" means that it did.
	Renewal(part *Part) store.Op
	// Lost is called at most once, before anyone else can be granted the keys.
	Lost(cause error)
}

// A Lease is the time for which some parts are held. Its fields are set before
// it is watched.
type Lease struct {
	Owner  Owner
	Parts  []Part
	Spare  int // how many parts may lapse without harm
	Length time.Duration
	Fixed  bool // never renewed

	expires time.Time
	wake    time.Time
	place   int // in the heap, plus one; 0 when not watched
}

// margin is how long before its end a lease is given up: time for the owner to
// stop, and a hundredth for clocks that run at different speeds.
func margin(length time.Duration) time.Duration {
	return min(length/10, time.Second) + length/100
}

// Usable reports whether a lease of some length that lasts until then is worth starting on.
func Usable(until time.Time, length time.Duration) bool {
	return time.Until(until) > 2*margin(length)
}

// until returns when too many of the parts may have lapsed.
func (l *Lease) until() time.Time {
	if len(l.Parts) == 1 {
		return l.Parts[0].Until
	}
	times := make([]time.Time, len(l.Parts))
	for i := range l.Parts {
		times[i] = l.Parts[i].Until
	}
	slices.SortFunc(times, time.Time.Compare)
	return times[l.Spare]
}

// plan sets when the lease expires, and when to renew it: a third of the way there.
func (l *Lease) plan(now time.Time) {
	until := l.until()
	left := until.Sub(now)
	l.expires = until.Add(-margin(l.Length))
	if l.wake = l.expires; !l.Fixed {
		l.wake = now.Add(min(left/3, l.expires.Sub(now)/2))
	}
}

// leases is a heap by time of waking.
type leases []*Lease

func (h leases) Len() int           { return len(h) }
func (h leases) Less(i, j int) bool { return h[i].wake.Before(h[j].wake) }

func (h leases) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *leases) Push(x any) {
	l := x.(*Lease)
	*h = append(*h, l)
	l.place = len(*h)
}

func (h *leases) Pop() any {
	last := len(*h) - 1
	l := (*h)[last]
	(*h)[last], l.place = nil, 0
	*h = (*h)[:last]
	return l
}
