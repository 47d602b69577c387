package jobs

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	defaultPage = 50
	maxPage     = 1000
	// searchTime is how long one call looks for jobs before it returns what it has.
	searchTime = 100 * time.Millisecond
)

// ErrBadFilter means that a filter or a cursor cannot be used.
var ErrBadFilter = errors.New("bad filter")

// States returns all the states, in the order of a list.
func States() []State {
	return []State{Running, Parked, Queued, Delayed, Dead, Succeeded, Rejected, Cancelled, Skipped, Expired}
}

// A Filter selects jobs. A field that is empty lets all pass.
type Filter struct {
	State State  `json:"state,omitzero"`
	Queue string `json:"queue,omitzero"`
	Kind  string `json:"kind,omitzero"`
	// Text is looked for, in any case, in a job's ID, kind, keys and last error,
	// and in arguments of up to 2 KiB.
	Text string `json:"text,omitzero"`
	// Cause is that of a [DeadGroup].
	Cause string `json:"cause,omitzero"`
}

// A Page is part of a list.
type Page struct {
	Jobs []Summary `json:"jobs"`
	// Next is the cursor of the next page. It is empty at the end, and only then:
	// a search that finds few jobs among many gives short or empty pages.
	Next string `json:"next,omitzero"`
	// Total counts the jobs with the filter's state, queue and kind.
	Total int `json:"total"`
}

// List returns up to limit jobs (0 means 50, the most is 1,000) from a cursor on,
// or from the start if that is empty. It searches for about 100 ms at most.
//
// Running jobs come first, then parked ones by key, queued and delayed ones in
// the order in which they will start, and dead and finished ones, the latest first.
// A job that changes while the pages are read may be missed or seen twice.
func (c *Client) List(ctx context.Context, filter Filter, cursor string, limit int) (Page, error) {
	page, err := c.list(ctx, filter, cursor, cmp.Or(limit, defaultPage))
	if err != nil {
		return Page{}, fmt.Errorf("list jobs: %w", err)
	}
	return page, nil
}

func (c *Client) list(ctx context.Context, filter Filter, cursor string, limit int) (Page, error) {
	if limit < 1 || limit > maxPage {
		return Page{}, fmt.Errorf("%w: a page has 1 to 1,000 jobs, not %d", ErrBadFilter, limit)
	}
	s, err := c.newSearch(ctx, filter, States())
	if err != nil {
		return Page{}, err
	}
	if cursor != "" {
		text, err := base64.RawURLEncoding.DecodeString(cursor)
		if err != nil || !s.seek(string(text)) {
			return Page{}, fmt.Errorf("%w: the cursor is not one of this list", ErrBadFilter)
		}
	}
	page := Page{Jobs: []Summary{}, Total: s.total}
	for began := time.Now(); !s.done() && len(page.Jobs) < limit && time.Since(began) < searchTime; {
		found, err := s.step(ctx, limit-len(page.Jobs))
		if err != nil {
			return Page{}, err
		}
		page.Jobs = append(page.Jobs, found...)
	}
	if !s.done() {
		page.Next = base64.RawURLEncoding.EncodeToString([]byte(s.position()))
	}
	return page, nil
}

// A DeadGroup is the dead jobs of one kind whose errors differ only in numbers and IDs.
type DeadGroup struct {
	Kind string `json:"kind"`
	// Cause is the first line of the error, with # for each word that has a digit.
	// With Kind, it selects the group's jobs in a [Filter].
	Cause  string  `json:"cause"`
	Count  int     `json:"count"`
	Latest Summary `json:"latest"`
}

// DeadGroups are the groups among the latest dead jobs, the largest first.
type DeadGroups struct {
	Groups []DeadGroup `json:"groups"`
	// Counted is how many jobs are in the groups. Partial says that there are older ones.
	Counted int  `json:"counted"`
	Partial bool `json:"partial"`
	// Total counts the dead jobs with the filter's queue and kind.
	Total int `json:"total"`
}

// DeadGroups groups as many of the dead jobs that match as it can read in about 100 ms.
func (c *Client) DeadGroups(ctx context.Context, filter Filter) (DeadGroups, error) {
	s, err := c.newSearch(ctx, filter, []State{Dead})
	if err != nil {
		return DeadGroups{}, fmt.Errorf("group dead jobs: %w", err)
	}
	dead, index := DeadGroups{Groups: []DeadGroup{}, Total: s.total}, map[[2]string]int{}
	for began := time.Now(); !s.done() && time.Since(began) < searchTime; {
		found, err := s.step(ctx, maxPage)
		if err != nil {
			return DeadGroups{}, fmt.Errorf("group dead jobs: %w", err)
		}
		for _, job := range found {
			name := [2]string{job.Kind, causeOf(job.Error)}
			if _, known := index[name]; !known {
				index[name] = len(dead.Groups)
				dead.Groups = append(dead.Groups, DeadGroup{Kind: name[0], Cause: name[1], Latest: job})
			}
			dead.Groups[index[name]].Count++
		}
		dead.Counted += len(found)
	}
	dead.Partial = !s.done()
	slices.SortStableFunc(dead.Groups, func(a, b DeadGroup) int { return b.Count - a.Count })
	return dead, nil
}

var withDigit = regexp.MustCompile(`[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[A-Za-z]*[0-9][0-9A-Za-z]*`)

func causeOf(failure string) string {
	line, _, _ := strings.Cut(failure, "\n")
	return cmp.Or(clip(withDigit.ReplaceAllString(clip(line, 2*maxPreview), "#"), maxPreview), "no error text")
}
