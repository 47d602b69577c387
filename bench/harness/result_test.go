package harness

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func resultOf(m Metric, figures map[string][]float64) Result {
	m.Name = "m"
	samples := map[string][]Sample{}
	for name, values := range figures {
		for _, value := range values {
			samples[name] = append(samples[name], Sample{"m": value})
		}
	}
	contestants := []Contestant{{Name: Subject}, {Name: "low"}, {Name: "high"}, {Name: "aside", Aside: true}}
	return summarise(Workload{ID: "W", Title: "a < b", Metrics: []Metric{m}, Contestants: contestants}, samples, nil)
}

var figures = map[string][]float64{Subject: {30, 1000, 40}, "low": {10}, "high": {15, 25}, "aside": {80}}

func TestRatioIsOfMediansAndAboveOneFavoursLockstep(t *testing.T) {
	for _, test := range []struct {
		metric  Metric
		against string
		ratio   float64
		met     bool
	}{
		{Metric{Target: 2}, "high", 2, true},
		{Metric{Target: 2.1}, "high", 2, false},
		{Metric{Target: 1, LowerIsBetter: true}, "low", 0.25, false},
		{Metric{Target: 1, Against: "aside"}, "aside", 0.5, false},
		{Metric{Bound: 20}, "", 2, true},
		{Metric{Bound: 20, LowerIsBetter: true}, "", 0.5, false},
	} {
		result := resultOf(test.metric, figures)
		if row := result.Rows[0]; row.Against != test.against || *result.Ratio != test.ratio || *row.Met != test.met {
			t.Errorf("%+v: ratio %v against %q, met %v", test.metric, *result.Ratio, row.Against, *row.Met)
		}
	}
}

func TestNoPeerMeansNoRatioAndNoVerdict(t *testing.T) {
	if result := resultOf(Metric{Target: 2}, map[string][]float64{Subject: {1}}); result.Ratio != nil || result.Rows[0].Met != nil {
		t.Errorf("got %+v", result)
	}
}

func TestZeroMeetsAnUpperBoundAndIsValidJSON(t *testing.T) {
	result := resultOf(Metric{Bound: 1, LowerIsBetter: true}, map[string][]float64{Subject: {0}})
	if _, err := json.Marshal(result); err != nil || !*result.Rows[0].Met {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestTableShowsSpreadRatioAndMisses(t *testing.T) {
	got := Markdown([]Result{resultOf(Metric{Unit: "/s", Target: 3}, map[string][]float64{Subject: {120_400, 108_000, 132_000}, "low": {48_149}})})
	if want := "| 120,000/s ±10% | low 48,100/s | 2.5×  | 3×     | **no** |"; !strings.Contains(got, want) {
		t.Errorf("want %s in\n%s", want, got)
	}
}

func TestChartIsWellFormedAndShowsEveryContestant(t *testing.T) {
	var svg bytes.Buffer
	testenv.Check(t, Chart(&svg, []Result{resultOf(Metric{}, figures)}))
	var chart struct {
		Texts []string `xml:"g>g>text"`
	}
	testenv.Check(t, xml.Unmarshal(svg.Bytes(), &chart))
	if got, want := strings.Join(chart.Texts, " "), "aside 80 Lockstep 40 high 20 low 10"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUnknownWorkloadIsRefused(t *testing.T) {
	all := []Workload{{ID: "L1"}, {ID: "J3"}}
	if chosen, err := Select(all, "j3, L1"); err != nil || len(chosen) != 2 || chosen[0].ID != "J3" {
		t.Errorf("got %v, %v", chosen, err)
	}
	if _, err := Select(all, "L1,L9"); err == nil || !strings.Contains(err.Error(), "L9") {
		t.Errorf("got %v", err)
	}
}
