package chaos

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"
)

func held(k kind, key string, room int, token int64, from, to time.Duration) event {
	return event{Kind: k, Keys: []heldKey{{key, room, token}}, From: from, To: to}
}

func did(k kind, id string) event { return event{Kind: k, IDs: []string{id}} }

func ticked(tick int64, id string) event {
	return event{Kind: tickRan, Name: "north", Value: tick, IDs: []string{id}}
}

func gauge(values ...int64) (events []event) {
	for _, value := range values {
		events = append(events, event{Kind: sampled, Name: "heap", Value: value})
	}
	return events
}

// goodHistory has everything that the promises allow and a checker might mistake for a fault.
func goodHistory() *history {
	h := &history{
		promotions: []time.Duration{time.Minute},
		lastTick:   11,
		stock:      maps.Clone(initialStock),
		sales:      []sale{{"a", "sku:1", 5}, {"b", "sku:1", 6}},
		steps:      map[string][]string{"r": {"reserve", "charge", "ship"}, "s": {"reserve", "release"}},
	}
	h.stock["sku:1"] -= 2
	for i := range 10 * partitions {
		key := fmt.Sprint("key:", i)
		h.add(held(lockHeld, key, 1, 1, 61*time.Second, 62*time.Second), held(jobHeld, key, 1, 2, 63*time.Second, 64*time.Second))
	}
	return h.add(gauge(1, 50, 100, 100, 105, 100)...).add(
		held(stillHeld, "k", 1, 10, 10, 15), held(lockHeld, "k", 1, 10, 10, 20),
		held(lockHeld, "k", 1, 9, 18, 0), // lost before it was used
		held(lockHeld, "k", readers, 12, 30, 50), held(lockHeld, "k", readers, 11, 40, 60),
		held(stillHeld, "k", 1, 13, 70, 80), // killed
		held(lockHeld, "pool", 2, 1, 10, 40), held(lockHeld, "pool", 2, 2, 20, 50),
		did(jobAccepted, "j"), did(jobRan, "j"), did(jobRan, "j"), did(jobRan, "unacknowledged"),
		ticked(10, "x"), ticked(10, "x"), ticked(11, "y"), ticked(13, "z"),
		did(runAccepted, "r"), did(runCancelled, "s"), did(runCancelled, "never begun"),
		did(orderTaken, "a"), did(soldDirectly, "b"), did(receiptRan, "a"), did(receiptRan, "b"),
		did(orderTaken, "c"), did(soldOut, "c"),
	)
}

func TestCheckersPassAGoodHistory(t *testing.T) {
	t.Parallel()
	for name, check := range checkers {
		if broken := check(goodHistory()); broken != nil {
			t.Errorf("%s: %s", name, broken)
		}
	}
}

func TestCheckersCatchBadHistories(t *testing.T) {
	t.Parallel()
	with := func(events ...event) func(*history) { return func(h *history) { h.add(events...) } }
	for name, c := range map[string]struct {
		checker, want string
		spoil         func(*history)
	}{
		"two writers":          {"exclusion", "conflicting", with(held(jobHeld, "k", 1, 11, 19, 25))},
		"writer among readers": {"exclusion", "conflicting", with(held(lockHeld, "k", 1, 13, 55, 65))},
		"beside a killed one":  {"exclusion", "conflicting", with(held(lockHeld, "k", readers, 14, 75, 85))},
		"a permit too many":    {"exclusion", "conflicting", with(held(lockHeld, "pool", 2, 3, 30, 35))},
		"repeated token":       {"tokens", "token 13", with(held(lockHeld, "k", readers, 13, 90, 95))},
		"below a reader's":     {"tokens", "token 11", with(held(lockHeld, "k", 1, 11, 62, 65))},
		"lost job":             {"jobs", "never ran", with(did(jobAccepted, "lost"))},
		"doubled tick":         {"ticks", "made jobs", with(ticked(11, "w"))},
		"lost tick":            {"ticks", "made no job", func(h *history) { h.lastTick = 13 }},
		"half undone":          {"runs", "neither", func(h *history) { h.steps["t"] = []string{"reserve", "charge", "release"} }},
		"lost run":             {"runs", "never began", with(did(runAccepted, "lost"))},
		"lost deduction":       {"stock", "the stock is", func(h *history) { h.stock["sku:1"]++ }},
		"double sale":          {"stock", "twice", func(h *history) { h.sales[1].ID = "a" }},
		"stale commit":         {"stock", "under token", func(h *history) { h.sales[1].Token = 4 }},
		"lost order":           {"stock", "not sold", with(did(orderTaken, "lost"))},
		"lost receipt":         {"stock", "no receipt", func(h *history) { delete(h.events, receiptRan) }},
		"receipt for nothing":  {"stock", "not sold", with(did(receiptRan, "c"))},
		"slow jobs":            {"resumption", "6s after", func(h *history) { h.promotions[0] = 57 * time.Second }},
		"no work at all":       {"resumption", "resumed", func(h *history) { h.promotions[0] = time.Hour }},
		"script error":         {"errors", "nil value", with(event{Kind: surprise, Name: "a nil value"})},
		"leak":                 {"growth", "grew", with(gauge(120, 130, 140)...)},
	} {
		h := goodHistory()
		c.spoil(h)
		if got := checkers[c.checker](h).String(); !strings.Contains(got, c.want) {
			t.Errorf("%s: the checker of %s found %q, want %q", name, c.checker, got, c.want)
		}
	}
}
