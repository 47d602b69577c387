package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, _ = fmt.Fprint(w, strings.Join([]string{
		r.Method, r.RequestURI, r.Header.Get("Idempotency-Key"), r.Header.Get("Note"), r.Header.Get("Content-Type"), string(body),
	}, "|"))
}

func TestValuesAreEscapedForTheirPlace(t *testing.T) {
	t.Parallel()
	const args = `{"v":"a/b &\"<\r\n"}`
	address := serve(t, echo)
	for fields, want := range map[string]string{
		`url: "@/#{v}?q=#{v}"`:               "GET|/a%2Fb%20%26%22%3C%0D%0A?q=a%2Fb%20%26%22%3C%0D%0A|id|||",
		`url: "@", headers: {note: "#{v}"}`:  `GET|/|id|a/b &"<%0D%0A||`,
		`url: "@", method: put`:              "PUT|/|id||application/json|" + args,
		`url: "@", body: '{"text": "#{v}"}'`: `POST|/|id||application/json|{"text": "a/b \u0026\"\u003c\r\n"}`,
		`url: "@", body: "#{v}"`:             "POST|/|id||text/plain; charset=utf-8|a/b &\"<\r\n",
		`url: "@", body: "v=#{v}", headers: {content-type: application/x-www-form-urlencoded}`: "POST|/|id||application/x-www-form-urlencoded|v=a%2Fb+%26%22%3C%0D%0A",
		`url: "@", body: "<v>#{v}</v>", headers: {Content-Type: text/xml}`:                     "POST|/|id||text/xml|<v>a/b &amp;&#34;&lt;\r\n</v>",
	} {
		job := jobFrom(t, "http: {"+strings.Replace(fields, "@", address, 1)+"}")
		if got, err := run(t, job, Attempt{JobID: "id", Args: json.RawMessage(args)}); err != nil || got != want {
			t.Errorf("%s:\n got %q, %v\nwant %q", fields, got, err, want)
		}
	}
}

func TestValueCannotNameAnotherResource(t *testing.T) {
	t.Parallel()
	job := jobFrom(t, `http: {method: DELETE, url: "`+serve(t, echo)+`/users/#{id}"}`)
	for _, args := range []string{`{"id":".."}`, `{"id":""}`, `{}`} {
		output, err := run(t, job, Attempt{Args: json.RawMessage(args)})
		if _, ok := errors.AsType[*ArgsError](err); !ok {
			t.Errorf("%s: got %q, %v", args, output, err)
		}
	}
}

func TestExpressionInAPathIsNotTakenForAQuery(t *testing.T) {
	t.Parallel()
	job := jobFrom(t, `http: {url: "`+serve(t, echo)+`/#{region ?? 'eu'}/"}`)
	if output, err := run(t, job, Attempt{}); err != nil || !strings.HasPrefix(output, "GET|/eu/|") {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestValueCannotReshapeAJSONBody(t *testing.T) {
	t.Parallel()
	job := jobFrom(t, `http: {url: "`+serve(t, echo)+`", body: '{"ids": [#{id}]}'}`)
	if output, err := run(t, job, Attempt{Args: json.RawMessage(`{"id":-1.5}`)}); err != nil || !strings.HasSuffix(output, `{"ids": [-1.5]}`) {
		t.Errorf("got %q, %v", output, err)
	}
	for _, args := range []string{`{"id":"1,2"}`, `{"id":"[]"}`, `{"id":""}`, `{"id":"tea"}`} {
		output, err := run(t, job, Attempt{Args: json.RawMessage(args)})
		if _, ok := errors.AsType[*ArgsError](err); !ok {
			t.Errorf("%s: got %q, %v", args, output, err)
		}
	}
}

func TestOtherStatusesFailAndCarryRetryAfter(t *testing.T) {
	t.Parallel()
	for retryAfter, want := range map[string]StatusError{
		"120":                           {429, 2 * time.Minute},
		"Fri, 01 Jan 2027 00:00:30 GMT": {503, 30 * time.Second},
		"99999999999999":                {503, maxRetryAfter},
		"-1":                            {500, 0},
		"":                              {302, 0},
	} {
		address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Date", "Fri, 01 Jan 2027 00:00:00 GMT")
			w.Header().Set("Retry-After", retryAfter)
			w.Header().Set("Location", "/login")
			w.WriteHeader(want.Code)
			_, _ = fmt.Fprint(w, "why")
		})
		output, err := run(t, jobFrom(t, "http: {url: '"+address+"'}"), Attempt{})
		if got, ok := errors.AsType[*StatusError](err); !ok || *got != want || output != "why" {
			t.Errorf("%q: got %q, %#v; want %v", retryAfter, output, got, want)
		}
	}
}

func TestTimeoutEndsARequest(t *testing.T) {
	t.Parallel()
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if _, err := run(t, jobFrom(t, "timeout: 50ms\nhttp: {url: '"+address+"'}"), Attempt{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestSecretsStayOutOfRequestErrorsAndOutput(t *testing.T) {
	t.Setenv("API_KEY", "hunter2")
	job := jobFrom(t, "http: {url: '"+serve(t, echo)+"', headers: {Note: 'Bearer ${API_KEY}'}}")
	if output, err := run(t, job, Attempt{}); err != nil || output != "GET|/||Bearer ${API_KEY}||" {
		t.Errorf("got %q, %v", output, err)
	}
	hangsUp := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if _, err := run(t, jobFrom(t, "http: {url: '"+hangsUp+"/written-out'}"), Attempt{}); err == nil || strings.Contains(err.Error(), "written-out") {
		t.Errorf("got %v", err)
	}
}
