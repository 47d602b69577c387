package admin

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	readyWithin = 2 * time.Second
	notReady    = "redis does not answer"
)

// Drain has /readyz fail from now on, so that a node which is stopping is sent no more traffic.
func (h *Handler) Drain() { h.draining.Store(true) }

// health does not ask Redis: restarting a node would not mend that.
func (h *Handler) health(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }

// readiness is open to all, so it gives no details.
func (h *Handler) readiness(w http.ResponseWriter, r *http.Request) {
	ping := func(ctx context.Context, server redis.Cmdable) error { return server.Ping(ctx).Err() }
	switch {
	case h.draining.Load():
		http.Error(w, "stopping", http.StatusServiceUnavailable)
	case h.client.Locker().Store().EachPrimary(r.Context(), ping) != nil:
		http.Error(w, notReady, http.StatusServiceUnavailable)
	default:
		h.health(w, r)
	}
}
