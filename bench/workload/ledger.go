package workload

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
)

// A ledger watches a list of jobs run, to check that each runs once and that no two with one key overlap.
type ledger struct {
	entries []entry
	start   time.Time
	left    atomic.Int64
	overlap atomic.Bool
	done    chan struct{} // closed when every job has run
}

type entry struct {
	key      *atomic.Bool // held; nil for a job with no key
	runs     atomic.Int32
	finished time.Duration // since the ledger's start
}

// newLedger takes jobs that are numbered by their place in the list.
func newLedger(jobs []contestant.Job) *ledger {
	l := &ledger{entries: make([]entry, len(jobs)), done: make(chan struct{})}
	l.left.Store(int64(len(jobs)))
	keys := map[string]*atomic.Bool{"": nil}
	for i, job := range jobs {
		if _, ok := keys[job.Key]; !ok {
			keys[job.Key] = new(atomic.Bool)
		}
		l.entries[i].key = keys[job.Key]
	}
	return l
}

func (l *ledger) run(job contestant.Job, work time.Duration) {
	e := &l.entries[job.N]
	if e.key != nil {
		if e.key.Swap(true) {
			l.overlap.Store(true)
		}
		defer e.key.Store(false)
	}
	time.Sleep(work)
	if e.runs.Add(1) == 1 {
		e.finished = time.Since(l.start)
		if l.left.Add(-1) == 0 {
			close(l.done)
		}
	}
}

func (l *ledger) await(ctx context.Context) error {
	if _, err := receive(ctx, l.done); err != nil {
		return fmt.Errorf("%d of %d jobs did not run: %w", l.left.Load(), len(l.entries), err)
	}
	return nil
}

// close checks the jobs' runs, once the worker has stopped, and returns when each finished.
func (l *ledger) close() ([]time.Duration, error) {
	if l.overlap.Load() {
		return nil, errOverlap
	}
	finished := make([]time.Duration, len(l.entries))
	for i := range l.entries {
		if runs := l.entries[i].runs.Load(); runs != 1 {
			return nil, fmt.Errorf("job %d ran %d times", i, runs)
		}
		finished[i] = l.entries[i].finished
	}
	return finished, nil
}
