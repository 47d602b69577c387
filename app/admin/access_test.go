package admin_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

const (
	read   = "GET api/queues"
	change = "POST api/queues/pause?queue=mail"
)

// direct calls the handler with no network, from an address that is not loopback.
func (s *site) direct(method, target string, headers ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, "http://localhost"+target, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	s.handler.ServeHTTP(w, r)
	return w
}

func TestByDefaultOnlyThisMachineGetsIn(t *testing.T) {
	t.Parallel()
	s := newSite(t, admin.Config{})
	s.expect(http.StatusOK, change, "Host", "LocalHost:8080")
	s.expect(http.StatusOK, read, "Host", "[::1]:8080")
	s.expect(http.StatusForbidden, read, "X-Forwarded-For", "192.0.2.1")
	for _, target := range []string{"/", "/api/queues"} {
		if got := s.direct(http.MethodGet, target, "Authorization", "Bearer "); got.Code != http.StatusForbidden {
			t.Errorf("another machine got %d from %s", got.Code, target)
		}
	}
	if _, err := s.handler.Listen("jobs.example:bad-port"); err == nil || !strings.Contains(err.Error(), "set a token") {
		t.Errorf("listening beyond loopback with no token gave %v", err)
	}
}

func TestForeignHostsAndOriginsAreRefused(t *testing.T) {
	t.Parallel()
	for _, secret := range []string{"", token} {
		s := newSite(t, admin.Config{Token: secret, Hosts: []string{"Jobs.example"}})
		for _, request := range []string{read, change} {
			s.expect(http.StatusOK, request, "Authorization", "Bearer "+token, "Host", "jobs.example:443", "Origin", "https://jobs.example:443")
			for _, header := range [][2]string{
				{"Host", "other.example"}, {"Host", "localhost.other.example"}, {"Origin", "http://other.example"}, {"Origin", "null"}, {"Sec-Fetch-Site", "same-site"},
			} {
				s.expect(http.StatusForbidden, request, "Authorization", "Bearer "+token, header[0], header[1])
			}
		}
		page := s.expect(http.StatusOK, "GET ", "Sec-Fetch-Site", "cross-site") // a link from elsewhere
		if policy := page.Header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("the policy is %q", policy)
		}
	}
}

func TestTokenGuardsAllButHealth(t *testing.T) {
	t.Parallel()
	metrics := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1") })
	s := newSite(t, admin.Config{Token: token, Metrics: metrics})
	for _, request := range []string{read, change, "GET metrics", "GET api/session", "POST session"} {
		s.expect(http.StatusUnauthorized, request)
		s.expect(http.StatusUnauthorized, request, "Authorization", "Bearer "+token[1:])
		got := s.expect(http.StatusOK, request, "Authorization", "bearer "+token)
		if strings.Contains(got.text+got.Header.Get("Set-Cookie"), token) {
			t.Errorf("%s gave the token back", request)
		}
	}
	s.expect(http.StatusOK, "GET healthz", "Host", "pod.example")
	s.expect(http.StatusOK, "GET readyz", "Host", "pod.example")
}

func TestSessionEndsWithItsTimeOrItsToken(t *testing.T) {
	t.Parallel()
	s, other := newSite(t, admin.Config{Token: token}), newSite(t, admin.Config{Token: "another"})
	synctest.Test(t, func(t *testing.T) {
		cookie, _, _ := strings.Cut(s.direct(http.MethodPost, "/session", "Authorization", "Bearer "+token).Header().Get("Set-Cookie"), ";")
		admits := func(s *site, cookie string) bool {
			return s.direct(http.MethodGet, "/api/session", "Cookie", cookie).Code == http.StatusOK
		}
		if !admits(s, cookie) || admits(other, cookie) || admits(s, strings.Replace(cookie, "=", "=9", 1)) {
			t.Error("a cookie must count only unchanged, and only with its own token")
		}
		if time.Sleep(12 * time.Hour); admits(s, cookie) {
			t.Error("the session outlived its time")
		}
	})
}

func TestHookDecidesAndReadOnlyOverrulesIt(t *testing.T) {
	t.Parallel()
	byRole := func(r *http.Request) admin.Access {
		return map[string]admin.Access{"support": admin.Read, "operator": admin.Write}[r.Header.Get("Role")]
	}
	s := newSite(t, admin.Config{Authorize: byRole})
	s.expect(http.StatusForbidden, "GET ")
	s.expect(http.StatusForbidden, read)
	s.expect(http.StatusOK, read, "Role", "support")
	s.expect(http.StatusForbidden, change, "Role", "support")
	s.expect(http.StatusOK, change, "Role", "operator")

	s = newSite(t, admin.Config{Authorize: byRole, Token: token, ReadOnly: true})
	id := enqueue(s, report, nil)
	s.expect(http.StatusForbidden, "POST api/jobs/cancel?id="+string(id), "Role", "operator", "Authorization", "Bearer "+token)
	s.expect(http.StatusMethodNotAllowed, "GET api/jobs/cancel?id="+string(id), "Role", "operator")
	s.awaitState(id, jobs.Queued)
}

func TestReadinessFollowsRedisAndTheDrain(t *testing.T) {
	t.Parallel()
	proxy := testenv.NewProxy(t, testenv.SharedRedis(t).Addr)
	s := newSiteOn(t, proxy.Client(t), admin.Config{}, locking.Config{Namespace: testenv.Namespace(t)})
	ready := func() bool { return s.send("GET readyz").StatusCode == http.StatusOK }
	testenv.Eventually(t, "readiness", ready)
	proxy.Refuse()
	proxy.Cut()
	s.expect(http.StatusServiceUnavailable, "GET readyz")
	s.expect(http.StatusOK, "GET healthz")
	proxy.Heal()
	testenv.Eventually(t, "readiness", ready)
	s.handler.Drain()
	s.expect(http.StatusServiceUnavailable, "GET readyz")
}
