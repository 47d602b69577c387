package admin_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const token = "correct-horse-battery-staple"

// A site is a namespace with its dashboard, mounted under a prefix.
type site struct {
	t       testing.TB
	client  *jobs.Client
	handler *admin.Handler
	url     string
}

func newSite(t testing.TB, config admin.Config) *site {
	return newSiteOn(t, testenv.SharedRedis(t).Client(t), config, locking.Config{Namespace: testenv.Namespace(t), Watchdog: 3 * time.Second})
}

func newSiteOn(t testing.TB, rdb redis.UniversalClient, config admin.Config, locks locking.Config) *site {
	t.Helper()
	locks.Node, locks.Partitions = "web1", testenv.Partitions()
	locker, err := locking.New(rdb, locks)
	testenv.Check(t, err)
	t.Cleanup(locker.Close)
	s := &site{t: t, client: jobs.NewClient(locker)}
	s.handler = admin.New(s.client, config)
	server := httptest.NewServer(http.StripPrefix("/ops/lockstep", s.handler))
	t.Cleanup(server.Close)
	s.url = server.URL + "/ops/lockstep/"
	return s
}

// background runs a loop until the test ends.
func (s *site) background(run func(context.Context) error) {
	var running sync.WaitGroup
	running.Go(func() { _ = run(s.t.Context()) })
	s.t.Cleanup(running.Wait)
}

func (s *site) worker() *jobs.Worker {
	w := jobs.NewWorker(s.client, jobs.WorkerConfig{Drain: time.Millisecond})
	s.background(w.Run)
	return w
}

type response struct {
	*http.Response
	text string
}

// send makes a request such as "GET api/jobs", which may end with a body. Headers are names and values in turn.
func (s *site) send(request string, headers ...string) response {
	s.t.Helper()
	method, rest, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(rest, " ")
	r, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	testenv.Check(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	got, err := http.DefaultClient.Do(r)
	testenv.Check(s.t, err)
	defer got.Body.Close()
	text, err := io.ReadAll(got.Body)
	testenv.Check(s.t, err)
	return response{got, string(text)}
}

func (s *site) expect(status int, request string, headers ...string) response {
	s.t.Helper()
	got := s.send(request, headers...)
	if got.StatusCode != status {
		s.t.Errorf("%.100s %q gave %d, want %d: %.200s", request, headers, got.StatusCode, status, got.text)
	}
	return got
}

func call[R any](s *site, request string) (result R) {
	s.t.Helper()
	testenv.Check(s.t, json.Unmarshal([]byte(s.expect(http.StatusOK, request).text), &result))
	return result
}

func enqueue[A, R any](s *site, d jobs.Definition[A, R], args A, options ...jobs.Option) jobs.ID {
	s.t.Helper()
	id, err := d.Enqueue(s.t.Context(), s.client, args, options...)
	testenv.Check(s.t, err)
	return id
}

func (s *site) awaitState(id jobs.ID, state jobs.State) {
	s.t.Helper()
	testenv.Eventually(s.t, "a job to be "+string(state), func() bool {
		job, _ := s.client.Job(s.t.Context(), id)
		return job.State == state
	})
}

func (s *site) hold(request locking.Request) {
	s.t.Helper()
	hold, err := s.client.Locker().Acquire(s.t.Context(), request)
	testenv.Check(s.t, err)
	s.t.Cleanup(func() { _ = hold.Release(context.Background()) })
}
