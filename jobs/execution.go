package jobs

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/internal/watchdog"
	"github.com/lockstep-scheduler/lockstep/locking"
)

var errExited = errors.New("the handler's goroutine exited")

// An execution is a job, or a batch of them, under one hold and in one slot.
// Its jobs are reported together, since reporting one frees the hold.
type execution struct {
	dispatcher *dispatcher
	feed       *feed
	queue      *queue
	handler    *handler
	id         string // of the hold
	sent       time.Time
	attempts   []*attempt
	adoption   locking.Adoption
	ops        []store.Op // its report
	returned   bool       // its jobs go back unrun

	mu       sync.Mutex
	cancel   context.CancelCauseFunc
	cause    error           // of an interruption that came before there was a context
	handling context.Context // of the handler that runs

	oneAttempt [1]*attempt
	onePart    [1]watchdog.Part
}

// prepare reports whether the jobs have the keys that they need here.
func (e *execution) prepare() bool {
	fit := true
	for _, a := range e.attempts {
		if a.wait = e.handler.wait; a.body != "" {
			a.prepare(e.handler, e.feed.partition, e.dispatcher.config.CrashLimit)
		}
		fit = fit && a.body != "" && a.wanted == a.request
	}
	return fit
}

func (e *execution) run() {
	h, first := e.handler, e.attempts[0]
	token, _ := strconv.ParseInt(e.id[strings.LastIndexByte(e.id, '.')+1:], 10, 64)
	e.onePart[0] = watchdog.Part{Partition: e.feed.partition, ID: e.id, Request: first.request, Token: token, Until: e.sent.Add(h.lease)}
	e.adoption = locking.Adoption{
		Name: h.name, Locks: first.locks, Nesting: store.Nesting(first.request), Parts: e.onePart[:],
		Lease: h.lease, Fixed: h.fixed, AtLeast: h.atLeast, Waited: first.LockWait, Owner: e,
	}
	if len(e.attempts) > 1 {
		e.unite()
	} else if !first.doomed && strings.HasSuffix(first.request, spanning) && !e.span() {
		return
	}
	if !watchdog.Usable(e.onePart[0].Until, h.lease) {
		e.giveBack("line")
		return
	}
	if isRate := func(l store.Lock) bool { return l.Mode.IsRate() }; slices.ContainsFunc(e.adoption.Locks, isRate) {
		e.adoption.Locks = slices.DeleteFunc(slices.Clone(e.adoption.Locks), isRate)
	}
	hold, cancel := e.dispatcher.client.locker.Adopt(context.Background(), &e.adoption)
	defer func() { _ = hold.Release(context.Background()) }() // calls Ended; each attempt has noted any loss
	e.mu.Lock()
	if e.cancel = cancel; e.cause != nil {
		cancel(e.cause)
	}
	e.mu.Unlock()
	e.handle(hold)
}

// unite has the hold cover the keys of every job in the batch.
func (e *execution) unite() {
	var locks []store.Lock
	for _, a := range e.attempts {
		locks = append(locks, store.Decode(a.request)...)
	}
	// Redis holds a key in the mode of the first job that wanted it.
	slices.SortStableFunc(locks, func(a, b store.Lock) int { return strings.Compare(a.Key, b.Key) })
	e.adoption.Locks = slices.CompactFunc(locks, func(a, b store.Lock) bool { return a.Key == b.Key })
	e.onePart[0].Request = store.Encode("", e.adoption.Locks)
}

// handle runs the jobs together, and one by one if that fails as a whole.
func (e *execution) handle(hold *locking.Hold) {
	batch := e.attempts
	if doomed := func(a *attempt) bool { return a.doomed }; slices.ContainsFunc(batch, doomed) {
		batch = slices.DeleteFunc(slices.Clone(batch), doomed)
	}
	if len(batch) == 0 {
		return
	}
	err := e.call(hold, batch)
	if _, again := errors.AsType[*requeue](err); err == nil || again || len(batch) == 1 {
		return
	}
	for i := range batch {
		_ = e.call(hold, batch[i:i+1]) // the attempt has the error
	}
}

