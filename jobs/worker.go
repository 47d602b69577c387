package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// WorkerConfig configures a [Worker]. Its zero value is ready for use.
type WorkerConfig struct {
	// Queues gives the number of jobs, or batches, that run at once by queue. The
	// queue of a handled definition has 64 unless it is named; 0 leaves it to other nodes.
	Queues map[string]int
	// Drain is how long running jobs may go on once Run's context has ended,
	// before their own are cancelled. The default is 10 s.
	Drain time.Duration
	// KeepFor and KeepCount bound the finished jobs that Redis keeps, dead ones
	// apart. The defaults are 24 h and 100,000. Among nodes, the lowest counts.
	KeepFor   time.Duration
	KeepCount int
	// CrashLimit is how often a job's process may die under it before the job is
	// dead. For its last two tries a job runs apart from others in that state. The default is 5.
	CrashLimit int
	// Middleware wraps every handler, the first outermost.
	Middleware []Middleware
	// Observe, if set, is told of every attempt. It must be quick.
	Observe func(*Delivery, Report)
}

// Middleware wraps a handler, which it runs by calling next. For a batch it is
// called once, with the first job, and sees only a failure of the whole.
type Middleware func(ctx context.Context, job *Delivery, next func(context.Context) error) error

// DefaultConcurrency is that of a queue which [WorkerConfig.Queues] does not name.
const DefaultConcurrency = 64

// A Worker runs the jobs that it has handlers for, and leaves the rest to other nodes.
type Worker struct {
	client *Client
	config WorkerConfig
	log    *zap.Logger

	mu       sync.Mutex // for changes to queues and registry
	queues   map[string]int
	registry atomic.Pointer[registry]
	running  atomic.Bool
	changed  chan struct{}
	settlers sync.Map // by kind
}

// A registry is a worker's handlers. It is replaced, never changed.
type registry struct {
	handlers map[string]*handler
	terms    string         // of all of them
	queues   map[string]int // slots
}

// NewWorker returns a worker with no handlers.
func NewWorker(client *Client, config WorkerConfig) *Worker {
	config.Drain = cmp.Or(config.Drain, 10*time.Second)
	config.KeepFor = cmp.Or(config.KeepFor, 24*time.Hour)
	config.KeepCount = cmp.Or(config.KeepCount, 100_000)
	config.CrashLimit = cmp.Or(config.CrashLimit, 5)
	w := &Worker{client: client, config: config, queues: config.Queues, log: client.store.Log, changed: make(chan struct{}, 1)}
	w.publish(map[string]*handler{})
	return w
}

// Client returns the client that the worker was made with.
func (w *Worker) Client() *Client { return w.client }

// checkFollowUp refuses a uniqueness that could not hold: a follow-up is made by
// the script that records the death, and so in the dead job's partition.
func (w *Worker) checkFollowUp(h *handler) error {
	if h.onFailure == nil || h.onFailure.Unique.Key == "" || !w.client.store.Partitioned() {
		return nil
	}
	return fmt.Errorf("job %q: its follow-up %q cannot be unique in a namespace with several partitions: "+
		"give it a rate, or have it enqueue a unique job", h.name, h.onFailure.Name)
}

func (w *Worker) add(h *handler) error {
	if err := w.checkFollowUp(h); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	handlers := maps.Clone(w.registry.Load().handlers)
	if handlers[h.name] != nil {
		return fmt.Errorf("job %q has two handlers", h.name)
	}
	handlers[h.name] = h
	w.publish(handlers)
	return nil
}

// Remove has the worker take no more jobs of a kind. Those that run go on.
func (w *Worker) Remove(kind string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	handlers := maps.Clone(w.registry.Load().handlers)
	delete(handlers, kind)
	w.publish(handlers)
}

// SetQueues replaces [WorkerConfig.Queues]. Jobs that run go on.
func (w *Worker) SetQueues(queues map[string]int) error {
	if err := (WorkerConfig{Queues: queues}).Validate(); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queues = maps.Clone(queues)
	w.publish(w.registry.Load().handlers)
	return nil
}

func (w *Worker) publish(handlers map[string]*handler) {
	r := &registry{handlers: handlers, queues: map[string]int{}}
	for _, h := range handlers {
		r.terms += h.terms()
		r.queues[h.queue] = DefaultConcurrency
	}
	maps.Copy(r.queues, w.queues)
	w.registry.Store(r)
	signal(w.changed)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Validate checks the configuration.
func (c WorkerConfig) Validate() error {
	for queue, slots := range c.Queues {
		if err := CheckName("queue", queue); err != nil {
			return err
		}
		if slots < 0 {
			return fmt.Errorf("queue %q has a concurrency of %d", queue, slots)
		}
	}
	if c.Drain < 0 || c.KeepFor < 0 || c.KeepCount < 0 || c.CrashLimit < 0 {
		return errors.New("a worker's times and limits cannot be negative")
	}
	return nil
}

// Run runs jobs until ctx ends, then drains and returns nil. While Redis is away
// it waits. It fails at once if Redis is unfit or the configuration is bad.
func (w *Worker) Run(ctx context.Context) error {
	if err := w.config.Validate(); err != nil {
		return err
	}
	if !w.running.CompareAndSwap(false, true) {
		return errors.New("the worker is already running")
	}
	defer w.running.Store(false)
	partitions, err := w.client.store.OpenPatiently(ctx)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	for _, h := range w.registry.Load().handlers {
		if err := w.checkFollowUp(h); err != nil {
			return err
		}
	}
	return newDispatcher(w, partitions).run(ctx)
}
