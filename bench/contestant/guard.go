package contestant

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/redis/rueidis/rueidislock"
	"github.com/riverqueue/river"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

// A guard is what a peer's handler puts around the work.
type guard func(ctx context.Context, job Job, handle func(Job)) error

func unguarded(*harness.Cell) (guard, error) {
	return func(_ context.Context, job Job, handle func(Job)) error {
		handle(job)
		return nil
	}, nil
}

// holding takes the job's key with rueidislock, and calls busy if it is taken.
func holding(busy approach) func(*harness.Cell) (guard, error) {
	return func(c *harness.Cell) (guard, error) {
		locks, err := newRueidislock(c)
		return func(ctx context.Context, job Job, handle func(Job)) error {
			var release func()
			_, release, err := locks.TryWithContext(ctx, job.Key)
			if errors.Is(err, rueidislock.ErrNotLocked) {
				release, err = busy(ctx, locks, job.Key)
			}
			if err != nil {
				return err
			}
			defer release()
			handle(job)
			return nil
		}, err
	}
}

// waiting keeps the job's slot until the key is free.
var waiting = holding(waitAwake)

var snoozing = holding(func(context.Context, rueidislock.Locker, string) (func(), error) {
	return nil, river.JobSnooze(rand.N(500 * time.Millisecond))
})
