package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Enqueue adds a job and returns its ID; for a duplicate, the first job's. It is
// sent to a [*Client] at once, and to a transaction only if that commits.
func (d Definition[A, R]) Enqueue(ctx context.Context, to Enqueuer, args A, options ...Option) (ID, error) {
	ids, err := d.EnqueueAll(ctx, to, []A{args}, options...)
	if err != nil {
		return "", err
	}
	return ids[0], nil
}

// EnqueueAll adds a job for each of some arguments, in order. If any is bad, it
// adds none. If Redis fails midway, the IDs of the jobs not known to be added are empty.
func (d Definition[A, R]) EnqueueAll(ctx context.Context, to Enqueuer, all []A, options ...Option) ([]ID, error) {
	if err := d.Validate(); err != nil {
		return nil, err
	}
	submissions := make([]Submission, len(all))
	for i, args := range all {
		err := d.fill(&submissions[i], args, options)
		if err == nil && i > 0 && submissions[i].ID == submissions[0].ID {
			err = errors.New("several jobs cannot have one ID")
		}
		if err != nil && len(all) > 1 {
			err = fmt.Errorf("item %d: %w", i, err)
		}
		if err != nil {
			return nil, fmt.Errorf("enqueue %s: %w", d.Name, err)
		}
	}
	return to.Submit(ctx, submissions)
}

// Submission returns the job that [Definition.Enqueue] would send.
func (d Definition[A, R]) Submission(args A, options ...Option) (s Submission, err error) {
	if err = d.check(); err == nil {
		err = d.fill(&s, args, options)
	}
	if err != nil {
		return Submission{}, fmt.Errorf("job %q: %w", d.Name, err)
	}
	return s, nil
}

func (d *Definition[A, R]) fill(s *Submission, args A, options []Option) (err error) {
	*s = Submission{Kind: d.Name, Queue: cmp.Or(d.Queue, DefaultQueue), Priority: d.Priority, StartWithin: d.StartWithin}
	if s.Args, err = json.Marshal(args); err != nil {
		return err
	}
	if s.Locks, err = d.locks(args); err != nil {
		return err
	}
	if s.Unique = d.Unique; d.Unique.Key != "" {
		keys, err := fill(d.Unique.Key, args)
		if err != nil {
			return err
		}
		s.Unique.Key = strings.Join(keys, ",")
	}
	for _, option := range options {
		option(s)
	}
	return s.complete()
}
