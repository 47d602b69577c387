package telemetry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

var errNoReturn = errors.New("the handler panicked or exited")

// A Tracer puts a job's attempts into the trace that enqueued it:
//
//	enqueue KIND
//	└─ attempt KIND
//	   ├─ lock wait
//	   └─ run KIND
//
// The trace travels in the job's baggage, and so through an outbox and on to the steps of a run.
type Tracer struct {
	tracer  trace.Tracer
	carrier propagation.TraceContext
}

// NewTracer returns a tracer whose spans go to a provider.
func NewTracer(provider trace.TracerProvider) *Tracer {
	return &Tracer{tracer: provider.Tracer("github.com/lockstep-scheduler/lockstep")}
}

// Hook is a [jobs.Hook]. Its span marks the moment at which the job was handed over.
func (t *Tracer) Hook(ctx context.Context, s *jobs.Submission) {
	ctx, span := t.tracer.Start(ctx, "enqueue "+s.Kind, trace.WithSpanKind(trace.SpanKindProducer), identify(s.ID, s.Kind, s.Queue))
	defer span.End()
	baggage := propagation.MapCarrier{} // the submission's own may be shared
	maps.Copy(baggage, s.Baggage)
	t.carrier.Inject(ctx, baggage)
	s.Baggage = baggage
}

// Middleware is a [jobs.Middleware]. Each job of a batch has its attempt in its own
// trace. They share one run, which is in the first one's and links to the others.
func (t *Tracer) Middleware(ctx context.Context, job *jobs.Delivery, next func(context.Context) error) (err error) {
	var spans []trace.Span
	var links []trace.Link
	now := time.Now()
	for job := range job.Batch() {
		spans = append(spans, t.attempt(ctx, job, now))
	}
	for _, span := range spans[1:] {
		links = append(links, trace.Link{SpanContext: span.SpanContext()})
	}
	ctx, run := t.tracer.Start(trace.ContextWithSpan(ctx, spans[0]), "run "+job.Kind, trace.WithLinks(links...))
	defer func() {
		end(run, err)
		for _, span := range spans {
			end(span, err)
		}
	}()
	err = errNoReturn
	return next(ctx)
}

// attempt starts a span from when the job was due. The waits happened in Redis, so they are drawn afterwards.
func (t *Tracer) attempt(ctx context.Context, job *jobs.Delivery, now time.Time) trace.Span {
	parked := now.Add(-job.LockWait)
	ctx, span := t.tracer.Start(t.carrier.Extract(ctx, propagation.MapCarrier(job.Baggage)), "attempt "+job.Kind,
		trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(parked.Add(-job.QueueWait)),
		identify(job.ID, job.Kind, job.Queue), trace.WithAttributes(attribute.Int("lockstep.attempt", job.Attempt)))
	if job.LockWait > 0 {
		_, wait := t.tracer.Start(ctx, "lock wait", trace.WithTimestamp(parked))
		wait.End(trace.WithTimestamp(now))
	}
	return span
}

func identify(id jobs.ID, kind, queue string) trace.SpanStartOption {
	return trace.WithAttributes(
		attribute.String("messaging.system", "lockstep"), attribute.String("messaging.destination.name", queue),
		attribute.String("messaging.message.id", string(id)), attribute.String("lockstep.kind", kind),
	)
}

func end(span trace.Span, err error) {
	if jobs.IsFailure(err) {
		span.SetStatus(codes.Error, fmt.Sprint(err))
	}
	span.End()
}
