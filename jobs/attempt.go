package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// suspects is held by a job that is near the crash limit. Of the jobs that died
// together, the guilty one thus dies alone from then on.
const suspects = "lockstep:suspects"

// An attempt is one job as a worker has claimed it.
type attempt struct {
	record
	*Delivery
	body    string
	started time.Time // by Redis's clock

	job    any          // the handler's *Job[A]
	locks  []store.Lock // as worked out here
	wanted string       // the request that they make in the job's partition
	wait   string

	settles ID
	feeds   []string

	doomed  bool // err is known without running the handler
	result  json.RawMessage
	err     error
	cause   error // why the handler's context had ended when it returned
	runTime time.Duration

	first Delivery // until the handler's job has its own
}

// newAttempt returns a job that was claimed at now, given its record and any later header.
func newAttempt(id ID, envelope, header string, now time.Time) *attempt {
	first, body, _ := strings.Cut(envelope, "\t")
	a := &attempt{record: parseRecord(cmp.Or(header, first)), body: body, started: now}
	a.wanted, a.Delivery = a.request, &a.first
	a.first = Delivery{ID: id, Kind: a.kind, Queue: a.queue, Attempt: a.failures + 1}
	if !a.since.IsZero() {
		a.LockWait = max(now.Sub(a.since), 0)
	}
	a.QueueWait = max(now.Sub(store.TicketTime(a.ticket))-a.LockWait, 0)
	return a
}

// prepare decodes the job and works out its keys, or else dooms it.
func (a *attempt) prepare(h *handler, home *store.Partition, crashLimit int) {
	a.wait = h.wait
	if h.countInterruptions {
		a.Attempt += a.crashes
	}
	var err error
	switch {
	case h.countInterruptions && a.crashes > 0 && a.Attempt > h.attempts:
		a.Attempt, err = h.attempts, errors.New("its node stopped during its last attempt")
	case a.crashes >= crashLimit:
		err = fmt.Errorf("its node stopped %d times while running it", a.crashes)
	default:
		err = a.decode(h)
	}
	if err == nil && a.crashes > 0 && a.crashes >= crashLimit-2 {
		a.wait = store.None
		a.locks, err = store.Normalize(append(a.locks, store.Lock{Key: suspects, Mode: store.Exclusive}))
	}
	if a.doomed, a.err = err != nil, Permanent(err); !a.doomed {
		a.wanted = homeRequest(home, store.Nesting(a.request), a.locks)
	}
}

func (a *attempt) decode(h *handler) (err error) {
	defer catch(&err)
	extra, args, _ := strings.Cut(a.body, "\t")
	if extra != "" {
		var e extras
		if err := json.Unmarshal([]byte(extra), &e); err != nil {
			return fmt.Errorf("the job does not decode: %w", err)
		}
		a.Tick, a.Baggage, a.settles, a.feeds = e.Tick, e.Baggage, e.Settles, e.Feeds
		if a.settles != "" {
			return nil
		}
	}
	return h.decode(a, []byte(cmp.Or(args, "null")))
}

// catch turns a panic into an error.
func catch(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
	}
}
