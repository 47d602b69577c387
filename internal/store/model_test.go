package store_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// A claim is a request in the model, held or waiting.
type claim struct {
	locks  []store.Lock
	nested bool
	ticket int64
}

// A model is the lock table with nothing but its live holders and waiters.
type model struct{ holders, waiters []*claim }

func modesOn(key string, claims []*claim) (modes []store.Mode) {
	for _, c := range claims {
		for _, lock := range c.locks {
			if lock.Key == key {
				modes = append(modes, lock.Mode)
			}
		}
	}
	return modes
}

// compatible reports whether a key may be held in all these modes at once.
func compatible(modes []store.Mode) bool {
	return len(modes) < 2 ||
		!slices.ContainsFunc(modes, func(m store.Mode) bool { return m != store.Shared }) ||
		!slices.ContainsFunc(modes, func(m store.Mode) bool { return m.Permits() < len(modes) })
}

// admits is the one rule of the lock table: no holder conflicts with a request
// and, unless it is nested, only readers wait before a reader and nobody before others.
func (m model) admits(c *claim) bool {
	for _, lock := range c.locks {
		if !compatible(append(modesOn(lock.Key, m.holders), lock.Mode)) {
			return false
		}
		for i, w := range m.waiters {
			if c.nested || w.ticket >= c.ticket {
				continue
			}
			for _, mode := range modesOn(lock.Key, m.waiters[i:i+1]) {
				if mode != store.Shared || lock.Mode != store.Shared {
					return false
				}
			}
		}
	}
	return true
}

// A program takes its requests one inside the other, then releases them in reverse.
type program [][]store.Lock

func programOf(text string) (p program) {
	for request := range strings.SplitSeq(text, " > ") {
		p = append(p, store.Decode(request))
	}
	return p
}

// A moment is how many steps each actor has made, and its place among the waiters or 0.
type moment struct{ steps, place [4]int8 }

// explore visits every moment that some interleaving of the programs reaches,
// and returns what is wrong with the first bad one.
func explore(programs []program, nestedPass bool) string {
	seen, todo := map[moment]bool{{}: true}, []moment{{}}
	for len(todo) > 0 {
		now := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		var m model
		var asking [4]*claim
		for i, p := range programs {
			steps := int(now.steps[i])
			for _, locks := range p[:min(steps, 2*len(p)-steps)] {
				m.holders = append(m.holders, &claim{locks: locks})
			}
			if steps < len(p) && now.place[i] > 0 {
				asking[i] = &claim{p[steps], nestedPass && steps > 0, int64(now.place[i])}
				m.waiters = append(m.waiters, asking[i])
			}
		}
		if overlap(modesOn("a", m.holders)) || overlap(modesOn("b", m.holders)) {
			return "overlap"
		}
		moved := false
		for i, p := range programs {
			next := now
			switch steps := int(now.steps[i]); {
			case steps == 2*len(p) || asking[i] != nil && !m.admits(asking[i]):
				continue
			case steps >= len(p):
				next.steps[i]++
			case asking[i] == nil:
				next.place[i] = int8(len(m.waiters) + 1)
			default:
				next.steps[i]++
				next.place[i] = 0
				for j := range next.place {
					if next.place[j] > now.place[i] {
						next.place[j]--
					}
				}
			}
			if moved = true; !seen[next] {
				seen[next] = true
				todo = append(todo, next)
			}
		}
		if !moved && len(m.waiters) > 0 {
			return "deadlock"
		}
	}
	return ""
}

// overlap states the promise apart from the rule that keeps it.
func overlap(modes []store.Mode) bool {
	for _, mode := range modes {
		switch {
		case mode == store.Exclusive && len(modes) > 1,
			mode.Permits() > 0 && (len(modes) > mode.Permits() || slices.Contains(modes, store.Shared)):
			return true
		}
	}
	return false
}

func TestNoInterleavingOverlapsOrDeadlocksWhenNestingInOneOrder(t *testing.T) {
	t.Parallel()
	texts := []string{"x:a", "s:b", "x:a x:b", "s:a 2:b", "x:a > x:b", "s:a > s:b", "2:a > 3:b"}
	var extend func(cast []string, from int)
	extend = func(cast []string, from int) {
		var programs []program
		for _, text := range cast {
			programs = append(programs, programOf(text))
		}
		if fault := explore(programs, true); fault != "" {
			t.Errorf("%s among %q", fault, cast)
		}
		for i := from; i < len(texts) && len(cast) < 4; i++ {
			extend(append(cast, texts[i]), i)
		}
	}
	extend(nil, 0)
}

func TestExplorationFindsTheKnownDeadlocks(t *testing.T) {
	t.Parallel()
	nested := programOf("x:a > x:b")
	if fault := explore([]program{nested, programOf("x:b > x:a")}, true); fault != "deadlock" {
		t.Errorf("nesting in opposite orders gave %q", fault)
	}
	if fault := explore([]program{nested, programOf("x:a x:b")}, false); fault != "deadlock" {
		t.Errorf("a nested request that waits in line gave %q", fault)
	}
}
