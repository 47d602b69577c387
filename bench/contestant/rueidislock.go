package contestant

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
)

func newRueidislock(c *harness.Cell) (rueidislock.Locker, error) {
	return rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption:   rueidis.ClientOption{InitAddress: []string{c.RedisAddr}},
		KeyMajority:    1, // one Redis key a lock, not three
		KeyValidity:    peerLease,
		NoLoopTracking: true,
		TryNextAfter:   time.Second, // the default of 20 ms times out under load
	})
}

// An approach is what to do about a key that may be busy.
type approach func(ctx context.Context, locks rueidislock.Locker, key string) (release func(), err error)

func openRueidislock(acquire approach) func(*harness.Cell) (Locker, error) {
	return func(c *harness.Cell) (Locker, error) {
		locks, err := newRueidislock(c)
		return func(ctx context.Context, key string) (func() error, error) {
			release, err := acquire(ctx, locks, key)
			return func() error {
				release()
				return nil
			}, err
		}, err
	}
}

func wait(ctx context.Context, locks rueidislock.Locker, key string) (func(), error) {
	_, release, err := locks.WithContext(ctx, key)
	return release, err
}

// waitAwake asks afresh now and then, because rueidislock can leave the waiters of a hot key asleep for good.
func waitAwake(ctx context.Context, locks rueidislock.Locker, key string) (func(), error) {
	for ctx.Err() == nil {
		attempt, cancel := context.WithCancel(ctx)
		patience := time.AfterFunc(100*time.Millisecond+rand.N(100*time.Millisecond), cancel)
		release, err := wait(attempt, locks, key)
		if patience.Stop() && err == nil {
			return func() { release(); cancel() }, nil
		}
		cancel() // also gives back a key that came too late
	}
	return nil, ctx.Err()
}
