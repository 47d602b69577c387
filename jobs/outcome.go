package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/watchdog"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// A ruling is what becomes of a job after an attempt.
type ruling struct {
	outcome string
	failed  bool   // it costs an attempt
	again   string // how the job runs again, for attempts.again; empty if it has ended
}

func (h *handler) rule(a *attempt) ruling {
	if a.err == nil {
		return ruling{outcome: string(Succeeded)}
	}
	later := func(d time.Duration) string {
		if h.keepPlace {
			return "place " + store.Millis(d)
		}
		return "delay " + store.Millis(d)
	}
	_, rejection := errors.AsType[Rejection](a.err)
	_, forGood := errors.AsType[*permanent](a.err)
	_, back := errors.AsType[*requeue](a.err)
	snoozed, _ := errors.AsType[*snooze](a.err)
	// The end of a fixed lease is the job's own timeout.
	interrupted := errors.Is(a.cause, ErrShutdown) || errors.Is(a.cause, locking.ErrLost) && !errors.Is(a.cause, watchdog.ErrExpired)
	switch {
	case rejection && !forGood:
		return ruling{outcome: string(Rejected)}
	case errors.Is(a.cause, ErrCancelled):
		return ruling{outcome: string(Cancelled)}
	case forGood:
		return ruling{outcome: string(Dead), failed: true}
	case snoozed != nil:
		return ruling{outcome: Snoozed, again: later(snoozed.delay)}
	case back || interrupted && !h.countInterruptions:
		return ruling{outcome: Interrupted, again: "line " + store.None}
	case a.Attempt >= h.attempts:
		return ruling{outcome: string(Dead), failed: true}
	case interrupted:
		return ruling{outcome: Interrupted, failed: true, again: "line " + store.None}
	}
	if retry, ok := errors.AsType[*retryAfter](a.err); ok {
		return ruling{outcome: Failed, failed: true, again: later(retry.delay)}
	}
	return ruling{outcome: Failed, failed: true, again: later(h.delay(a.Attempt))}
}

// delay returns the backoff after an attempt: the default one if the definition's panics.
func (h *handler) delay(attempt int) (d time.Duration) {
	d = defaultBackoff(attempt)
	defer catch(new(error))
	return h.backoff(attempt)
}

// report adds to the execution's report what has come of one job.
func (e *execution) report(a *attempt, keep string) {
	d, ruling := e.dispatcher, e.handler.rule(a)
	if len(e.attempts) > 1 && errors.Is(a.cause, watchdog.ErrExpired) && State(ruling.outcome) != Rejected {
		// Any job of the batch may have used up the fixed lease. Left to lapse, each runs alone next.
		return
	}
	report := Report{
		Outcome: ruling.outcome, Attempt: a.Attempt, Node: d.client.store.Node, Started: a.started,
		QueueWait: a.QueueWait, LockWait: a.LockWait, RunTime: a.runTime, Output: a.output,
	}
	if a.err == nil {
		if report.Result = a.result; a.result == nil {
			report.Result = json.RawMessage("null") // middleware has swallowed an error
		}
	} else {
		report.Error = a.explain()
		if rejection, ok := errors.AsType[Rejection](a.err); ok {
			report.Result, _ = json.Marshal(rejection) // a string
		}
	}
	failures := a.failures
	if ruling.failed {
		failures++
	}
	op := append(make(store.Op, 0, 9), "attempts.finish", a.first.ID.field(), e.id, a.request, keep, strconv.Itoa(failures), report.encode())
	if ruling.again == "" {
		op = append(op, ruling.outcome)
	} else {
		op[0] = "attempts.again"
		op = append(op, ruling.again, a.wanted)
	}
	if a.err == nil && (a.delegate != nil || a.feeds != nil) {
		e.handOn(a, op)
	} else if e.ops = append(e.ops, op); State(ruling.outcome) == Dead && e.handler.onFailure != nil {
		e.followUp(a, &report)
	}
	e.log(a, &report)
	if d.config.Observe != nil {
		d.config.Observe(a.Delivery, report)
	}
}

// explain returns the attempt's error, with why its context ended if that is not said.
func (a *attempt) explain() string {
	text := fmt.Sprint(a.err) // survives an Error method that panics
	if a.cause != nil && !errors.Is(a.err, a.cause) {
		text = a.cause.Error() + ": " + text
	}
	return text[:min(len(text), maxError)]
}

// followUp has the script that records a job's death enqueue its follow-up.
func (e *execution) followUp(a *attempt, report *Report) {
	submission, err := e.handler.followUp(Failure{ID: a.ID, Job: a.kind, Error: report.Error, Output: report.Output, Attempts: a.Attempt})
	if err != nil {
		e.dispatcher.log.Error("a dead job's follow-up cannot be made", zap.String("job", a.kind), zap.String("id", string(a.ID)), zap.Error(err))
		return
	}
	submission.ID, submission.Baggage = NewIDIn(e.feed.partition), a.Baggage
	op := submission.Op(e.feed.partition)
	op[0] = "intake.follow"
	e.ops = append(e.ops, op)
}

func (h *handler) followUp(failure Failure) (_ Submission, err error) {
	defer catch(&err)
	return h.onFailure.Submission(failure)
}

func (e *execution) log(a *attempt, report *Report) {
	level := zap.DebugLevel
	switch report.Outcome {
	case Failed, Interrupted:
		level = zap.WarnLevel
	case string(Dead):
		level = zap.ErrorLevel
	}
	log := e.dispatcher.log
	if !log.Core().Enabled(level) {
		return
	}
	fields := []zap.Field{zap.String("job", a.kind), zap.String("id", string(a.ID)), zap.Int("attempt", a.Attempt), zap.Duration("took", a.runTime)}
	if len(a.locks) > 0 {
		fields = append(fields, zap.String("key", a.locks[0].Key))
	}
	if a.err != nil {
		fields = append(fields, zap.String("error", report.Error))
	}
	log.Log(level, "job "+report.Outcome, fields...)
}
