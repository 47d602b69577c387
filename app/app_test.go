package app_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/dig"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// settings returns a configuration on the shared server, with the jobs and workflows of a file.
func settings(t *testing.T, yaml string) app.Config {
	t.Helper()
	file, err := config.Parse("config.yaml", []byte("redis: {url: embedded}\n"+yaml))
	testenv.Check(t, err)
	return app.Config{
		Redis: testenv.SharedRedis(t).Client(t), File: file,
		Locks: locking.Config{Namespace: testenv.Namespace(t), Node: "here", Partitions: testenv.Partitions()},
	}
}

func build(c app.Config, options ...fx.Option) *fx.App {
	return fx.New(fx.NopLogger, fx.StopTimeout(testenv.Patience), fx.Supply(c), app.Module, fx.Options(options...))
}

func start(t *testing.T, c app.Config, options ...fx.Option) (client *jobs.Client) {
	t.Helper()
	application := build(c, append(options, fx.Populate(&client))...)
	testenv.Check(t, application.Start(t.Context()))
	t.Cleanup(func() { testenv.Check(t, application.Stop(context.Background())) })
	return client
}

func call[A, R any](t *testing.T, client *jobs.Client, d jobs.Definition[A, R], args A) (R, error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	id, err := d.Enqueue(ctx, client, args)
	testenv.Check(t, err)
	return d.Await(ctx, client, id)
}

var double = jobs.Definition[int, int]{Name: "double"}

func twice(_ context.Context, job *jobs.Job[int]) (int, error) { return 2 * job.Args, nil }

func TestJobsEndBeforeWhatTheyUseStops(t *testing.T) {
	t.Parallel()
	type database struct{}
	events, proceed := make(chan string, 10), make(chan struct{})
	var client *jobs.Client
	c := settings(t, "")
	application := build(c,
		app.Handle(double, func(*database, context.Context, *jobs.Job[int]) (int, error) {
			events <- "began"
			<-proceed
			events <- "ended"
			return 0, nil
		}),
		fx.Provide(func(lc fx.Lifecycle) *database {
			lc.Append(fx.StartStopHook(func() { events <- "opened" }, func() { events <- "closed" }))
			return new(database)
		}),
		fx.Populate(&client),
		fx.Invoke(func(lc fx.Lifecycle) {
			lc.Append(fx.StopHook(func() { time.AfterFunc(100*time.Millisecond, func() { close(proceed) }) }))
		}),
	)
	id, err := double.Enqueue(t.Context(), client, 1)
	testenv.Check(t, err)
	testenv.Check(t, application.Start(t.Context()))
	got := []string{testenv.Receive(t, events), testenv.Receive(t, events)}
	testenv.Check(t, application.Stop(t.Context()))
	if got = append(got, testenv.Receive(t, events), testenv.Receive(t, events)); !slices.Equal(got, []string{"opened", "began", "ended", "closed"}) {
		t.Fatalf("the order was %q", got)
	}
	// The same Redis client still works, and the job was reported.
	_, err = double.Await(t.Context(), start(t, c), id)
	testenv.Check(t, err)
}

