package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

const (
	maxBody  = 1 << 20
	maxLimit = 1000
)

// An endpoint takes its parameters from the query, where any key or ID is safe from path cleaning.
type endpoint struct {
	method, path string
	// params names them, with ! after each that is required. Others are refused,
	// lest a misspelt filter widen a bulk action. The word "body" stands for a JSON body.
	params []string
	call   func(context.Context, input) (any, error)
}

func newEndpoint[R any](method, path, params string, call func(context.Context, input) (R, error)) endpoint {
	return endpoint{method, path, strings.Fields(params), func(ctx context.Context, in input) (any, error) { return call(ctx, in) }}
}

func get[R any](path, params string, call func(context.Context, input) (R, error)) endpoint {
	return newEndpoint(http.MethodGet, path, params, call)
}

func post[R any](path, params string, call func(context.Context, input) (R, error)) endpoint {
	return newEndpoint(http.MethodPost, path, params, call)
}

// show reads the one thing that a parameter names.
func show[N ~string, R any](path, param string, call func(context.Context, N) (R, error)) endpoint {
	return get(path, param+"!", func(ctx context.Context, in input) (R, error) { return call(ctx, N(in.Get(param))) })
}

// act changes the one thing that a parameter names.
func act[N ~string](path, param string, call func(context.Context, N) error) endpoint {
	return post(path, param+"!", func(ctx context.Context, in input) (done, error) { return done{}, call(ctx, N(in.Get(param))) })
}

// done is the reply of an action that has nothing to tell.
type done struct{}

func (e endpoint) serve(w http.ResponseWriter, r *http.Request) {
	in, err := e.read(r)
	if err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	result, err := e.call(r.Context(), in)
	if err != nil {
		refuse(w, statusOf(err), err.Error())
		return
	}
	reply(w, http.StatusOK, result)
}

// An input is a request's checked parameters.
type input struct {
	url.Values
	body json.RawMessage
}

func (in input) limit() int {
	n, _ := strconv.Atoi(in.Get("limit")) // 0 is the default
	return n
}

func (in input) flag(name string) bool { return in.Get(name) == "true" }

func (e endpoint) read(r *http.Request) (in input, err error) {
	if in.Values, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return in, err
	}
	for _, param := range e.params {
		if name, required := strings.CutSuffix(param, "!"); required && in.Get(name) == "" {
			return in, fmt.Errorf("the query needs the parameter %q", name)
		}
	}
	for name, values := range in.Values {
		if name == "body" || !slices.ContainsFunc(e.params, func(param string) bool { return strings.TrimSuffix(param, "!") == name }) {
			return in, fmt.Errorf("unknown parameter %.40q", name)
		}
		if err := checkParam(name, values); err != nil {
			return in, err
		}
		if e.method == http.MethodPost && values[0] == "" { // a caller's unset variable must not widen a change
			return in, fmt.Errorf("the parameter %q is empty", name)
		}
	}
	switch in.body, err = io.ReadAll(io.LimitReader(r.Body, maxBody+1)); {
	case err != nil || len(in.body) == 0:
	case !slices.Contains(e.params, "body"):
		err = errors.New("this request takes no body: put its parameters in the query")
	case len(in.body) > maxBody:
		err = errors.New("the body is larger than the limit of 1 MiB")
	case !json.Valid(in.body):
		err = errors.New("the body is not JSON")
	}
	return in, err
}

func checkParam(name string, values []string) error {
	value := values[0]
	switch n, _ := strconv.Atoi(value); {
	case len(values) > 1:
		return fmt.Errorf("the parameter %q is given twice", name)
	case len(value) > store.MaxKeyBytes:
		return fmt.Errorf("the parameter %q is longer than the limit of 1 KiB", name)
	case name == "limit" && (n < 1 || n > maxLimit):
		return fmt.Errorf("the limit must be from 1 to 1,000, not %.40q", value)
	case (name == "dry_run" || name == "all") && value != "true" && value != "false":
		return fmt.Errorf("the parameter %q must be true or false", name)
	case (name == "queue" || name == "signal") && value != "":
		return jobs.CheckName(name, value)
	}
	return nil
}

var statuses = map[int][]error{
	http.StatusBadRequest:         {jobs.ErrBadFilter, locking.ErrBadCursor, workflow.ErrUnknownSignal},
	http.StatusNotFound:           {jobs.ErrNotFound, cron.ErrNotFound, workflow.ErrNotFound},
	http.StatusConflict:           {jobs.ErrRefused, workflow.ErrEnded, workflow.ErrSignalled},
	http.StatusServiceUnavailable: {locking.ErrUnavailable, locking.ErrClosed, jobs.ErrFull},
}

func statusOf(err error) int {
	for status, causes := range statuses {
		if slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }) {
			return status
		}
	}
	return http.StatusInternalServerError
}

func refuse(w http.ResponseWriter, status int, why string) {
	reply(w, status, map[string]string{"error": why})
}

func reply(w http.ResponseWriter, status int, value any) {
	text, err := json.Marshal(value)
	if err != nil {
		refuse(w, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(text, '\n')) // it fails only if the caller has gone
}
