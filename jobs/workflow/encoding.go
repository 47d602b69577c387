package workflow

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// encode returns the graph as graphs.lua describes it.
func (g *graph) encode() string {
	next, feeds := map[*node][]*node{}, map[*node][]string{}
	for _, n := range g.nodes {
		for _, need := range n.needs {
			next[need] = append(next[need], n)
		}
		if n.hinted() && !slices.Contains(feeds[n.inputs[0]], n.job.kind) {
			feeds[n.inputs[0]] = append(feeds[n.inputs[0]], n.job.kind)
		}
	}
	internal := &task{kind: g.name + internalSuffix, queue: internalQueue}
	var text strings.Builder
	write := func(index string, n *node, needs int, inputs []*node) {
		job, word, fed := n.job, n.signal, store.None
		switch {
		case n.hinted():
			word = n.job.kind
		case n.call != nil || n.item != nil:
			job, word = internal, digest(n.name)
		case index == "0":
			job = internal
		}
		if kinds := feeds[n]; kinds != nil && (n.job != nil || n.call != nil) {
			fed = field(kinds)
		}
		name := field(n.name)
		fmt.Fprintf(&text, "\n%s %s %d %s %s %s %s %s %s %s %s %s", index, n.kind, needs, indexes(inputs...), indexes(next[n]...),
			job.field(), n.undo.field(), indexes(n.undoInput), store.Millis(n.time), cmp.Or(word, store.None), fed, name[1:len(name)-1])
	}
	write("0", g.nodes[0], len(g.nodes)-1, []*node{g.result})
	for _, n := range g.nodes[1:] {
		index := strconv.Itoa(n.index)
		if write(index, n, len(n.needs), n.inputs); n.item != nil {
			write(index+".", n.item, 0, nil)
		} else if n.kind == SignalStep {
			fmt.Fprintf(&text, "\n!%s %s", n.signal, index)
		}
	}
	return text.String()
}

// hinted reports whether the node is a job with keys that takes another's output.
func (n *node) hinted() bool { return n.job != nil && n.job.locks != nil && len(n.inputs) > 0 }

// field returns JSON with no spaces.
func field[T string | []string](value T) string {
	text, _ := json.Marshal(value) // strings
	return strings.ReplaceAll(string(text), " ", `\u0020`)
}

func indexes(nodes ...*node) string {
	var list []string
	for _, n := range nodes {
		if n != nil {
			list = append(list, strconv.Itoa(n.index))
		}
	}
	return cmp.Or(strings.Join(list, ","), store.None)
}

// decodeGraph returns the steps of an encoded graph as they are before they begin,
// and by step the pattern of its items.
func decodeGraph(text string) (steps []StepInfo, items map[int]StepInfo) {
	after, items := map[int][]string{}, map[int]StepInfo{}
	kindOf := func(job string) string { return job[strings.IndexByte(job, '/')+1:] }
	for line := range strings.SplitSeq(text, "\n") {
		f := strings.Split(line, " ")
		if len(f) < 12 || f[0] == "0" {
			continue
		}
		step := StepInfo{Kind: Kind(f[1]), State: StepPending}
		_ = json.Unmarshal([]byte(`"`+f[11]+`"`), &step.Name) // encode wrote it
		switch step.Wait = (&store.Fields{Rest: f[8]}).Duration(); step.Kind {
		case JobStep:
			step.Job = kindOf(f[5])
		case SignalStep:
			step.Signal = f[9]
		}
		if f[6] != store.None {
			step.Undo = &UndoInfo{Job: kindOf(f[6])}
		}
		if strings.HasSuffix(f[0], ".") {
			items[len(steps)-1], steps[len(steps)-1].Job = step, step.Job
			continue
		}
		for next := range strings.SplitSeq(f[4], ",") {
			if index, err := strconv.Atoi(next); err == nil {
				after[index] = append(after[index], step.Name)
			}
		}
		step.After = append([]string{}, after[len(steps)+1]...)
		steps = append(steps, step)
	}
	return steps, items
}
