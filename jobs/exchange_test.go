package jobs

import (
	"slices"
	"testing"
	"time"
)

func TestMissedBellCostsASecondThoughAnotherQueueIsNeverIdle(t *testing.T) {
	full, quiet := &queue{name: "full", slots: 4}, &queue{name: "quiet", slots: 4}
	f := &feed{drained: map[*queue]bool{}}
	d := &dispatcher{Worker: &Worker{}, feeds: []*feed{f}, queues: []*queue{full, quiet}}
	began, asked := time.Now(), 0
	for now := began; now.Sub(began) < 2500*time.Millisecond; now = now.Add(10 * time.Millisecond) {
		// An exchange is always under way, and each puts off the next poll.
		f.busy, f.backlog, f.due, full.used, quiet.used = 1, true, now.Add(time.Second), 0, 0
		delete(f.drained, full)
		if slices.ContainsFunc(d.propose(f, now).claims, func(c claim) bool { return c.queue == quiet }) {
			asked++
		}
	}
	if asked != 3 {
		t.Errorf("the quiet queue was asked %d times in 2.5 s, want 3", asked)
	}
}
