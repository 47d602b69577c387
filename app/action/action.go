// Package action runs one attempt of a job from config.yaml: a command or an HTTP
// request. It knows nothing of queues, locks or retries.
package action

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/lockstep-scheduler/lockstep/app/config"
)

// An Attempt is what a command or request is told, and where its output goes.
type Attempt struct {
	Args   json.RawMessage // none stands for {}
	JobID  string
	Number int       // 1 for the first attempt
	Token  int64     // 0 if the job holds no key
	Tick   time.Time // zero unless a schedule made the job
	Output io.Writer // for a command's two streams or a response's body; may be nil

	// Lost is Process.Lost for the command. It may be nil.
	Lost func() bool
}

// An ArgsError says that the arguments do not fit the job's templates. Nothing
// was run, and another attempt would fail in the same way.
type ArgsError struct {
	Field string
	Err   error
}

func (e *ArgsError) Error() string { return fmt.Sprintf("fill in %s: %v", e.Field, e.Err) }
func (e *ArgsError) Unwrap() error { return e.Err }

// Run makes one attempt, within the job's timeout, and returns once nothing of it
// is running. If ctx ends first, the error wraps its cause. Other failures of note
// are *ExitError, *StatusError and *ArgsError.
//
// In the output and in the error's text, the value of each ${NAME} that the job's
// file uses is replaced by that name.
func Run(ctx context.Context, job *config.Job, attempt Attempt) error {
	if job.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, job.Timeout, fmt.Errorf("timed out after %s: %w", job.Timeout, context.DeadlineExceeded))
		defer cancel()
	}
	if len(attempt.Args) == 0 || string(attempt.Args) == "null" {
		attempt.Args = json.RawMessage("{}")
	}
	if attempt.Output == nil {
		attempt.Output = io.Discard
	}
	secrets := secretsOf(job)
	output := &masker{secrets: secrets, out: attempt.Output}
	defer output.flush()
	attempt.Output = output

	switch {
	case job.Command != nil:
		return secrets.maskError(runCommand(ctx, job, attempt))
	case job.HTTP != nil:
		return secrets.maskError(send(ctx, job.HTTP, attempt))
	}
	return fmt.Errorf("job %s has neither a command nor a request", job.Name)
}
