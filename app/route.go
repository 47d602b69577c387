package app

import (
	"fmt"
	"net/http"

	"go.uber.org/fx"

	"github.com/lockstep-scheduler/lockstep/locking"
)

// Route adds a method to the [*http.ServeMux] that fx provides, to run while
// holding the keys of a spec. See [locking.Middleware].
func Route[S any](pattern string, spec locking.Spec[*http.Request], method func(S, http.ResponseWriter, *http.Request)) fx.Option {
	// The receiver comes first, so that a server made with the mux stops before what it uses.
	return fx.Invoke(func(receiver S, locker *locking.Locker, mux *http.ServeMux) (err error) {
		defer func() {
			if conflict := recover(); conflict != nil { // the mux's way to refuse a pattern
				err = fmt.Errorf("route %q: %v", pattern, conflict)
			}
		}()
		if err := spec.Validate(); err != nil {
			return fmt.Errorf("route %q: %w", pattern, err)
		}
		mux.Handle(pattern, locking.Middleware(locker, spec)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			method(receiver, w, r)
		})))
		return nil
	})
}
