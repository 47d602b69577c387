package harness

import (
	"math"
	"slices"
)

// A Result is all that a run found out about one workload.
type Result struct {
	Workload string `json:"workload"`
	Title    string `json:"title"`
	// Ratio is that of the first row.
	Ratio    *float64  `json:"ratio"`
	Note     string    `json:"note,omitempty"`
	Rows     []Row     `json:"rows"`
	Failures []Failure `json:"failures,omitempty"`
}

// A Row is one metric of a workload.
type Row struct {
	Metric        string   `json:"metric"`
	Unit          string   `json:"unit"`
	LowerIsBetter bool     `json:"lower_is_better"`
	Figures       []Figure `json:"figures"`
	// Against is the peer that Ratio refers to. It is empty if Ratio refers to Bound.
	Against string `json:"against,omitempty"`
	// Ratio is how many times better Lockstep's median is, or nil with nothing to compare.
	Ratio  *float64 `json:"ratio"`
	Target float64  `json:"target,omitempty"`
	Bound  float64  `json:"bound,omitempty"`
	// Met is nil if there is no target or bound, or nothing to judge by.
	Met *bool `json:"met"`
}

// A Figure sums up one contestant's rounds.
type Figure struct {
	Contestant string  `json:"contestant"`
	Median     float64 `json:"median"`
	Min        float64 `json:"min"`
	Max        float64 `json:"max"`
	Rounds     int     `json:"rounds"`
}

// A Failure is a cell that stalled, crashed or got a wrong result. It has no part in the figures.
type Failure struct {
	Contestant string `json:"contestant"`
	Round      int    `json:"round"`
	Error      string `json:"error"`
}

// SubjectFailed reports whether any cell of Lockstep's failed.
func (r Result) SubjectFailed() bool {
	return slices.ContainsFunc(r.Failures, func(f Failure) bool { return f.Contestant == Subject })
}

func summarise(w Workload, samples map[string][]Sample, failures []Failure) Result {
	result := Result{Workload: w.ID, Title: w.Title, Note: w.Note, Failures: failures}
	for _, m := range w.Metrics {
		row := compare(m, w.Contestants, samples)
		if result.SubjectFailed() && (m.Target != 0 || m.Bound != 0) {
			row.Met = new(false)
		}
		result.Rows = append(result.Rows, row)
	}
	result.Ratio = result.Rows[0].Ratio
	return result
}

func compare(m Metric, contestants []Contestant, samples map[string][]Sample) Row {
	row := Row{Metric: m.Name, Unit: m.Unit, LowerIsBetter: m.LowerIsBetter, Target: m.Target, Bound: m.Bound}
	reference := m.Bound
	for _, c := range contestants {
		var values []float64
		for _, sample := range samples[c.Name] {
			if value, ok := sample[m.Name]; ok {
				values = append(values, value)
			}
		}
		if values == nil {
			continue
		}
		figure := Figure{c.Name, Quantile(values, 0.5), slices.Min(values), slices.Max(values), len(values)}
		row.Figures = append(row.Figures, figure)
		eligible := c.Name == m.Against || m.Against == "" && m.Bound == 0 && c.Name != Subject && !c.Aside
		if eligible && (row.Against == "" || m.ratio(figure.Median, reference) > 1) {
			row.Against, reference = c.Name, figure.Median
		}
	}
	own, ok := row.figure(Subject)
	if !ok || row.Against == "" && m.Bound == 0 {
		return row
	}
	ratio := m.ratio(own.Median, reference)
	if !math.IsInf(ratio, 0) && !math.IsNaN(ratio) {
		row.Ratio = &ratio
	}
	if m.Bound != 0 {
		row.Met = new(ratio >= 1)
	} else if m.Target != 0 {
		row.Met = new(ratio >= m.Target)
	}
	return row
}

// ratio says how many times better value is than reference.
func (m Metric) ratio(value, reference float64) float64 {
	if m.LowerIsBetter {
		return reference / value
	}
	return value / reference
}

func (r Row) figure(contestant string) (Figure, bool) {
	i := slices.IndexFunc(r.Figures, func(f Figure) bool { return f.Contestant == contestant })
	if i < 0 {
		return Figure{}, false
	}
	return r.Figures[i], true
}

// Quantile returns the value below which the fraction q of values lie,
// interpolating between neighbours. There must be at least one.
func Quantile[T ~int64 | ~float64](values []T, q float64) T {
	sorted := slices.Sorted(slices.Values(values))
	position := q * float64(len(sorted)-1)
	below, above := sorted[int(position)], sorted[int(math.Ceil(position))]
	return below + T(float64(above-below)*(position-math.Floor(position)))
}
