package admin_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func TestBadRequestsSayWhyAndChangeNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, admin.Config{})
	id := enqueue(s, report, nil)
	for request, cause := range map[string]string{
		"POST api/jobs/delete-all":                            "all=true",
		"POST api/jobs/delete-all?state=queued&knid=mail":     "knid",
		"POST api/jobs/delete-all?state=queued kind=mail":     "no body",
		"POST api/jobs/delete-all?all=true&kind=%zz":          "escape",
		"POST api/jobs/delete-all?all=true&dry_run":           "true or false",
		"POST api/jobs/delete-all?all=true&kind=&kind=mail":   "twice",
		"POST api/jobs/delete-all?state=queued&kind=":         "is empty",
		"POST api/locks/revoke?key=k&hold=":                   "is empty",
		"POST api/queues/pause?queue=a/b":                     "no spaces",
		"POST api/workflows/signal?id=a&signal=b {":           "not JSON",
		"GET api/jobs?state=asleep":                           "must be one of",
		"GET api/cron?limit=1001":                             "1,000",
		"GET api/jobs/show":                                   "needs the parameter",
		"GET api/locks?cursor=first":                          "not the cursor",
		"GET api/locks/show?key=" + strings.Repeat("k", 1025): "1 KiB",
	} {
		if got := s.expect(http.StatusBadRequest, request); !strings.Contains(got.text, cause) {
			t.Errorf("%.80s gave %s, want %q", request, got.text, cause)
		}
	}
	for _, request := range []string{"GET api/jobs/why?id=gone", "POST api/cron/trigger?name=gone", "GET api/workflows/show?id=" + string(id), "GET assets/pages"} {
		s.expect(http.StatusNotFound, request)
	}
	s.expect(http.StatusConflict, "POST api/jobs/retry?id="+string(id))
	s.awaitState(id, jobs.Queued)
}

func TestJobsArePagedAndChangedInBulk(t *testing.T) {
	t.Parallel()
	s := newSite(t, admin.Config{})
	other := enqueue(s, report, nil)
	for i := range int64(3) {
		enqueue(s, mail, order{ID: i})
	}
	first := call[jobs.Page](s, "GET api/jobs?queue=mail&limit=2")
	if rest := call[jobs.Page](s, "GET api/jobs?queue=mail&cursor="+first.Next); len(first.Jobs) != 2 || len(rest.Jobs) != 1 {
		t.Errorf("the pages are %v and %v", first, rest)
	}
	for _, step := range []struct {
		request string
		changed int
	}{{"cancel-all?queue=mail&dry_run=true", 0}, {"cancel-all?queue=mail", 3}, {"retry-all?state=cancelled", 3}, {"delete-all?kind=mail.receipt", 3}} {
		if got := call[jobs.Tally](s, "POST api/jobs/"+step.request); got != (jobs.Tally{Matched: 3, Changed: step.changed}) {
			t.Errorf("%s gave %+v", step.request, got)
		}
	}
	s.expect(http.StatusOK, "POST api/jobs/delete?id="+string(other))
	s.expect(http.StatusNotFound, "GET api/jobs/show?id="+string(other))
}

func TestKeysSchedulesAndRunsAreControlled(t *testing.T) {
	t.Parallel()
	s := newSite(t, admin.Config{})
	p := newShop(s)
	if keys := call[locking.KeyPage](s, "GET api/locks/contended?limit=2").Keys; len(keys) != 2 || keys[0].Waiting != 5 {
		t.Errorf("the contended keys are %+v", keys)
	}
	if n := call[map[string]int](s, "POST api/locks/revoke?key=catalog&hold=another")["revoked"]; n != 0 {
		t.Errorf("revoked %d holds that were not named", n)
	}
	for _, verb := range []string{"pause", "resume"} {
		s.expect(http.StatusOK, "POST api/cron/"+verb+"?name=nightly")
		if paused := call[cron.Info](s, "GET api/cron/show?name=nightly").Paused; paused != (verb == "pause") {
			t.Errorf("after %s, paused is %v", verb, paused)
		}
	}
	p.broken.Store(false)
	signal := "POST api/workflows/signal?signal=paid&id=" + string(p.run) + ` {"id": 1}`
	s.expect(http.StatusOK, signal)
	s.awaitState(p.run, jobs.Rejected)
	s.expect(http.StatusConflict, signal)
	s.expect(http.StatusOK, "POST api/workflows/delete?id="+string(p.run))
	if runs := call[workflow.Page](s, "GET api/workflows?workflow=checkout").Runs; len(runs) != 1 || runs[0].State != workflow.Stuck {
		t.Errorf("the runs are %+v", runs)
	}
}
