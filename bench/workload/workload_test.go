package workload

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
	"github.com/lockstep-scheduler/lockstep/bench/harness"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
)

func TestMain(m *testing.M) {
	harness.Serve(All())
	testenv.Main(m)
}

func TestEveryContestantFinishesEveryWorkloadInSmall(t *testing.T) {
	testenv.SharedRedis(t) // these skip if a server is not installed
	sqlenv.Postgres(t)
	t.Setenv("GORACE", "atexit_sleep_ms=0") // or each cell lingers for a second
	runner := harness.Runner{Options: harness.Options{Rounds: 1, Scale: 0.005}, Progress: t.Output()}
	defer runner.Close()
	for _, w := range All() {
		t.Run(w.ID, func(t *testing.T) {
			w.Limit = testenv.Patience
			result, err := runner.Run(t.Context(), w)
			testenv.Check(t, err)
			if result.Failures != nil || slices.ContainsFunc(result.Rows, func(row harness.Row) bool { return row.Figures == nil }) {
				t.Errorf("got %+v", result)
			}
		})
	}
}

func TestLockThatExcludesNobodyIsCaught(t *testing.T) {
	open := func(context.Context, string) (func() error, error) { return nil, nil }
	if err := checkExclusion(t.Context(), open, open, []string{"a"}); !errors.Is(err, errOverlap) {
		t.Errorf("got %v", err)
	}
}

func TestLedgerCatchesLostRepeatedAndOverlappingJobs(t *testing.T) {
	jobs := []contestant.Job{{N: 0, Key: "a"}, {N: 1, Key: "a"}}
	for want, play := range map[string]func(*ledger){
		"job 1 ran 0 times": func(*ledger) {},
		"job 0 ran 2 times": func(l *ledger) { l.run(jobs[0], 0); l.run(jobs[1], 0) },
		errOverlap.Error():  func(l *ledger) { l.entries[0].key.Store(true); l.run(jobs[1], 0) },
	} {
		l := newLedger(jobs)
		l.run(jobs[0], 0)
		play(l)
		if _, err := l.close(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTillCatchesAnOrderDeductedTwice(t *testing.T) {
	conn, err := pgx.Connect(t.Context(), sqlenv.Postgres(t))
	testenv.Check(t, err)
	defer conn.Close(t.Context())
	orders := []contestant.Order{{N: 1, SKUs: []int{7, 3}}}
	till, err := newTill(t.Context(), conn, orders)
	testenv.Check(t, err)
	for times, passes := range []bool{false, true, false} {
		if err := till.audit(t.Context(), conn); (err == nil) != passes {
			t.Errorf("after %d deductions the audit gave %v", times, err)
		}
		testenv.Check(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error { return till.Deduct(t.Context(), tx, orders, false) }))
	}
}

func TestPaddedArgumentsHaveAHundredBytes(t *testing.T) {
	if encoded, _ := json.Marshal(paddedJob(9)); len(encoded) != 100 {
		t.Errorf("%s has %d", encoded, len(encoded))
	}
}
