package jobs

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// A search goes through the jobs that match a filter, a section at a time,
// merging the partitions in the section's order.
type search struct {
	client     *Client
	partitions store.Partitions
	filter     Filter
	text       string // the filter's, in lower case
	brief      bool   // only IDs are wanted
	states     []State
	total      int
	present    map[presence]bool // where there are jobs with the filter's state, queue and kind

	sections []State // those left, each named by its first state
	after    string  // the position reached in the first of them
	wasted   bool    // the last step found too few
}

type presence struct {
	section   State
	partition int
}

// sectionOf returns the section that has the jobs of a state. Finished jobs share one.
func sectionOf(state State) State {
	if state.Ended() && state != Dead {
		return Succeeded
	}
	return state
}

// newSearch returns a search among the jobs in some states, in their order.
func (c *Client) newSearch(ctx context.Context, filter Filter, states []State) (*search, error) {
	if filter.State != "" {
		if !slices.Contains(states, filter.State) {
			return nil, fmt.Errorf("%w: the state must be one of %v, not %q", ErrBadFilter, states, filter.State)
		}
		states = []State{filter.State}
	}
	counts, err := everywhere(ctx, c, func(p *store.Partition) ([]count, error) { return c.counts(ctx, p) })
	if err != nil {
		return nil, err
	}
	s := &search{client: c, filter: filter, text: strings.ToLower(filter.Text), states: states, present: map[presence]bool{}}
	for partition, rows := range counts {
		for _, n := range rows {
			if !n.total && s.admits(n.state, n.queue, n.kind) {
				s.total += n.jobs
				s.present[presence{sectionOf(n.state), partition}] = true
			}
		}
	}
	for _, state := range states {
		s.sections = append(s.sections, sectionOf(state))
	}
	s.sections = slices.Compact(s.sections)
	s.partitions, err = c.store.Open(ctx)
	return s, err
}

func (s *search) admits(state State, queue, kind string) bool {
	f := &s.filter
	return slices.Contains(s.states, state) && (f.Queue == "" || f.Queue == queue) && (f.Kind == "" || f.Kind == kind)
}

func (s *search) done() bool { return len(s.sections) == 0 }

func (s *search) position() string { return string(s.sections[0]) + " " + s.after }

// seek goes to a position, and reports whether the search has it.
func (s *search) seek(position string) bool {
	section, after, ok := strings.Cut(position, " ")
	i := slices.Index(s.sections, State(section))
	s.sections, s.after = s.sections[max(i, 0):], after
	return ok && i >= 0
}

// step does a bounded amount of work, and returns the next jobs, up to most.
func (s *search) step(ctx context.Context, most int) (found []Summary, _ error) {
	section, size := s.sections[0], most+1
	if s.wasted {
		size = maxPage
	}
	size = max(size/len(s.partitions), 8)
	stretches, err := everywhere(ctx, s.client, func(p *store.Partition) (stretch, error) {
		// Counts spare a list the empty sections. A bulk action looks anyway, since jobs move on.
		if !s.present[presence{section, p.Index}] && (!s.brief || s.total == 0) {
			return stretch{}, nil
		}
		return s.read(ctx, p, size)
	})
	if err != nil {
		return nil, err
	}
	// Past the nearest horizon, a partition may have jobs that have not been read.
	var all stretch
	for _, part := range stretches {
		all.marks = append(all.marks, part.marks...)
		if part.horizon != "" && (all.horizon == "" || s.compare(part.horizon, all.horizon) < 0) {
			all.horizon = part.horizon
		}
	}
	slices.SortFunc(all.marks, func(a, b mark) int { return s.compare(a.position, b.position) })
	for _, m := range all.marks {
		if all.horizon != "" && s.compare(m.position, all.horizon) > 0 {
			break
		}
		if len(found) == most {
			return found, nil
		}
		found, s.after = append(found, m.summary), m.position
	}
	s.wasted = len(found) < most/2+1
	if s.after = all.horizon; all.horizon == "" {
		s.sections, s.wasted = s.sections[1:], false
	}
	return found, nil
}

// compare orders two positions in the current section.
func (s *search) compare(a, b string) int {
	if s.sections[0].Ended() {
		return strings.Compare(b, a)
	}
	return strings.Compare(a, b)
}

// read returns the next stretch of a partition, with only the jobs that match.
func (s *search) read(ctx context.Context, p *store.Partition, size int) (stretch, error) {
	part, err := s.scan(ctx, p, size)
	if err != nil || len(part.marks) == 0 {
		return part, err
	}
	ids := make([]ID, len(part.marks))
	for i, m := range part.marks {
		ids[i] = m.id
	}
	// A job that has succeeded has no error, and may have a large result.
	reports := s.filter.State != Succeeded && (!s.brief || s.text != "" || s.filter.Cause != "")
	jobs, err := s.client.load(ctx, p, ids, reports)
	matches := part.marks[:0]
	for i, job := range jobs {
		m := part.marks[i]
		if job == nil || sectionOf(job.state) != s.sections[0] || !s.admits(job.state, job.queue, job.kind) {
			continue
		}
		if locks := store.Decode(job.request); job.state == Parked && len(locks) > 0 && locks[0].Key != m.key {
			continue // it stands in several lines
		}
		if m.summary = job.summary(); s.matches(&m.summary, job.args()) {
			matches = append(matches, m)
		}
	}
	part.marks = matches
	return part, err
}

func (s *search) matches(job *Summary, args string) bool {
	if s.filter.Cause != "" && s.filter.Cause != causeOf(job.Error) {
		return false
	}
	has := func(text string) bool { return strings.Contains(strings.ToLower(text), s.text) }
	return s.text == "" || has(string(job.ID)) || has(job.Kind) || has(job.Error) || slices.ContainsFunc(job.Keys, has) ||
		has(htmlEscapes.Replace(args))
}

// htmlEscapes undoes what encoding/json does to three characters that people search for.
var htmlEscapes = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&")
