// Package admin serves a namespace's dashboard, admin API and health checks.
//
// With a zero [Config] it answers only requests made on this machine to a loopback address.
package admin

import (
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// Config says who may use a [Handler], and for what.
type Config struct {
	// Token admits those who send it as a bearer token, or have signed in with it.
	Token string
	// Authorize decides on each request that does not have the token.
	Authorize func(*http.Request) Access
	// ReadOnly refuses every change, whoever asks.
	ReadOnly bool
	// Hosts are the names by which it is reached, besides localhost and IP addresses.
	// Other names are refused, so that no web site can point its own at this server.
	Hosts []string
	// Metrics is served at /metrics, to those who may read.
	Metrics http.Handler
}

// A Handler serves the dashboard at /, the API under /api/, and /healthz and /readyz.
// Its links are relative, so [http.StripPrefix] mounts it anywhere.
type Handler struct {
	config   Config
	client   *jobs.Client
	mux      *http.ServeMux
	draining atomic.Bool
}

// New returns a handler for the client's namespace. It does nothing between requests.
func New(client *jobs.Client, config Config) *Handler {
	h := &Handler{config: config, client: client, mux: http.NewServeMux()}
	h.mux.HandleFunc("GET /healthz", h.health)
	h.mux.Handle("GET /readyz", http.TimeoutHandler(http.HandlerFunc(h.readiness), readyWithin, notReady+"\n"))
	h.mux.Handle("GET /{$}", h.page(serveAsset))
	h.mux.Handle("GET /assets/{file...}", h.page(serveAsset))
	h.mux.Handle("POST /session", h.sameOrigin(h.signIn))
	h.mux.Handle("DELETE /session", h.sameOrigin(h.signOut))
	for _, e := range endpoints(client) {
		h.mux.Handle(e.method+" /api/"+e.path, h.protect(e.serve))
	}
	h.mux.Handle("GET /api/session", h.protect(h.describeSession))
	if config.Metrics != nil {
		h.mux.Handle("GET /metrics", h.protect(config.Metrics.ServeHTTP))
	}
	return h
}

var safetyHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "same-origin",
	"Cache-Control":                "no-store",
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	for name, value := range safetyHeaders {
		w.Header().Set(name, value)
	}
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	if r.URL.Path == "" && !strings.HasSuffix(asked, "/") {
		// The page's relative links need the slash.
		w.Header().Set("Location", "./"+asked[strings.LastIndexByte(asked, '/')+1:]+"/")
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	if !strings.HasPrefix(r.URL.Path, "/") { // it went with the prefix
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path, ""
	}
	h.mux.ServeHTTP(w, r)
}
