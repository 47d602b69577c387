package workflow

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

const (
	maxSteps    = 1000
	maxItems    = 1000
	maxStepName = 200
	maxPayload  = 1 << 20
)

// A graph is a workflow's steps, each after all that it follows. Node 0 is the run's input.
type graph struct {
	name   string
	nodes  []*node
	result *node
	err    error // the first mistake in wiring it
}

type node struct {
	index         int
	kind          Kind
	name          string
	named         bool   // by the user
	verb          string // names the node together with its inputs
	needs, inputs []*node

	job, undo *task
	undoInput *node
	item      *node
	call      function
	signal    string
	time      time.Duration
}

func newGraph(name string) *graph {
	return &graph{name: name, nodes: []*node{{kind: "input", name: "input"}}}
}

func (g *graph) input() link { return link{graph: g, after: g.nodes[:1:1], value: g.nodes[0]} }

func (g *graph) fail(format string, args ...any) {
	if g.err == nil {
		g.err = fmt.Errorf(format, args...)
	}
}

func (g *graph) check(l link) {
	if g == nil || l.graph != g {
		panic("a step is unknown: it was not made from this workflow's input")
	}
}

// add appends a node that takes the values of some steps.
func (g *graph) add(n *node, from ...link) link {
	for _, l := range from {
		g.check(l)
		n.needs, n.inputs = append(n.needs, l.after...), append(n.inputs, l.value)
	}
	slices.SortFunc(n.needs, func(a, b *node) int { return a.index - b.index })
	n.index, n.needs = len(g.nodes), slices.Compact(n.needs)
	if len(n.needs) > 1 && n.needs[0].index == 0 {
		n.needs = n.needs[1:] // every step follows the input
	}
	g.nodes = append(g.nodes, n)
	return link{graph: g, own: n, after: []*node{n}, value: n}
}

// close checks the graph, and gives each step a name of its own.
func (g *graph) close(result link) error {
	g.check(result)
	steps := g.nodes[1:]
	switch g.result = result.value; {
	case g.err != nil:
		return g.err
	case len(steps) == 0 || len(steps) > maxSteps:
		return fmt.Errorf("it has %d steps: it needs at least one, and the limit is 1,000", len(steps))
	}
	uses, signals := make(map[string]int, len(steps)), map[string]bool{}
	for _, n := range steps {
		if !n.named {
			continue
		}
		if uses[n.name]++; uses[n.name] > 1 {
			return fmt.Errorf("two steps are named %q", n.name)
		}
	}
	for _, n := range steps {
		if !n.named {
			n.name = unique(cmp.Or(n.name, n.describe()), uses)
		}
		if err := n.check(); err != nil {
			return fmt.Errorf("step %.220q: %w", n.name, err)
		}
		if n.kind == SignalStep {
			if signals[n.signal] {
				return fmt.Errorf("two steps wait for the signal %q: have one follow the other's step", n.signal)
			}
			signals[n.signal] = true
		}
	}
	return nil
}

func unique(name string, uses map[string]int) string {
	for own := name; ; own = name + "#" + strconv.Itoa(uses[name]) {
		if uses[own]++; uses[own] == 1 {
			return own
		}
		if own != name {
			uses[name]++
		}
	}
}

// describe names a node after its inputs, so that adding other steps leaves it the same.
func (n *node) describe() string {
	if n.verb == "" {
		return ""
	}
	names := make([]string, len(n.inputs))
	for i, input := range n.inputs {
		names[i] = input.name
	}
	inputs := strings.Join(names, ", ")
	if len(inputs) > 60 {
		inputs = strings.ToValidUTF8(inputs[:48], "") + "… " + digest(inputs)[:6]
	}
	return n.verb + "(" + inputs + ")"
}

func (n *node) check() error {
	switch {
	case n.named && (n.name == "" || len(n.name) > maxStepName):
		return fmt.Errorf("a name must be 1 to %d bytes", maxStepName)
	case n.time < 0:
		return errors.New("its time is negative")
	case n.kind == SignalStep:
		if err := jobs.CheckName("signal", n.signal); err != nil {
			return err
		}
	case n.item != nil:
		if err := n.item.check(); err != nil {
			return err
		}
	}
	for _, t := range []*task{n.job, n.undo} {
		if t != nil && t.invalid != nil {
			return t.invalid
		}
	}
	return nil
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}
