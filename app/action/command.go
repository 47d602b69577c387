package action

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lockstep-scheduler/lockstep/app/config"
)

// withheld are the variables that a command does not inherit: the scheduler's own
// secrets, and what would describe another job.
var withheld = []string{"LOCKSTEP_REDIS_URL", "LOCKSTEP_ADMIN_TOKEN", "LOCKSTEP_TOKEN", "LOCKSTEP_TICK"}

func runCommand(ctx context.Context, job *config.Job, attempt Attempt) error {
	argv, err := commandLine(job.Command, attempt)
	if err != nil {
		return err
	}
	var line bytes.Buffer
	if err := json.Compact(&line, attempt.Args); err != nil {
		return &ArgsError{"standard input", err}
	}
	line.WriteByte('\n')
	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	collect, output, err := os.Pipe()
	if err != nil {
		closeAll(stdin, feed)
		return err
	}
	var pumps sync.WaitGroup
	pumps.Go(func() {
		_, _ = line.WriteTo(feed) // a command need not read it
		closeAll(feed)
	})
	pumps.Go(func() { _, _ = io.Copy(attempt.Output, collect) })

	err = Process{
		Argv: argv, Dir: job.Dir, Env: environment(job, attempt),
		Stdin: stdin, Stdout: output, Stderr: output, Lost: attempt.Lost,
	}.Run(ctx)

	// A daemon that left the process group may keep either pipe open for ever.
	closeAll(stdin, feed, output)
	_ = collect.SetReadDeadline(time.Now().Add(linger))
	pumps.Wait()
	closeAll(collect)
	return err
}

func commandLine(c *config.Command, attempt Attempt) ([]string, error) {
	if c.Argv == nil {
		return []string{shell, "-c", c.Script}, nil
	}
	argv := make([]string, len(c.Argv))
	for i, text := range c.Argv {
		var err error
		if argv[i], err = text.Fill(attempt.Args, nil); err == nil && strings.Contains(argv[i], "\x00") {
			err = errors.New("a command line cannot hold a NUL character")
		}
		if err != nil {
			return nil, &ArgsError{fmt.Sprintf("item %d of the command", i+1), err}
		}
	}
	return argv, nil
}

// environment relies on the last of several values for a name being used.
func environment(job *config.Job, attempt Attempt) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(withheld, name)
	})
	env = append(env, "PWD="+job.Dir)
	for name, value := range job.Env {
		env = append(env, name+"="+value.Reveal())
	}
	env = append(env, "LOCKSTEP_JOB_ID="+attempt.JobID, "LOCKSTEP_ATTEMPT="+strconv.Itoa(attempt.Number))
	if attempt.Token != 0 {
		env = append(env, "LOCKSTEP_TOKEN="+strconv.FormatInt(attempt.Token, 10))
	}
	if !attempt.Tick.IsZero() {
		env = append(env, "LOCKSTEP_TICK="+attempt.Tick.UTC().Format(time.RFC3339))
	}
	return env
}

// closeAll is for pipes, whose Close has nothing to report.
func closeAll(pipes ...*os.File) {
	for _, pipe := range pipes {
		_ = pipe.Close()
	}
}
