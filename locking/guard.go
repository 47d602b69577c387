package locking

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Guard returns a function that runs work while holding the keys that spec makes
// from its argument. If the hold is lost meanwhile, the error is [ErrLost] too.
//
// When the keys are busy it fails with [ErrBusy], or calls whenBusy if that is
// given: [Skip], or a fallback, which runs without the keys. An ErrBusy that
// work itself returns is passed on.
//
// Guard panics with the cause if the spec is not valid, so that a mistake stops
// the start. [Spec.Validate] checks one that is not part of the program.
func Guard[A, R any](
	locker *Locker, spec Spec[A], work func(context.Context, A) (R, error), whenBusy ...func(context.Context, A) (R, error),
) func(context.Context, A) (R, error) {
	mustServe(locker, spec)
	if len(whenBusy) > 1 {
		panic(errors.New("locking: a guard takes at most one fallback"))
	}
	return func(ctx context.Context, arg A) (result R, err error) {
		request, err := spec.Request(arg)
		if err != nil {
			return result, fmt.Errorf("make the keys: %w", err)
		}
		granted := false
		err = locker.Do(ctx, request, func(ctx context.Context) (err error) {
			granted = true
			result, err = work(ctx, arg)
			return err
		})
		if !granted && len(whenBusy) > 0 && ctx.Err() == nil && errors.Is(err, ErrBusy) {
			return whenBusy[0](ctx, arg)
		}
		return result, err
	}
}

// Skip has a [Guard] return the zero result and no error when its keys are busy.
func Skip[A, R any](context.Context, A) (zero R, _ error) { return zero, nil }

// mustServe panics if a locker could never grant a spec.
func mustServe[A any](locker *Locker, spec Spec[A]) {
	err := spec.Validate()
	if locker == nil {
		err = errors.New("no locker is given")
	} else if err == nil && locker.IsQuorum() && !spec.exclusive() {
		err = errOnlyExclusive
	}
	if err != nil {
		panic(fmt.Errorf("locking: %w", err))
	}
}

func (s Spec[A]) exclusive() bool {
	return !s.Shared && s.Permits == 0 && !slices.ContainsFunc(s.And, func(more Spec[A]) bool { return !more.exclusive() })
}
