package locking

import (
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

var (
	// ErrBusy means that the keys did not come free within the wait. The error is a [*BusyError].
	ErrBusy = errors.New("busy")
	// ErrLost means that others may have been granted a hold's keys. It is the
	// cause with which the hold's context is cancelled.
	ErrLost = errors.New("hold lost")
	// ErrNotHeld means that a hold has already been released.
	ErrNotHeld = errors.New("not held")
	// ErrUpgrade means that a context asked to write a key which it holds only
	// to read, or by a permit. Waiting would be a deadlock.
	ErrUpgrade = errors.New("the context holds the key in a weaker mode")
	// ErrUnavailable means that Redis gave no answer in time.
	ErrUnavailable = store.ErrUnavailable
	// ErrClosed means that the locker has been closed.
	ErrClosed = store.ErrClosed
)

// A BusyError says which request was not granted. It matches [ErrBusy].
type BusyError struct {
	Keys []string
	// Message is the request's own, fit to show to a user. It may be empty.
	Message string
	// Waited is how long the request waited.
	Waited time.Duration
}

func (e *BusyError) Error() string {
	if e.Message != "" {
		return e.Message
	}
	return fmt.Sprintf("acquire %s: busy after %v", describe(e.Keys), e.Waited.Round(time.Millisecond))
}

// Is reports whether target is [ErrBusy].
func (e *BusyError) Is(target error) bool { return target == ErrBusy }

func keysOf(locks []store.Lock) []string {
	keys := make([]string, len(locks))
	for i, lock := range locks {
		keys[i] = lock.Key
	}
	return keys
}

func describe(keys []string) string {
	switch {
	case len(keys) == 0:
		return "no keys"
	case len(keys) == 1:
		return fmt.Sprintf("%q", keys[0])
	case len(keys) <= 3:
		return fmt.Sprintf("%q", keys)
	}
	return fmt.Sprintf("%q and %d more keys", keys[:3], len(keys)-3)
}
