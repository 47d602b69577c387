package app_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func callEntry(t *testing.T, c app.Config, client *jobs.Client, name, args string) error {
	t.Helper()
	d, _ := app.Definition(c.File, name)
	_, err := call(t, client, d, json.RawMessage(args))
	return err
}

// watch handles a job by sending it to a channel.
func watch[A any](name string) (fx.Option, <-chan *jobs.Job[A]) {
	seen := make(chan *jobs.Job[A], 1000)
	return app.HandleFunc(jobs.Definition[A, jobs.None]{Name: name}, func(_ context.Context, job *jobs.Job[A]) (jobs.None, error) {
		seen <- job
		return nil, nil
	}), seen
}

func TestEntryAdjustsAJobDeclaredInGo(t *testing.T) {
	t.Parallel()
	c := settings(t, `jobs: {double: {queue: sums, attempts: 2, timeout: 50ms, backoff: {max: 1ms}, lock: {key: "n:#{it}"}}}`)
	attempts := make(chan string, 10)
	client := start(t, c, app.HandleFunc(double, func(ctx context.Context, job *jobs.Job[int]) (int, error) {
		attempts <- job.Queue + " " + strings.Join(locking.FromContext(ctx).Keys(), ",")
		<-ctx.Done()
		return 0, context.Cause(ctx)
	}))
	if _, err := call(t, client, double, 7); !errors.Is(err, jobs.ErrDead) || len(attempts) != 2 || <-attempts != "sums n:7" {
		t.Errorf("it ended with %v", err)
	}
	// A producer that has no file uses the queue that the definition names.
	c.File = nil
	if _, err := call(t, start(t, c), double, 8); !errors.Is(err, jobs.ErrDead) {
		t.Errorf("it ended with %v", err)
	}
}

func TestEntryGivesOrChangesTheScheduleOfAJobDeclaredInGo(t *testing.T) {
	t.Parallel()
	given, givenJobs := watch[int]("given")
	changed, changedJobs := watch[int]("changed")
	start(t, settings(t, `jobs: {given: {schedule: "@every 1s", args: 5}, changed: {schedule: "@every 1s"}}`),
		given, changed, app.Cron("@yearly", jobs.Definition[int, jobs.None]{Name: "changed"}, 6))
	if a, b := testenv.Receive(t, givenJobs), testenv.Receive(t, changedJobs); a.Args != 5 || b.Args != 6 || a.Tick.IsZero() {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestFailedCommandTellsItsFollowUp(t *testing.T) {
	t.Parallel()
	c := settings(t, `
defaults: {on_failure: alert}
jobs:
  alert:
  sync: {command: [sh, -c, 'echo "$1 $LOCKSTEP_ATTEMPT"; exit 3', sh, "#{customer}"], attempts: 2, backoff: {max: 1ms}}
`)
	alert, alerts := watch[jobs.Failure]("alert")
	client := start(t, c, alert)
	if err := callEntry(t, c, client, "sync", `{"customer": "a b"}`); !errors.Is(err, jobs.ErrDead) {
		t.Fatal(err)
	}
	if got := testenv.Receive(t, alerts).Args; got.Job != "sync" || got.Error != "exit status 3" || got.Output != "a b 2\n" {
		t.Errorf("got %+v", got)
	}
	_ = callEntry(t, c, client, "sync", `{}`)
	if got := testenv.Receive(t, alerts).Args; got.Attempts != 1 || !strings.Contains(got.Error, "fill in item 5") {
		t.Errorf("arguments that do not fit gave %+v", got)
	}
}

func TestBinaryOutputFitsAFollowUpsCommandLine(t *testing.T) {
	t.Parallel()
	c := settings(t, `jobs: {alert: , dump: {command: 'printf "a\000b\377"; exit 1', on_failure: alert}}`)
	alert, alerts := watch[jobs.Failure]("alert")
	_ = callEntry(t, c, start(t, c, alert), "dump", `{}`)
	if got := testenv.Receive(t, alerts).Args.Output; got != "a\uFFFDb\uFFFD" {
		t.Errorf("got %q", got)
	}
}

func TestFollowUpCanBeUniqueByTheFailedJob(t *testing.T) {
	t.Parallel()
	c := settings(t, `
jobs:
  alert: {command: "true", unique: {key: "#{job}", for: 1h}}
  sync: {command: "false", on_failure: alert}
`)
	sync, _ := app.Definition(c.File, "sync")
	alert, err := sync.OnFailure.Submission(jobs.Failure{Job: "sync"})
	if err != nil || alert.Unique.Key != "sync" {
		t.Errorf("got %+v, %v", alert, err)
	}
}

func TestRequestWaitsAsLongAsTheServerAsks(t *testing.T) {
	t.Parallel()
	var refused atomic.Pointer[time.Time]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if now := time.Now(); refused.CompareAndSwap(nil, &now) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	c := settings(t, `jobs: {ping: {http: {url: "`+server.URL+`"}, attempts: 2, backoff: {max: 1ms}}}`)
	testenv.Check(t, callEntry(t, c, start(t, c), "ping", "{}"))
	if waited := time.Since(*refused.Load()); waited < 990*time.Millisecond {
		t.Errorf("it waited only %v", waited)
	}
}

func TestEntryIsSkippedWhileAnyOfItsKeysIsBusy(t *testing.T) {
	t.Parallel()
	c := settings(t, `jobs: {sync: {command: "true", lock: {keys: [all, "shop:#{shop}"], busy: skip}}}`)
	client := start(t, c)
	testenv.Check(t, client.Locker().Do(t.Context(), locking.Exclusive("shop:1"), func(context.Context) error {
		if err := callEntry(t, c, client, "sync", `{"shop": 1}`); !errors.Is(err, jobs.ErrSkipped) {
			t.Errorf("with a busy key: %v", err)
		}
		return callEntry(t, c, client, "sync", `{"shop": 2}`)
	}))
}

func TestJobOfOneNodeDoesNotWaitForEver(t *testing.T) {
	t.Parallel()
	d, _ := app.Definition(settings(t, `jobs: {clean: {command: x, nodes: web1}}`).File, "clean")
	if d.Queue != "default@web1" || d.StartWithin != 24*time.Hour {
		t.Errorf("it waits in %s for %v", d.Queue, d.StartWithin)
	}
}
