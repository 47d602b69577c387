package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

const resumeWithin = 5 * time.Second

// findings are the ways in which a history breaks a promise.
type findings []string

func (f *findings) add(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

func (f findings) String() string { return strings.Join(f, "\n") }

var checkers = map[string]func(*history) findings{
	"exclusion": checkExclusion, "tokens": checkTokens, "jobs": checkJobs, "ticks": checkTicks, "runs": checkRuns,
	"stock": checkStock, "resumption": checkResumption, "errors": checkErrors, "growth": checkGrowth,
}

// A tenure is a time for which a hold surely had one key.
type tenure struct {
	heldKey
	from, to time.Duration
}

// tenures returns those of each key, the earliest first.
func (h *history) tenures() map[string][]tenure {
	ends := map[tenure]time.Duration{}
	for _, k := range []kind{lockHeld, jobHeld, stillHeld} {
		for _, e := range h.events[k] {
			for _, key := range e.Keys {
				if t := (tenure{heldKey: key, from: e.From}); e.To > e.From {
					ends[t] = max(ends[t], e.To)
				}
			}
		}
	}
	byKey := map[string][]tenure{}
	for t, end := range ends {
		t.to = end
		byKey[t.Key] = append(byKey[t.Key], t)
	}
	for _, list := range byKey {
		slices.SortFunc(list, func(a, b tenure) int { return cmp.Compare(a.from, b.from) })
	}
	return byKey
}

// occupancy is the state of a key. As an input, it is a change of that.
type occupancy struct{ holders, room int }

var keyModel = porcupine.Model{
	Init: func() any { return occupancy{} },
	Step: func(state, input, _ any) (bool, any) {
		key, change := state.(occupancy), input.(occupancy)
		next := occupancy{key.holders + change.holders, change.room}
		return (key.holders == 0 || key.room == change.room) && next.holders <= next.room, next
	},
}

// checkExclusion checks each stretch in which a key was never free by itself, which bounds time and memory.
func checkExclusion(h *history) (f findings) {
	for key, list := range h.tenures() {
		for len(list) > 0 {
			var ops []porcupine.Operation
			n := 0
			for end := list[0].to; n < len(list) && list[n].from <= end; n++ {
				t := list[n]
				end = max(end, t.to)
				ops = append(ops,
					porcupine.Operation{Input: occupancy{1, t.Room}, Call: int64(t.from), Return: int64(t.from)},
					porcupine.Operation{Input: occupancy{-1, t.Room}, Call: int64(t.to), Return: int64(t.to)})
			}
			if n > 1 && !porcupine.CheckOperations(keyModel, ops) {
				f.add("%s had conflicting holders: %+v", key, list[:min(n, 5)])
			}
			list = list[n:]
		}
	}
	return f
}

// checkTokens compares holds that conflict. The others may learn of their grants in any order.
func checkTokens(h *history) (f findings) {
	for key, list := range h.tenures() {
		var ofAny, ofExclusive int64
		for _, t := range list {
			if t.Token <= ofExclusive || t.Room == 1 && t.Token <= ofAny {
				f.add("%s had token %d after %d, at %v", key, t.Token, ofAny, t.from)
			}
			if ofAny = max(ofAny, t.Token); t.Room == 1 {
				ofExclusive = t.Token
			}
		}
	}
	return f
}

func checkJobs(h *history) (f findings) {
	ran := h.ids(jobRan)
	for id := range h.ids(jobAccepted) {
		if ran[id] == 0 {
			f.add("job %s was accepted and never ran", id)
		}
	}
	return f
}

// checkTicks lets a tick's job be delivered again, but allows no second job and no gap.
func checkTicks(h *history) (f findings) {
	made := map[string]map[int64]string{}
	for _, e := range h.events[tickRan] {
		if made[e.Name] == nil {
			made[e.Name] = map[int64]string{}
		}
		if other := made[e.Name][e.Value]; other != "" && other != e.IDs[0] {
			f.add("tick %d of %s made jobs %s and %s", e.Value, e.Name, other, e.IDs[0])
		}
		made[e.Name][e.Value] = e.IDs[0]
	}
	for name, ticks := range made {
		for tick := slices.Min(slices.Collect(maps.Keys(ticks))); tick <= h.lastTick; tick++ {
			if ticks[tick] == "" {
				f.add("tick %d of %s made no job", tick, name)
			}
		}
	}
	return f
}

func checkRuns(h *history) (f findings) {
	whole := []string{"reserve charge ship", "reserve charge refund release", "reserve release"}
	for run, steps := range h.steps {
		if !slices.Contains(whole, strings.Join(steps, " ")) {
			f.add("run %s is neither shipped nor undone: %v", run, steps)
		}
	}
	for run := range h.ids(runAccepted) {
		if h.steps[run] == nil {
			f.add("run %s was accepted and never began", run)
		}
	}
	return f
}

func checkStock(h *history) (f findings) {
	left, tokens, sold := maps.Clone(initialStock), map[string]int64{}, map[string]bool{}
	receipts, refused := h.ids(receiptRan), h.ids(soldOut)
	for _, s := range h.sales {
		if sold[s.ID] {
			f.add("order %s was sold twice", s.ID)
		}
		if s.Token <= tokens[s.SKU] {
			f.add("%s was sold under token %d after %d", s.SKU, s.Token, tokens[s.SKU])
		}
		if receipts[s.ID] == 0 {
			f.add("sale %s has no receipt", s.ID)
		}
		left[s.SKU]--
		tokens[s.SKU], sold[s.ID] = s.Token, true
	}
	if !maps.Equal(left, h.stock) {
		f.add("the stock is %v, but the sales leave %v", h.stock, left)
	}
	for _, k := range []kind{orderTaken, soldDirectly, receiptRan} {
		for id := range h.ids(k) {
			if !sold[id] && (k != orderTaken || refused[id] == 0) {
				f.add("%s is among the %s, but was not sold", id, k)
			}
		}
	}
	return f
}

// resumptions returns how long after each promotion every partition had granted
// keys to a direct caller and to a job.
func (h *history) resumptions() (delays []time.Duration) {
	for _, promoted := range h.promotions {
		var slowest time.Duration
		for _, k := range []kind{lockHeld, jobHeld} {
			first := slices.Repeat([]time.Duration{math.MaxInt64}, partitions)
			for _, e := range h.events[k] {
				if e.From > promoted && e.To > e.From {
					p := store.Bucket(e.Keys[0].Key) % partitions
					first[p] = min(first[p], e.From-promoted)
				}
			}
			slowest = max(slowest, slices.Max(first))
		}
		delays = append(delays, slowest)
	}
	return delays
}

func checkResumption(h *history) (f findings) {
	for i, delay := range h.resumptions() {
		if delay > resumeWithin {
			f.add("work resumed %v after promotion %d", delay, i+1)
		}
	}
	return f
}

func checkErrors(h *history) (f findings) {
	for _, e := range h.events[surprise] {
		f.add("%s", e.Name)
	}
	return f
}

// levels returns each gauge's median in the second and the last third of its readings. The first is for warming up.
func (h *history) levels() map[string][2]int64 {
	readings := map[string][]int64{}
	for _, e := range h.events[sampled] {
		readings[e.Name] = append(readings[e.Name], e.Value)
	}
	levels := map[string][2]int64{}
	for name, r := range readings {
		levels[name] = [2]int64{median(r[len(r)/3 : 2*len(r)/3]), median(r[2*len(r)/3:])}
	}
	return levels
}

func checkGrowth(h *history) (f findings) {
	for name, level := range h.levels() {
		if level[1] > level[0]+level[0]/10 {
			f.add("%s grew from %d to %d", name, level[0], level[1])
		}
	}
	return f
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }
