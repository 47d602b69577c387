package locking

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/keytemplate"
	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// A Spec declares what must be held to work on an A.
type Spec[A any] struct {
	// Name labels holds for operators and metrics. The default is Key.
	Name string

	// Key is a template such as "sku:#{SKU}". A list gives one key per item.
	Key string
	// Keys makes the keys in Go instead.
	Keys func(A) []string
	// Shared lets other shared holders in. By default the keys are exclusive.
	Shared bool
	// Permits lets in up to this many holders of each key.
	Permits int
	// And adds keys in other modes. Only their keys and modes count.
	And []Spec[A]

	// Wait is how long to wait for the keys, or [NoWait] or [Forever]. By default
	// a caller waits for [Config.Wait], and a job for ever.
	Wait time.Duration
	// Lease fixes the lease. By default the watchdog renews it.
	Lease time.Duration
	// AtLeast keeps the keys this long, even if the work ends sooner.
	AtLeast time.Duration
	// Message is the text of the error when the keys are busy.
	Message string
}

// IsZero reports whether the spec names no keys.
func (s Spec[A]) IsZero() bool { return s.Key == "" && s.Keys == nil && len(s.And) == 0 }

// Validate checks the spec, and its templates against A.
func (s Spec[A]) Validate() error {
	switch {
	case s.IsZero():
		return errors.New("the lock spec has neither Key nor Keys")
	case s.Key != "" && s.Keys != nil:
		return errors.New("the lock spec has both Key and Keys: use And to have both")
	case s.Shared && s.Permits != 0:
		return errors.New("the lock spec has both Shared and Permits")
	case s.Permits < 0:
		return fmt.Errorf("the lock spec has %d permits", s.Permits)
	}
	if s.Key != "" {
		if _, err := keytemplate.Cached[A](s.Key); err != nil {
			return err
		}
	}
	for _, more := range s.And {
		if err := more.Validate(); err != nil {
			return err
		}
	}
	return checkTimes(s.Lease, s.AtLeast)
}

// Request returns what the spec asks for to work on arg.
func (s Spec[A]) Request(arg A) (Request, error) {
	if err := s.Validate(); err != nil {
		return Request{}, err
	}
	locks, err := s.locks(nil, arg)
	if err == nil && len(locks) == 0 {
		err = errors.New("the lock spec gave no keys")
	}
	return Request{
		locks: locks, name: cmp.Or(s.Name, s.Key), message: s.Message,
		wait: s.Wait, lease: s.Lease, atLeast: s.AtLeast,
	}, err
}

func (s Spec[A]) locks(locks []store.Lock, arg A) (_ []store.Lock, err error) {
	var keys []string
	if s.Keys != nil {
		keys = s.Keys(arg)
	} else if s.Key != "" {
		template, _ := keytemplate.Cached[A](s.Key)
		if keys, err = template.Keys(arg); err != nil {
			return nil, err
		}
	}
	mode := store.Exclusive
	if s.Shared {
		mode = store.Shared
	} else if s.Permits > 0 {
		mode = store.Permits(s.Permits)
	}
	for _, key := range keys {
		locks = append(locks, store.Lock{Key: key, Mode: mode})
	}
	for _, more := range s.And {
		if locks, err = more.locks(locks, arg); err != nil {
			return nil, err
		}
	}
	return locks, nil
}
