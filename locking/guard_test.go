package locking_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/locking"
)

type refund struct{ Order string }

// occupy takes a request for the rest of the test.
func occupy(t testing.TB, locker *locking.Locker, request locking.Request) *locking.Hold {
	t.Helper()
	hold, err := locker.Acquire(t.Context(), request)
	testenv.Check(t, err)
	return hold
}

func panicOf(f func()) (text string) {
	defer func() { text = fmt.Sprint(recover()) }()
	f()
	return ""
}

func TestBusyGuardFailsSkipsOrFallsBack(t *testing.T) {
	t.Parallel()
	locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{})
	spec := locking.Spec[refund]{Key: "order:#{Order}", Wait: locking.NoWait, Message: "being refunded"}
	work := func(ctx context.Context, _ refund) (string, error) { return locking.FromContext(ctx).Keys()[0], nil }
	fallback := func(_ context.Context, r refund) (string, error) { return "later:" + r.Order, nil }
	occupy(t, locker, locking.Exclusive("order:1"))
	for want, guarded := range map[string]func(context.Context, refund) (string, error){
		`"" being refunded`: locking.Guard(locker, spec, work),
		`"" <nil>`:          locking.Guard(locker, spec, work, locking.Skip),
		`"later:1" <nil>`:   locking.Guard(locker, spec, work, fallback),
	} {
		if result, err := guarded(t.Context(), refund{"1"}); fmt.Sprintf("%q %v", result, err) != want || err != nil && !errors.Is(err, locking.ErrBusy) {
			t.Errorf("on a busy key got %q and %v, want %s", result, err, want)
		}
		if result, err := guarded(t.Context(), refund{"2"}); result != "order:2" || err != nil {
			t.Errorf("on a free key got %q and %v", result, err)
		}
		if _, err := guarded(t.Context(), refund{}); err == nil || !strings.Contains(err.Error(), "empty") {
			t.Errorf("with no key got %v", err)
		}
	}
}

func TestGuardDoesNotSkipWorkThatHasBegun(t *testing.T) {
	t.Parallel()
	locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{})
	occupy(t, locker, locking.Exclusive("z"))
	guarded := locking.Guard(locker, locking.Spec[int]{Key: "a"}, func(ctx context.Context, _ int) (*locking.Hold, error) {
		return locker.Acquire(ctx, locking.Exclusive("z").Wait(locking.NoWait))
	}, locking.Skip)
	if _, err := guarded(t.Context(), 0); !errors.Is(err, locking.ErrBusy) {
		t.Errorf("the work's own error became %v", err)
	}
}

func TestBadSpecStopsTheStartWithItsCause(t *testing.T) {
	t.Parallel()
	locker := newLocker(t, testenv.SharedRedis(t).Client(t), locking.Config{})
	work := locking.Skip[refund, int]
	for want, start := range map[string]func(){
		"order:#{Ordre}\n\t        ^": func() { locking.Guard(locker, locking.Spec[refund]{Key: "order:#{Ordre}"}, work) },
		"neither Key nor Keys":        func() { locking.Guard(locker, locking.Spec[refund]{}, work) },
		"at most one fallback":        func() { locking.Guard(locker, locking.Spec[refund]{Key: "a"}, work, work, work) },
		"no locker":                   func() { locking.Guard(nil, locking.Spec[refund]{Key: "a"}, work) },
		"PathValeu":                   func() { locking.Middleware(locker, locking.Spec[*http.Request]{Key: "#{PathValeu('id')}"}) },
	} {
		if got := panicOf(start); !strings.Contains(got, want) {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}

func TestMiddlewareAnswersForEachWayToFail(t *testing.T) {
	t.Parallel()
	server := testenv.NewRedis(t)
	locker := newLocker(t, server.Client(t), locking.Config{})
	paying := locking.Spec[*http.Request]{
		Key: "{#{PathValue('id')}}:#{Header.Get('Shop')}", Wait: locking.NoWait, AtLeast: 59500 * time.Millisecond, Message: "this order is being paid",
	}
	mux := http.NewServeMux()
	mux.Handle("POST /orders/{id}", locking.Middleware(locker, paying)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.PathValue("id"), locking.FromContext(r.Context()).Keys())
	})))
	expect := func(id, shop string, status int, retryAfter, body string) {
		t.Helper()
		request, reply := httptest.NewRequest(http.MethodPost, "/orders/"+id, nil), httptest.NewRecorder()
		request.Header.Set("Shop", shop)
		mux.ServeHTTP(reply, request)
		if reply.Code != status || reply.Header().Get("Retry-After") != retryAfter || strings.TrimSpace(reply.Body.String()) != body {
			t.Errorf("got %d %v %q, want %d %q %q", reply.Code, reply.Header(), reply.Body, status, retryAfter, body)
		}
	}
	expect("7", "x", http.StatusOK, "", "7[{7}:x]")
	expect("7", "x", http.StatusTooManyRequests, "60", "this order is being paid")
	expect("7", "", http.StatusBadRequest, "", "the request gives no lock key: the value is empty")
	expect("7", strings.Repeat("x", 2000), http.StatusBadRequest, "", "the request gives no lock key: a key is longer than the limit of 1 KiB")
	server.Kill()
	expect("8", "x", http.StatusServiceUnavailable, "1", "the lock service is unavailable")
}
