package app

import (
	"context"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// Handle runs the jobs of a definition with a method, such as (*Shop).Report,
// whose receiver fx provides. See [jobs.Handle].
func Handle[S, A, R any](d jobs.Definition[A, R], method func(S, context.Context, *jobs.Job[A]) (R, error)) fx.Option {
	return declare(func(receiver S) declaration {
		fn := func(ctx context.Context, job *jobs.Job[A]) (R, error) { return method(receiver, ctx, job) }
		return func(p *plan) error { return handle(p, d, bind(jobs.Handle, fn)) }
	})
}

// HandleFunc is [Handle] for a function that needs nothing from fx.
func HandleFunc[A, R any](d jobs.Definition[A, R], fn func(context.Context, *jobs.Job[A]) (R, error)) fx.Option {
	return Handle(d, func(_ nothing, ctx context.Context, job *jobs.Job[A]) (R, error) { return fn(ctx, job) })
}

// HandleBatch is [Handle] for up to size jobs at once. See [jobs.HandleBatch].
func HandleBatch[S, A, R any](d jobs.Definition[A, R], size int, method func(S, context.Context, []*jobs.Job[A]) ([]jobs.Outcome[R], error)) fx.Option {
	return declare(func(receiver S) declaration {
		fn := func(ctx context.Context, batch []*jobs.Job[A]) ([]jobs.Outcome[R], error) {
			return method(receiver, ctx, batch)
		}
		return func(p *plan) error {
			return handle(p, d, func(w *jobs.Worker, d jobs.Definition[A, R]) error { return jobs.HandleBatch(w, d, size, fn) })
		}
	})
}