// call runs the handler. If that fails as a whole, every attempt gets the error.
func (e *execution) call(hold *locking.Hold, batch []*attempt) (err error) {
	ctx, began := hold.Context(), time.Now()
	if e.handler.timeout > 0 {
		var stop context.CancelFunc
		ctx, stop = context.WithTimeoutCause(ctx, e.handler.timeout, ErrTimeout)
		defer stop()
	}
	defer func() {
		runTime := time.Since(began)
		for _, a := range batch {
			if a.runTime = runTime; err != nil {
				a.err = err
			}
			if a.err != nil {
				_ = hold.Err() // has a pause that outlasted the lease show in the context
				a.cause = context.Cause(ctx)
			}
		}
	}()
	if ctx.Err() != nil {
		return Requeue(context.Cause(ctx))
	}
	e.mu.Lock()
	e.handling = ctx
	e.mu.Unlock()
	defer catch(&err)
	err = errExited // stands if the call does not return
	if batch[0].settles != "" {
		return e.settle(ctx, batch[0])
	}
	return e.through(ctx, e.dispatcher.config.Middleware, batch)
}

// through calls the handler inside some middleware.
func (e *execution) through(ctx context.Context, middleware []Middleware, batch []*attempt) error {
	if len(middleware) > 0 {
		batch[0].others = batch[1:]
		return middleware[0](ctx, batch[0].Delivery, func(ctx context.Context) error { return e.through(ctx, middleware[1:], batch) })
	}
	err := e.handler.run(ctx, batch)
	if err == nil && len(batch) == 1 {
		err, batch[0].err = batch[0].err, nil // for middleware to see, and to change
	}
	return err
}

func (e *execution) interrupt(cause error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.cause = cause; e.cancel != nil {
		e.cancel(cause)
	}
}

// Renewal implements [locking.Adopter]: in its own partition, a job's lease is its hold's.
func (e *execution) Renewal(part *watchdog.Part, plain store.Op) store.Op {
	if part.Partition != e.feed.partition {
		return plain
	}
	ids := make([]string, len(e.attempts))
	for i, a := range e.attempts {
		ids[i] = a.first.ID.field()
	}
	e.mu.Lock()
	stuck := e.handling != nil && e.handling.Err() != nil
	e.mu.Unlock()
	plain[0] = "attempts.beat"
	return append(plain, strings.Join(ids, " "), flag(stuck))
}

// Ended implements [locking.Adopter].
func (e *execution) Ended(keep time.Duration, abandoned bool) {
	kept := store.Millis(keep)
	if abandoned {
		kept = store.None
	}
	for _, a := range e.attempts {
		e.report(a, kept)
	}
	if a := e.attempts[0]; a.delegate != nil && a.err == nil {
		kept = store.None
	}
	e.end(kept)
}

// giveBack returns the jobs unrun, under the keys that they need. See attempts.again for how.
func (e *execution) giveBack(how string) {
	for _, a := range e.attempts {
		e.ops = append(e.ops, store.Op{"attempts.again", a.ID.field(), e.id, a.request, "0", strconv.Itoa(a.failures), "", how + " " + a.wait, a.wanted})
	}
	e.returned = true
	e.end("0")
}

// end frees the keys in other partitions, and hands the report to the dispatcher.
func (e *execution) end(keep string) {
	for i := 1; i < len(e.adoption.Parts) && keep != store.None; i++ {
		part := &e.adoption.Parts[i]
		part.Partition.Send("holds.release", part.ID, part.Request, keep)
	}
	if !e.dispatcher.post(func(n *news) { n.ended = append(n.ended, e) }) {
		e.feed.partition.SendAll(e.ops...)
	}
}
