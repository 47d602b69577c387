package locking

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// The two ends of the range of waits. A wait of zero means the default.
const (
	NoWait  time.Duration = -1
	Forever time.Duration = math.MaxInt64
)

// A Request is a set of keys to hold, all or nothing. Its methods return a changed copy.
type Request struct {
	locks   []store.Lock
	name    string
	message string
	wait    time.Duration
	lease   time.Duration
	atLeast time.Duration
}

// Exclusive asks to be the only holder of some keys.
func Exclusive(keys ...string) Request { return request(store.Exclusive, keys) }

// Shared asks to hold some keys beside other shared holders.
func Shared(keys ...string) Request { return request(store.Shared, keys) }

// Permits asks to be one of at most n holders of each key. Where a request and
// the key's holders disagree about n, the lowest counts.
func Permits(n int, keys ...string) Request { return request(store.Permits(n), keys) }

func request(mode store.Mode, keys []string) Request {
	locks := make([]store.Lock, len(keys))
	for i, key := range keys {
		locks[i] = store.Lock{Key: key, Mode: mode}
	}
	return Request{locks: locks}
}

// And adds the keys of another request, in their own mode.
func (r Request) And(other Request) Request {
	r.locks = slices.Concat(r.locks, other.locks)
	return r
}

// Wait sets how long to wait for the keys: a duration, [NoWait] or [Forever].
func (r Request) Wait(d time.Duration) Request {
	r.wait = d
	return r
}

// Lease fixes the hold's lease, which the watchdog then does not renew.
func (r Request) Lease(d time.Duration) Request {
	r.lease = d
	return r
}

// AtLeast keeps the keys for d from the grant, even if they are released sooner.
func (r Request) AtLeast(d time.Duration) Request {
	r.atLeast = d
	return r
}

// Named labels the hold for operators and metrics.
func (r Request) Named(name string) Request {
	r.name = name
	return r
}

// Message sets the text of the error when the keys are busy.
func (r Request) Message(text string) Request {
	r.message = text
	return r
}

// Keys returns the keys that the request asks for.
func (r Request) Keys() []string { return keysOf(r.locks) }

func checkTimes(lease, atLeast time.Duration) error {
	switch {
	case lease != 0 && lease < shortestLease:
		return fmt.Errorf("a lease of %v is below the least of %v", lease, shortestLease)
	case lease > longestLease || atLeast > longestLease:
		return fmt.Errorf("a lease or AtLeast cannot be over the limit of %v", longestLease)
	case atLeast < 0:
		return fmt.Errorf("AtLeast cannot be %v", atLeast)
	}
	return nil
}

const longestLease = 10 * 365 * 24 * time.Hour