func TestModuleLeavesCommonTypesToTheService(t *testing.T) {
	t.Parallel()
	c := settings(t, "")
	client := start(t, c, app.HandleFunc(double, twice), fx.Supply(zap.NewNop(), http.NewServeMux(), new(config.File)),
		fx.Provide(func() redis.UniversalClient { return c.Redis }))
	if got, err := call(t, client, double, 21); got != 42 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestBatchHandlerGetsWaitingJobsTogether(t *testing.T) {
	t.Parallel()
	c, hot := settings(t, ""), jobs.Definition[int, int]{Name: "hot", Lock: locking.Spec[int]{Key: "hot"}}
	client := start(t, c)
	ids, err := hot.EnqueueAll(t.Context(), client, []int{1, 2, 3})
	testenv.Check(t, err)
	start(t, c, fx.Supply(100), app.HandleBatch(hot, 10, func(base int, _ context.Context, batch []*jobs.Job[int]) ([]jobs.Outcome[int], error) {
		return slices.Repeat([]jobs.Outcome[int]{{Result: base + len(batch)}}, len(batch)), nil
	}))
	if got, err := hot.Await(t.Context(), client, ids[2]); got != 103 || err != nil {
		t.Errorf("got %d, %v", got, err)
	}
}

func TestRouteAnswersASecondRequestWithTheMessage(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	pay := func(id string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/orders/"+id+"/pay", nil))
		return w
	}
	var same, other *httptest.ResponseRecorder
	start(t, settings(t, ""), fx.Supply(mux, "paid"), app.Route("POST /orders/{id}/pay", paying, func(text string, w http.ResponseWriter, r *http.Request) {
		if r.PathValue("id") == "1" {
			same, other = pay("1"), pay("2")
		}
		_, _ = io.WriteString(w, text)
	}))
	if first := pay("1"); first.Body.String() != "paid" || other.Body.String() != "paid" {
		t.Errorf("the two orders got %q and %q", first.Body, other.Body)
	}
	if same.Code != http.StatusTooManyRequests || !strings.Contains(same.Body.String(), paying.Message) {
		t.Errorf("the second request got %d %q", same.Code, same.Body)
	}
}

func TestBadDeclarationStopsTheStartAndNamesTheCause(t *testing.T) {
	t.Parallel()
	handle, mux := app.HandleFunc(double, twice), fx.Supply(http.NewServeMux(), 0)
	route := func(pattern, key string) fx.Option {
		return app.Route(pattern, locking.Spec[*http.Request]{Key: key}, func(int, http.ResponseWriter, *http.Request) {})
	}
	for _, c := range []struct {
		want, yaml string
		option     fx.Option
	}{
		{`job "double" has two handlers`, "", fx.Options(handle, handle)},
		{`job "double" has two schedules`, "", fx.Options(app.Cron("@daily", double, 1), app.Cron("@hourly", double, 2))},
		{`61`, "", app.Cron("61 * * * *", double, 1)},
		{`config.yaml:2: job "double" is declared in Go too`, "jobs: {double: {command: x}}", handle},
		{`config.yaml:2: job "double": its args do not fit`, "jobs: {double: {schedule: '@daily', args: {a: 1}}}", handle},
		{`config.yaml:2: job "double"`, "jobs: {double: {lock: {key: '#{Missing}'}}}", handle},
		{`a batch has 1 to 1000 jobs`, "", fx.Options(mux, app.HandleBatch[int](double, 0, nil))},
		{`missing type: *app_test.Shop`, "", app.Handle(Report, (*Shop).Report)},
		{`route "/": `, "", fx.Options(mux, route("/", "#{Missing}"))},
		{`route "/a": pattern "/a"`, "", fx.Options(mux, route("/a", "a"), route("/a", "a"))},
		{`exactly one of Redis and RedisURL`, "", fx.Decorate(func() app.Config { return app.Config{} })},
	} {
		if err := dig.RootCause(build(settings(t, c.yaml), c.option).Err()); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestFailedStartFreesTheEmbeddedEngine(t *testing.T) {
	t.Parallel()
	c, refusal := app.Config{RedisURL: "embedded", DataDir: t.TempDir()}, errors.New("not today")
	failing := fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StartHook(func() error { return refusal })) })
	if err := build(c, failing).Start(t.Context()); !errors.Is(err, refusal) {
		t.Fatal(err)
	}
	start(t, c)
}

func TestFailedNewFreesTheEmbeddedEngine(t *testing.T) {
	t.Parallel()
	c, refusal := app.Config{RedisURL: "embedded", DataDir: t.TempDir()}, errors.New("not today")
	if err := build(c, fx.Invoke(func(*jobs.Client) error { return refusal })).Err(); !errors.Is(err, refusal) {
		t.Fatalf("got %v", err)
	}
	var early jobs.ID
	client := start(t, c, app.HandleFunc(double, twice), fx.Invoke(func(client *jobs.Client) (err error) {
		early, err = double.Enqueue(t.Context(), client, 4)
		return err
	}))
	if got, err := double.Await(t.Context(), client, early); got != 8 {
		t.Fatalf("a job enqueued before the start gave %v, %v", got, err)
	}
}
