// Package cron makes jobs on schedules, one for each tick however many nodes run.
//
// A [Scheduler] declares the schedules of its program and fires those that are
// due, by Redis's clock. A [Client] sets schedules at run time, and lists,
// pauses and triggers any. The jobs are run by a [jobs.Worker].
package cron

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/cronexpr"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

const (
	defaultMissedCap = 100
	// maxWaiting is how many ticks of a schedule can wait their turn, as in ticks.lua.
	maxWaiting = 1000
	maxExpr    = 1024
	maxCount   = 100_000
)

// A Schedule says when to make which job.
type Schedule struct {
	// Name is unique in the namespace. The default is the job's name.
	Name string
	// Expr is five cron fields, six with seconds first, @daily or its kin, or "@every 90s".
	Expr string
	// Zone is an IANA name such as Europe/Berlin. The default is UTC.
	Zone string
	// Job is made by [Job].
	Job Target

	Overlap Overlap
	Missed  Missed
	// MissedCap is the most ticks that [MissedAll] makes up for: 100 by default, and up to 1,000.
	MissedCap int
	// Jitter delays each tick's job by a random time up to this long.
	Jitter time.Duration
}

// Overlap says what a tick does while the job of the one before it has not ended.
type Overlap string

const (
	// OverlapSkip, the default, skips the tick. But a job that only waits to retry is cancelled in its favour.
	OverlapSkip Overlap = "skip"
	// OverlapQueue has the tick wait its turn.
	OverlapQueue Overlap = "queue"
	// OverlapReplace cancels the job, and runs the tick once that has ended.
	OverlapReplace Overlap = "replace"
	// OverlapAllow runs the tick beside it.
	OverlapAllow Overlap = "allow"
)

// Missed says which ticks run after downtime or a pause.
type Missed string

const (
	// MissedLatest, the default, runs the latest one.
	MissedLatest Missed = "latest"
	// MissedSkip runs none that is more than 5 s late.
	MissedSkip Missed = "skip"
	// MissedAll runs the latest MissedCap in order, one at a time unless overlap is allowed.
	MissedAll Missed = "all"
)

// A Definition is what a schedule can start: that of a job, or of a workflow.
type Definition[A any] interface {
	Submission(args A, options ...jobs.Option) (jobs.Submission, error)
}

// A Target is a definition with its arguments.
type Target struct {
	submission jobs.Submission
	err        error
}

// Job returns the target that starts d with args. What is wrong with them is
// reported with the schedule. The overlap rule takes the place of d's uniqueness.
func Job[A any](d Definition[A], args A, options ...jobs.Option) Target {
	submission, err := d.Submission(args, options...)
	return Target{submission, err}
}

// Validate checks the schedule and its job.
func (s Schedule) Validate() error {
	_, err := s.complete()
	return err
}

// complete returns the schedule with its defaults, if it is valid.
func (s Schedule) complete() (Schedule, error) {
	s.Name = cmp.Or(s.Name, s.Job.submission.Kind)
	s.Overlap, s.Missed = cmp.Or(s.Overlap, OverlapSkip), cmp.Or(s.Missed, MissedLatest)
	s.MissedCap = cmp.Or(s.MissedCap, defaultMissedCap)
	if err := s.check(); err != nil {
		return s, fmt.Errorf("schedule %.220q: %w", cmp.Or(s.Name, s.Expr), err)
	}
	return s, nil
}

func (s *Schedule) check() error {
	switch job := &s.Job.submission; {
	case s.Job.err != nil:
		return s.Job.err
	case job.Kind == "":
		return errors.New("it has no Job")
	case !job.At.IsZero():
		return errors.New("its job cannot have a time of its own")
	case len(s.Expr) > maxExpr:
		return errors.New("the expression is longer than the limit of 1 KiB")
	case !slices.Contains([]Overlap{OverlapSkip, OverlapQueue, OverlapReplace, OverlapAllow}, s.Overlap):
		return fmt.Errorf("overlap must be skip, queue, replace or allow, not %q", s.Overlap)
	case !slices.Contains([]Missed{MissedLatest, MissedSkip, MissedAll}, s.Missed):
		return fmt.Errorf("missed must be latest, skip or all, not %q", s.Missed)
	case s.MissedCap < 1 || s.MissedCap > maxWaiting:
		return fmt.Errorf("the cap on missed ticks must be 1 to 1,000, not %d", s.MissedCap)
	case s.Jitter < 0:
		return errors.New("jitter cannot be negative")
	}
	_, err := cronexpr.Parse(s.Expr, s.Zone)
	return cmp.Or(jobs.CheckName("name", s.Name), err)
}

// Next returns the first count ticks of an expression that are later than from,
// in its zone. It needs no Redis.
func Next(expr, zone string, from time.Time, count int) ([]time.Time, error) {
	if count < 0 || count > maxCount {
		return nil, fmt.Errorf("the number of ticks must be 0 to 100,000, not %d", count)
	}
	times, err := cronexpr.Parse(expr, zone)
	if err != nil {
		return nil, err
	}
	ticks := make([]time.Time, 0, count)
	for len(ticks) < count {
		if from = times.Next(from); from.IsZero() {
			break
		}
		ticks = append(ticks, from.In(times.Location()))
	}
	return ticks, nil
}
