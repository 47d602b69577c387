package app

import (
	"context"
	"errors"

	"go.uber.org/fx"
	"go.uber.org/zap"
)

// loops ties background work to the application's life.
type loops struct {
	lifecycle  fx.Lifecycle
	shutdowner fx.Shutdowner
	log        *zap.Logger
	maintained map[database]bool
}

func newLoops(lc fx.Lifecycle, shutdowner fx.Shutdowner, settings Config) *loops {
	return &loops{lc, shutdowner, settings.log(), map[database]bool{}}
}

// add runs a loop from the application's start to its stop, which ends the loops
// in the opposite order. If the loop fails, the application stops.
func (l *loops) add(run func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background()) // fx's own ends soon after the start
	done := make(chan struct{})
	l.lifecycle.Append(fx.StartStopHook(func() {
		go func() {
			defer close(done)
			if err := run(ctx); err != nil && ctx.Err() == nil {
				l.log.Error("the node cannot go on", zap.Error(errors.Join(err, l.shutdowner.Shutdown(fx.ExitCode(1)))))
			}
		}()
	}, func(deadline context.Context) error {
		cancel()
		select {
		case <-done:
			return nil
		case <-deadline.Done():
			return errors.New("fx's stop timeout ended before the drain did: make it 5 s longer than the drain")
		}
	}))
}
