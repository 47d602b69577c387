package workflow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

// The jobs that run a workflow's own functions have its name with this suffix, and this queue.
const (
	internalSuffix = ".internal"
	internalQueue  = Queue + internalSuffix
)

// A function makes a step's output from its inputs.
type function func(inputs []json.RawMessage) (any, error)

// A host runs what a workflow needs of Go on one worker.
type host struct {
	store        *store.Store
	text, digest string
	functions    map[string]*node // by word
	fed          map[string]*task // the jobs with keys that take the run's input, by kind
}

// Register has a worker begin the runs of a workflow, and run its joins. The jobs
// of its steps need handlers of their own, on this node or any other.
func Register[A, R any](w *jobs.Worker, d Definition[A, R]) error {
	g, err := d.graph()
	if err != nil {
		return err
	}
	h := &host{store: w.Client().Locker().Store(), text: g.encode(), functions: map[string]*node{}, fed: map[string]*task{}}
	h.digest = digest(h.text)
	for _, n := range g.nodes {
		if n.call != nil || n.item != nil {
			h.functions[digest(n.name)] = n
		} else if n.hinted() && n.inputs[0].index == 0 {
			h.fed[n.job.kind] = n.job
		}
	}
	internal := jobs.Definition[[]json.RawMessage, any]{Name: d.Name + internalSuffix, Queue: internalQueue}
	if err := jobs.Handle(w, internal, h.serve); err != nil {
		return fmt.Errorf("workflow %q is registered twice", d.Name)
	}
	err = jobs.Handle(w, d.job(), func(ctx context.Context, job *jobs.Job[A]) (none R, _ error) {
		s, err := d.job().Submission(job.Args)
		if err != nil {
			return none, jobs.Permanent(err)
		}
		return none, h.begin(ctx, &job.Delivery, s, store.Millis(d.Timeout)+" "+store.Millis(d.Lock.AtLeast))
	})
	if err != nil {
		w.Remove(internal.Name)
		return fmt.Errorf("workflow %q has the name of a job", d.Name)
	}
	return nil
}

// Unregister has a worker take no more work of a workflow.
func Unregister(w *jobs.Worker, name string) {
	w.Remove(name)
	w.Remove(name + internalSuffix)
}

// begin hands a run's job, which has its keys, to phases.lua.
func (h *host) begin(ctx context.Context, job *jobs.Delivery, s jobs.Submission, times string) error {
	partitions, err := h.store.Open(ctx)
	if err != nil {
		return err
	}
	if job.Queue != Queue {
		return jobs.Permanent(fmt.Errorf("a run must be in the queue %q", Queue))
	}
	home := job.ID.Home(partitions)
	var hints strings.Builder
	for kind, t := range h.fed {
		hints.WriteString("\n" + kind + " " + t.request(s.Args, home))
	}
	var here, away []store.Lock
	for _, lock := range s.Locks {
		if home.Has(lock.Key) {
			here = append(here, lock)
		} else {
			away = append(away, lock)
		}
	}
	elsewhere := ""
	if away != nil {
		elsewhere = field(store.Encode("", away))
	}
	body := (&jobs.Submission{Args: s.Args, Tick: job.Tick, Baggage: job.Baggage}).Op(home)[3]
	terms := h.digest + " " + string(jobs.NewIDIn(home)) + " " + times
	job.Delegate("phases.begin", terms, h.text, body, hints.String(), store.Encode("", here), elsewhere)
	return nil
}

// serve runs an internal job, whose arguments are a word and that function's inputs.
func (h *host) serve(ctx context.Context, job *jobs.Job[[]json.RawMessage]) (result any, err error) {
	var word string
	if len(job.Args) < 2 || json.Unmarshal(job.Args[0], &word) != nil {
		return nil, jobs.Permanent(errors.New("only a run can enqueue this job"))
	}
	partitions, err := h.store.Open(ctx)
	if err != nil {
		return nil, err
	}
	switch n, inputs := h.functions[word], job.Args[1:]; {
	case word == "keep":
		return keep(ctx, partitions, inputs)
	case n == nil:
		return nil, errors.New("the workflow on this node no longer has the step's function")
	case n.item != nil:
		return nil, jobs.Permanent(split(&job.Delivery, n.item.job, inputs[0], job.ID.Home(partitions)))
	default:
		result, err = n.call(inputs)
		return result, jobs.Permanent(err)
	}
}

// split hands the items of a list to lists.lua.
func split(job *jobs.Delivery, t *task, list json.RawMessage, home *store.Partition) error {
	var items []json.RawMessage
	if err := json.Unmarshal(list, &items); err != nil {
		return fmt.Errorf("its input is not a list: %w", err)
	}
	if len(items) > maxItems {
		return fmt.Errorf("its list has %d items, over the limit of 1,000", len(items))
	}
	var text strings.Builder
	for _, item := range items {
		text.WriteString("\n" + t.request(item, home) + "\t" + string(item))
	}
	job.Delegate("lists.split", text.String())
	return nil
}

// keep has a run's keys in other partitions end after a time, and reports whether it still had them all.
func keep(ctx context.Context, partitions store.Partitions, inputs []json.RawMessage) (held bool, _ error) {
	var hold, request string
	var ms json.Number
	if err := decode(inputs, &hold, &ms, &request); err != nil {
		return false, jobs.Permanent(err)
	}
	held = true
	for _, share := range partitions.Split(nil, store.Decode(request)) {
		reply, err := share.Partition.Do(ctx, "holds.release", hold, store.Encode("", share.Locks), ms.String())
		if err != nil {
			return false, err
		}
		held = held && reply == "ok"
	}
	return held, nil
}
