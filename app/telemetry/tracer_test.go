package telemetry_test

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"
	_ "modernc.org/sqlite"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

type traced struct {
	t        *testing.T
	client   *jobs.Client
	tracer   trace.Tracer
	recorder *tracetest.SpanRecorder
}

func startTraced(t *testing.T, options ...fx.Option) *traced {
	recorder := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
	client, _ := start(t, app.Config{TracerProvider: provider}, options...)
	return &traced{t, client, provider.Tracer("test"), recorder}
}

func (r *traced) request() (context.Context, trace.SpanContext) {
	ctx, span := r.tracer.Start(r.t.Context(), "request")
	span.End()
	return ctx, span.SpanContext()
}

// below waits for a line of descendants of a span, and returns the last.
func (r *traced) below(parent trace.SpanContext, names ...string) (found sdk.ReadOnlySpan) {
	r.t.Helper()
	for _, name := range names {
		testenv.Eventually(r.t, fmt.Sprintf("the span %q of %q", name, names), func() bool {
			for _, found = range r.recorder.Ended() {
				if found.Name() == name && found.Parent().SpanID() == parent.SpanID() && found.SpanContext().TraceID() == parent.TraceID() {
					return true
				}
			}
			return false
		})
		parent = found.SpanContext()
	}
	return found
}

func TestOneTraceLinksEnqueueLockWaitAndRun(t *testing.T) {
	t.Parallel()
	seen := make(chan *jobs.Job[string], 1)
	r := startTraced(t, app.HandleFunc(sell, func(ctx context.Context, job *jobs.Job[string]) (string, error) {
		_, span := trace.SpanFromContext(ctx).TracerProvider().Tracer("test").Start(ctx, "query")
		defer span.End()
		seen <- job
		return "", nil
	}))
	hold, err := r.client.Locker().Acquire(t.Context(), locking.Exclusive("sku:anvil"))
	testenv.Check(t, err)
	ctx, request := r.request()
	baggage := map[string]string{"tenant": "acme"}
	id := enqueue(ctx, t, r.client, "anvil", func(s *jobs.Submission) { s.Baggage = baggage })
	awaitParked(t, r.client, id)
	time.Sleep(2 * time.Millisecond) // Redis counts the wait in whole milliseconds
	testenv.Check(t, hold.Release(t.Context()))

	job, attempt := testenv.Receive(t, seen), r.below(request, "enqueue sell", "attempt sell").SpanContext()
	r.below(attempt, "run sell", "query")
	if wait := r.below(attempt, "lock wait"); wait.EndTime().Sub(wait.StartTime()) != job.LockWait {
		t.Errorf("a wait of %v is drawn from %v to %v", job.LockWait, wait.StartTime(), wait.EndTime())
	}
	if job.Baggage["tenant"] != "acme" || len(baggage) != 1 {
		t.Errorf("the caller's baggage is now %v, and the job's %v", baggage, job.Baggage)
	}
}

func TestOnlyFailuresMarkASpanAndFollowUpsJoinTheTrace(t *testing.T) {
	t.Parallel()
	alert, watched := jobs.Definition[jobs.Failure, jobs.None]{Name: "alert"}, sell
	watched.OnFailure = &alert
	r := startTraced(t, app.HandleFunc(watched, seller),
		app.HandleFunc(alert, func(context.Context, *jobs.Job[jobs.Failure]) (jobs.None, error) { return nil, nil }))
	for sku, want := range map[string]codes.Code{"anvil": codes.Unset, "gone": codes.Unset, "cursed": codes.Error} {
		ctx, request := r.request()
		enqueue(ctx, t, r.client, sku)
		if got := r.below(request, "enqueue sell", "attempt sell").Status(); got.Code != want {
			t.Errorf("%s: the status is %v", sku, got)
		}
		if want == codes.Error {
			r.below(request, "enqueue sell", "attempt alert")
		}
	}
}

func TestEachJobOfABatchKeepsItsTrace(t *testing.T) {
	t.Parallel()
	type shop struct{}
	r := startTraced(t, fx.Supply(shop{}),
		app.HandleBatch(sell, 10, func(_ shop, _ context.Context, batch []*jobs.Job[string]) ([]jobs.Outcome[string], error) {
			return make([]jobs.Outcome[string], len(batch)), nil
		}))
	hold, err := r.client.Locker().Acquire(t.Context(), locking.Exclusive("sku:anvil"))
	testenv.Check(t, err)
	var requests [2]trace.SpanContext
	for i := range requests {
		ctx, request := r.request()
		requests[i] = request
		awaitParked(t, r.client, enqueue(ctx, t, r.client, "anvil"))
	}
	testenv.Check(t, hold.Release(t.Context()))
	second := r.below(requests[1], "enqueue sell", "attempt sell")
	if links := r.below(requests[0], "enqueue sell", "attempt sell", "run sell").Links(); len(links) != 1 || !links[0].SpanContext.Equal(second.SpanContext()) {
		t.Errorf("the run links to %v", links)
	}
}

func TestATraceCrossesTheOutboxAndAWorkflow(t *testing.T) {
	t.Parallel()
	ship := jobs.Definition[string, string]{Name: "ship", Lock: locking.Spec[string]{Key: "dock:#{it}"}}
	order := workflow.Definition[string, string]{Name: "order", Steps: func(sku workflow.Step[string]) workflow.Step[string] {
		return workflow.Then(workflow.Then(sku, sell), ship)
	}}
	pool, err := sql.Open("sqlite", "file:"+filepath.Join(t.TempDir(), "shop.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)")
	testenv.Check(t, err)
	t.Cleanup(func() { pool.Close() })
	var db *txsync.DB[*sql.Tx]
	r := startTraced(t, fx.Supply(pool), fx.Populate(&db), app.Workflow(order), app.HandleFunc(sell, seller), app.HandleFunc(ship, seller))

	ctx, request := r.request()
	tx, err := pool.BeginTx(ctx, nil)
	testenv.Check(t, err)
	_, err = order.Start(ctx, db.Outbox(tx), "anvil")
	testenv.Check(t, err)
	testenv.Check(t, tx.Commit())
	for _, kind := range []string{"order", "sell", "ship"} {
		r.below(request, "enqueue order", "attempt "+kind, "run "+kind)
	}
}
