package contestant

import (
	"context"
	"time"

	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// The jobs of Lockstep, with and without a lock.
var (
	PlainJob  = jobs.Definition[Job, jobs.None]{Name: "bench"}
	LockedJob = jobs.Definition[Job, jobs.None]{Name: "bench", Lock: locking.Spec[Job]{Key: "#{Key}"}}
)

// Lockstep, which records finished jobs.
var (
	Lockstep       = System{harness.Contestant{Name: harness.Subject}, openLockstep(PlainJob)}
	LockstepLocked = System{harness.Contestant{Name: harness.Subject}, openLockstep(LockedJob)}
)

func openLockstep(definition jobs.Definition[Job, jobs.None]) func(context.Context, *harness.Cell) (Queue, error) {
	return func(_ context.Context, c *harness.Cell) (Queue, error) {
		return Node{RedisAddr: c.RedisAddr}.Queue(definition)
	}
}

// LockstepQueue is a [Queue] that can also delay jobs.
type LockstepQueue struct {
	client     *jobs.Client
	definition jobs.Definition[Job, jobs.None]
}

// Queue connects as [Node.Locker] does.
func (n Node) Queue(definition jobs.Definition[Job, jobs.None]) (*LockstepQueue, error) {
	locker, err := n.Locker()
	if err != nil {
		return nil, err
	}
	return &LockstepQueue{jobs.NewClient(locker), definition}, nil
}

// Client is for jobs of other definitions.
func (q *LockstepQueue) Client() *jobs.Client { return q.client }

func (q *LockstepQueue) Enqueue(ctx context.Context, job Job) error {
	_, err := q.definition.Enqueue(ctx, q.client, job)
	return err
}

func (q *LockstepQueue) Load(ctx context.Context, list []Job) error {
	_, err := q.definition.EnqueueAll(ctx, q.client, list)
	return err
}

// LoadAfter is Load for jobs that are due only after a delay.
func (q *LockstepQueue) LoadAfter(ctx context.Context, list []Job, delay time.Duration) error {
	_, err := q.definition.EnqueueAll(ctx, q.client, list, jobs.After(delay))
	return err
}

func (q *LockstepQueue) Work(ctx context.Context, slots int, handle func(Job)) error {
	worker := jobs.NewWorker(q.client, jobs.WorkerConfig{Queues: map[string]int{jobs.DefaultQueue: slots}})
	if err := jobs.Handle(worker, q.definition, func(_ context.Context, job *jobs.Job[Job]) (jobs.None, error) {
		handle(job.Args)
		return nil, nil
	}); err != nil {
		return err
	}
	return worker.Run(ctx)
}

func (q *LockstepQueue) Unfinished(ctx context.Context) (total int, err error) {
	queues, err := q.client.Queues(ctx)
	for _, queue := range queues {
		for state, n := range queue.Counts {
			if state != jobs.Succeeded {
				total += n
			}
		}
	}
	return total, err
}
