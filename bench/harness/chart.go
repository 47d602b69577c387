package harness

import (
	"cmp"
	_ "embed"
	"errors"
	"html/template"
	"io"
	"slices"
)

//go:embed chart.svg.tmpl
var chartSource string

var chartTemplate = template.Must(template.New("chart").Parse(chartSource))

// The chart's measures, in pixels.
const (
	margin      = 24
	panelWidth  = 440
	panelGap    = 32
	panelHeader = 44
	barPitch    = 22
	longestBar  = 190
)

type panel struct {
	X, Y                  int
	Title, Measure, Ratio string
	Bars                  []bar
}

type bar struct {
	Y           int
	Length      float64
	Name, Value string
	Subject     bool
}

// Chart draws an SVG with a panel for each workload whose headline has a ratio to a peer.
func Chart(out io.Writer, results []Result) error {
	var panels []panel
	for _, result := range results {
		if row := result.Rows[0]; row.Against != "" && row.Ratio != nil {
			panels = append(panels, newPanel(result.Title, row))
		}
	}
	if panels == nil {
		return errors.New("nothing to chart: no workload has figures for both Lockstep and a peer")
	}
	y := margin
	for pair := range slices.Chunk(panels, 2) {
		bars := 0
		for i := range pair {
			pair[i].X, pair[i].Y = margin+i*(panelWidth+panelGap), y
			bars = max(bars, len(pair[i].Bars))
		}
		y += panelHeader + bars*barPitch + margin
	}
	return chartTemplate.Execute(out, map[string]any{"Width": 2*(margin+panelWidth) + panelGap, "Height": y, "Panels": panels})
}

func newPanel(title string, row Row) panel {
	p := panel{Title: title, Measure: row.Metric + ", higher is better", Ratio: quantity(*row.Ratio, "×") + " vs " + row.Against}
	figures := slices.SortedFunc(slices.Values(row.Figures), func(a, b Figure) int { return cmp.Compare(b.Median, a.Median) })
	largest := figures[0].Median
	if row.LowerIsBetter {
		p.Measure = row.Metric + ", lower is better"
		slices.Reverse(figures)
	}
	for i, f := range figures {
		p.Bars = append(p.Bars, bar{
			Y: panelHeader + i*barPitch, Length: max(2, longestBar*f.Median/largest),
			Name: f.Contestant, Value: quantity(f.Median, row.Unit), Subject: f.Contestant == Subject,
		})
	}
	return p
}
