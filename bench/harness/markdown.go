package harness

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Markdown returns the results as a table that also reads well in a terminal, with notes and failures below.
func Markdown(results []Result) string {
	lines := [][]string{{"", "workload", "measure", Subject, "peer", "ratio", "target", "met"}}
	var notes []string
	for _, result := range results {
		id, title := result.Workload, result.Title
		for _, row := range result.Rows {
			lines = append(lines, append([]string{id, title, row.Metric}, row.cells()...))
			id, title = "", ""
		}
		if result.Note != "" {
			notes = append(notes, fmt.Sprintf("- %s: %s\n", result.Workload, result.Note))
		}
		for _, f := range result.Failures {
			notes = append(notes, fmt.Sprintf("- %s: **%s failed** in round %d: %s\n",
				result.Workload, f.Contestant, f.Round, strings.ReplaceAll(f.Error, "\n", "; ")))
		}
	}
	return table(lines) + "\nFigures are medians; ± is half the range of the rounds. A ratio above 1 favours Lockstep.\n\n" + strings.Join(notes, "")
}

func (r Row) cells() []string {
	var own, peer, ratio, target, met string
	if f, ok := r.figure(Subject); ok {
		own = f.text(r.Unit)
	}
	if f, ok := r.figure(r.Against); ok {
		peer = f.Contestant + " " + f.text(r.Unit)
		if r.Ratio != nil {
			ratio = quantity(*r.Ratio, "×")
		}
	}
	switch {
	case r.Target != 0:
		target = quantity(r.Target, "×")
	case r.Bound != 0 && r.LowerIsBetter:
		target = "≤ " + quantity(r.Bound, r.Unit)
	case r.Bound != 0:
		target = "≥ " + quantity(r.Bound, r.Unit)
	}
	if r.Met != nil {
		met = map[bool]string{true: "yes", false: "**no**"}[*r.Met]
	}
	return []string{own, peer, ratio, target, met}
}

func (f Figure) text(unit string) string {
	if f.Rounds == 1 || f.Median == 0 {
		return quantity(f.Median, unit)
	}
	return fmt.Sprintf("%s ±%.0f%%", quantity(f.Median, unit), 50*(f.Max-f.Min)/f.Median)
}

// quantity rounds to three significant digits. A unit that needs a space begins with one.
func quantity(value float64, unit string) string {
	if value == 0 {
		return "0" + unit
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(value))))
	step := math.Pow10(-decimals)
	text := message.NewPrinter(language.English).Sprintf(fmt.Sprintf("%%.%df", max(0, decimals)), math.Round(value/step)*step)
	if decimals > 0 {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text + unit
}

func describe(metrics []Metric, sample Sample) string {
	var parts []string
	for _, m := range metrics {
		value, ok := sample[m.Name]
		if part := m.Name + " " + quantity(value, m.Unit); ok && !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ", ")
}

func table(lines [][]string) string {
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var rule []string
	for _, width := range widths {
		rule = append(rule, strings.Repeat("-", width))
	}
	var out strings.Builder
	for _, line := range slices.Insert(lines, 1, rule) {
		for i, cell := range line {
			fmt.Fprintf(&out, "| %-*s ", widths[i], cell)
		}
		out.WriteString("|\n")
	}
	return out.String()
}
