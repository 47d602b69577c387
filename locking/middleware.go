package locking

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// Middleware has a handler run while holding the keys that spec makes from the
// request, whose context then carries the hold. For PathValue to work, wrap the
// handler and not the mux. In place of the handler it answers:
//
//   - 429 with the spec's message and Retry-After, if the keys are busy
//   - 400, if the request gives no valid key
//   - 503 with Retry-After, if Redis does not answer
//   - 500, and logs the cause, for anything else
//
// Like [Guard], it panics if the spec is not valid.
func Middleware(locker *Locker, spec Spec[*http.Request]) func(http.Handler) http.Handler {
	mustServe(locker, spec)
	retryAfter := strconv.FormatInt(int64(max(1, (spec.AtLeast+time.Second-1)/time.Second)), 10)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			request, err := spec.Request(r)
			if err == nil {
				request.locks, err = store.Normalize(request.locks)
			}
			if err != nil {
				cause, _, _ := strings.Cut(err.Error(), "\n") // the rest shows the template
				http.Error(w, "the request gives no lock key: "+cause, http.StatusBadRequest)
				return
			}
			served := false
			err = locker.Do(r.Context(), request, func(ctx context.Context) error {
				served = true
				next.ServeHTTP(w, r.WithContext(ctx))
				return nil
			})
			switch {
			case err == nil:
			case served:
				locker.store.Log.Warn("A handler lost its hold", zap.String("spec", request.name), zap.Error(err))
			case errors.Is(err, ErrBusy):
				w.Header().Set("Retry-After", retryAfter)
				http.Error(w, cmp.Or(spec.Message, "busy: try again"), http.StatusTooManyRequests)
			case errors.Is(err, ErrUnavailable) || errors.Is(err, ErrClosed) || r.Context().Err() != nil:
				w.Header().Set("Retry-After", "1")
				http.Error(w, "the lock service is unavailable", http.StatusServiceUnavailable)
			default:
				locker.store.Log.Error("A handler could not take its keys", zap.String("spec", request.name), zap.Error(err))
				http.Error(w, "the lock could not be taken", http.StatusInternalServerError)
			}
		})
	}
}
