package app_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

func TestFilesWorkflowRunsItsStepsInOrderAndUndoesThem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := settings(t, `
defaults: {dir: `+dir+`}
jobs:
  stage: {command: [sh, -c, 'echo stage $1 >> log', sh, "#{site}"], lock: {key: "site:#{site}"}, nodes: here}
  unstage: {command: echo unstage >> log}
  publish: {command: echo publish >> log; exit 1}
workflows:
  release:
    timeout: 1h
    lock: {key: "site:#{site}"}
    steps:
      stage: {job: stage, undo: unstage}
      settle: {sleep: 10ms, after: [stage]}
      publish: {job: publish, after: [settle]}
`)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	client := start(t, c)
	release, _ := app.WorkflowDefinition(c.File, "release")
	id, err := release.Start(ctx, client, json.RawMessage(`{"site": "shop"}`))
	testenv.Check(t, err)
	_, err = release.Await(ctx, client, id)
	if log, _ := os.ReadFile(filepath.Join(dir, "log")); !errors.Is(err, jobs.ErrDead) || string(log) != "stage shop\npublish\nunstage\n" {
		t.Errorf("it ended with %v after %q", err, log)
	}
}

func TestFilesWorkflowStartsOnItsScheduleAndCanUseJobsDeclaredInGo(t *testing.T) {
	t.Parallel()
	handler, seen := watch[int]("count")
	start(t, settings(t, `
jobs: {count: {lock: {key: "n:#{it}"}}}
workflows: {tally: {schedule: "@every 1s", args: 7, steps: {only: {job: count}}}}
`), handler)
	if job := testenv.Receive(t, seen); job.Args != 7 {
		t.Errorf("got %+v", job)
	}
}
