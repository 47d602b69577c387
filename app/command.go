package app

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/action"
	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

const (
	// loggedOutput is how much of the end of an attempt's output is logged.
	loggedOutput = 1 << 10
	// shutdownGrace is a command's time from SIGTERM to SIGKILL once the drain is
	// over. It is short so that the worker can still report the attempt.
	shutdownGrace = time.Second
)

// perform returns the handler of an entry that has a command or a request.
func perform(entry *config.Job, log *zap.Logger) func(context.Context, *jobs.Job[json.RawMessage]) (json.RawMessage, error) {
	return func(ctx context.Context, job *jobs.Job[json.RawMessage]) (json.RawMessage, error) {
		var output action.Tail
		hold, began := locking.FromContext(ctx), time.Now()
		stopped := sync.OnceValue(time.Now)
		err := action.Run(ctx, entry, action.Attempt{
			Args: job.Args, JobID: string(job.ID), Number: job.Attempt, Tick: job.Tick, Token: tokenOf(entry, job.Args, hold), Output: &output,
			Lost: func() bool {
				return hold.Err() != nil || errors.Is(context.Cause(ctx), jobs.ErrShutdown) && time.Since(stopped()) > shutdownGrace
			},
		})
		// A follow-up may put the output on a command line, which holds no NUL.
		text := strings.ToValidUTF8(strings.ReplaceAll(output.String(), "\x00", "\uFFFD"), "\uFFFD")
		job.SetOutput(text)

		fields := []zap.Field{zap.String("job", job.Kind), zap.String("id", string(job.ID)), zap.Int("attempt", job.Attempt)}
		if keys := hold.Keys(); len(keys) > 0 {
			fields = append(fields, zap.String("key", keys[0]))
		}
		if text != "" {
			fields = append(fields, zap.String("output", strings.TrimSpace(text[max(len(text)-loggedOutput, 0):])))
		}
		if err == nil {
			log.Info("job ran", append(fields, zap.Duration("took", time.Since(began).Round(time.Microsecond)))...)
		} else if text != "" {
			log.Warn("output of a failed attempt", fields...) // the worker logs the failure
		}
		return nil, verdict(err)
	}
}

// tokenOf returns the token of the first key that an entry names, or 0.
func tokenOf(entry *config.Job, args json.RawMessage, hold *locking.Hold) int64 {
	if entry.Lock == nil {
		return 0
	}
	request, err := locking.Spec[json.RawMessage]{Key: string(entry.Lock.Keys[0])}.Request(args)
	if err != nil {
		return 0 // the worker has filled in the same template
	}
	return hold.Token(request.Keys()[0])
}

func verdict(err error) error {
	if _, unfit := errors.AsType[*action.ArgsError](err); unfit {
		return jobs.Permanent(err)
	}
	if status, ok := errors.AsType[*action.StatusError](err); ok && status.RetryAfter > 0 {
		return jobs.RetryAfter(status.RetryAfter, err)
	}
	return err
}
