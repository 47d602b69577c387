// Package harness runs workloads side by side and reports on them.
//
// A cell is one contestant's turn at one workload. It runs in a process of its
// own against a new Redis, so it inherits no heap, goroutines or data, and can
// be killed if it stalls.
package harness

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
)

// Subject is the name of the contestant that the others are compared with.
const Subject = "Lockstep"

// A Workload is one task that several contestants perform.
type Workload struct {
	ID, Title string
	// Note tells readers of the report what they need to judge the figures.
	Note        string
	Contestants []Contestant
	// Metrics are the report's rows. The first is the headline.
	Metrics []Metric
	// Delay is added to each round trip to Redis and PostgreSQL.
	Delay time.Duration
	// Limit bounds one cell. The default is 15 s.
	Limit time.Duration
}

// A Contestant performs a workload and checks its own result.
type Contestant struct {
	Name string
	// Aside keeps a peer out of "the best peer". A metric can still name it.
	Aside bool
	// Once runs a slow contestant in the first round only.
	Once bool
	// Postgres, if set, gets the cell an empty database. Contestants with the same pointer share a server.
	Postgres *sqlenv.Config
	Run      func(context.Context, *Cell) (Sample, error)
}

// A Sample is what one cell measured, by metric name.
type Sample map[string]float64

// A Metric says how to judge one figure of the samples.
type Metric struct {
	Name, Unit    string
	LowerIsBetter bool
	// Against names the peer to compare with. The default is the best one.
	Against string
	// Target is the least ratio to that peer. Ratios above 1 always favour Lockstep.
	Target float64
	// Bound, in place of Target, is the worst value allowed.
	Bound float64
}

// Select returns the workloads named in a comma-separated list, or all if it is empty.
func Select(all []Workload, list string) ([]Workload, error) {
	var chosen []Workload
	for _, id := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		i := slices.IndexFunc(all, func(w Workload) bool { return strings.EqualFold(w.ID, id) })
		if i < 0 {
			return nil, fmt.Errorf("no workload is named %q; -list shows them all", id)
		}
		chosen = append(chosen, all[i])
	}
	if chosen == nil {
		return all, nil
	}
	return chosen, nil
}
