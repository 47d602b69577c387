package main

import (
	"errors"
	"fmt"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// An exitStatus ends the program with no further message.
type exitStatus int

// Those from 69 to 76 keep clear of what a command under "lock" is likely to exit with.
const (
	exitFailed      exitStatus = 1
	exitMisuse      exitStatus = 2
	exitNotFound    exitStatus = 3
	exitRefused     exitStatus = 4
	exitUnavailable exitStatus = 69
	exitBusy        exitStatus = 75
	exitLost        exitStatus = 76
	exitCannotRun   exitStatus = 126
	exitNoProgram   exitStatus = 127
	exitSignal      exitStatus = 128 // plus its number
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// errorf returns an error that ends the program with this status and a message.
func (s exitStatus) errorf(format string, args ...any) error {
	return &failure{fmt.Errorf(format, args...), s}
}

func misuse(format string, args ...any) error { return exitMisuse.errorf(format, args...) }

type failure struct {
	error
	status exitStatus
}

func (f *failure) Unwrap() error { return f.status }

var statuses = []struct {
	status exitStatus
	causes []error
}{
	{exitUnavailable, []error{locking.ErrUnavailable, embedded.ErrNotRunning}},
	{exitMisuse, []error{jobs.ErrBadFilter}},
	{exitNotFound, []error{jobs.ErrNotFound, cron.ErrNotFound, workflow.ErrNotFound, workflow.ErrUnknownSignal, app.ErrUnknown}},
	{exitRefused, []error{jobs.ErrRefused, workflow.ErrEnded, workflow.ErrSignalled}},
	{exitBusy, []error{locking.ErrBusy}},
}

func statusOf(err error) int {
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	for _, s := range statuses {
		for _, cause := range s.causes {
			if errors.Is(err, cause) {
				return int(s.status)
			}
		}
	}
	return int(exitFailed)
}
