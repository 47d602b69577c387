package chaos

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

type kind string

// The kinds of event. Those of operations are also their names in the summary.
const (
	lockHeld     kind = "direct holds"
	lockRefused  kind = "requests refused"
	jobAccepted  kind = "jobs accepted"
	jobRan       kind = "jobs run"
	tickRan      kind = "ticks run"
	orderTaken   kind = "orders accepted"
	soldDirectly kind = "direct sales"
	receiptRan   kind = "receipts run"
	runAccepted  kind = "runs accepted"
	runCancelled kind = "runs asked to cancel"

	jobHeld   kind = "job's hold"
	stillHeld kind = "hold so far"
	soldOut   kind = "sold out"
	surprise  kind = "surprise" // an error that no fault explains
	sampled   kind = "sample"
)

var operations = []kind{
	lockHeld, lockRefused, jobAccepted, jobRan, tickRan, orderTaken, soldDirectly, receiptRan, runAccepted, runCancelled,
}

// An event is something that a process saw.
type event struct {
	Kind kind     `json:"k"`
	IDs  []string `json:"i,omitempty"` // of jobs, orders or runs, each one operation
	Name string   `json:"n,omitempty"` // of a schedule or a gauge, or an error's text
	// Value is a tick's Unix time, or a gauge's reading.
	Value int64 `json:"v,omitempty"`
	// A hold surely had its Keys for all the time between From and To.
	Keys []heldKey     `json:"h,omitempty"`
	From time.Duration `json:"f,omitempty"`
	To   time.Duration `json:"t,omitempty"`
}

type heldKey struct {
	Key   string `json:"k"`
	Room  int    `json:"r"` // how many may hold it this way at once
	Token int64  `json:"t"`
}

// now reads a clock that all processes share and that never jumps.
func now() time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &t); err != nil {
		panic(err)
	}
	return time.Duration(t.Nano())
}

// A journal is one process's events. It has no buffer, so that it outlasts kill -9.
type journal struct{ file *os.File }

func newJournal(dir string) (journal, error) {
	file, err := os.CreateTemp(dir, "*.jsonl")
	return journal{file}, err
}

func (j journal) record(e event) {
	if err := json.NewEncoder(j.file).Encode(e); err != nil {
		panic(err)
	}
}

// A history is all that is known of a trial.
type history struct {
	events     map[kind][]event
	promotions []time.Duration
	lastTick   int64 // every tick up to this one has had time to run
	stock      map[string]int
	sales      []sale              // in order of insertion
	steps      map[string][]string // by run, in order of insertion
}

type sale struct {
	ID, SKU string
	Token   int64
}

func (h *history) add(events ...event) *history {
	if h.events == nil {
		h.events = map[kind][]event{}
	}
	for _, e := range events {
		h.events[e.Kind] = append(h.events[e.Kind], e)
	}
	return h
}

func (h *history) readJournals(dir string) error {
	paths, err := filepath.Glob(filepath.Join(dir, "*.jsonl"))
	if err != nil {
		return err
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		// A kill may have cut the last line short.
		for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
			var e event
			if err := json.Unmarshal(line, &e); err != nil {
				return err
			}
			h.add(e)
		}
	}
	return nil
}

// ids counts how often each ID occurs in the events of a kind.
func (h *history) ids(k kind) map[string]int {
	counts := map[string]int{}
	for _, e := range h.events[k] {
		for _, id := range e.IDs {
			counts[id]++
		}
	}
	return counts
}

func (h *history) count(k kind) (n int) {
	for _, e := range h.events[k] {
		n += max(len(e.IDs), 1)
	}
	return n
}
