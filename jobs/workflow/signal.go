package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// The errors of a signal that a run has not accepted, besides [ErrNotFound].
var (
	ErrEnded         = errors.New("the run has ended")
	ErrSignalled     = errors.New("the run already has this signal")
	ErrUnknownSignal = errors.New("no step of the run waits for this signal")
)

// A Signal is a message to a run, with a payload of type P that is kept as JSON.
type Signal[P any] struct{ Name string }

// Send gives a run the signal, and needs none of the run's keys. A signal that
// comes before its step is kept. Once accepted it is either used or undone.
// It fails with [ErrEnded] if the run has ended or is being undone.
func (s Signal[P]) Send(ctx context.Context, client *jobs.Client, run jobs.ID, payload P) error {
	if err := s.send(ctx, client, run, payload); err != nil {
		return fmt.Errorf("signal %q to run %q: %w", s.Name, run, err)
	}
	return nil
}

func (s Signal[P]) send(ctx context.Context, client *jobs.Client, run jobs.ID, payload P) error {
	if err := jobs.CheckName("signal", s.Name); err != nil {
		return err
	}
	text, err := json.Marshal(payload)
	if err != nil {
		return err
	}
	if len(text) > maxPayload {
		return fmt.Errorf("the payload is %d bytes, over the limit of 1 MiB", len(text))
	}
	partitions, err := client.Locker().Store().Open(ctx)
	if err != nil {
		return err
	}
	switch reply, err := run.Home(partitions).Do(ctx, "signals.send", store.Escape(string(run)), s.Name, string(text)); reply {
	case "no run":
		return ErrNotFound
	case "ended":
		return ErrEnded
	case "no step":
		return ErrUnknownSignal
	case "duplicate":
		return ErrSignalled
	default:
		return err
	}
}
