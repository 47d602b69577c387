package cron

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/cronexpr"
)

func TestSettlementAgreesWithAWalkOverTheTicks(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		times, err := cronexpr.Parse([]string{"* * * * * *", "@every 7s", "5,10 * * * * *"}[random.IntN(3)], "")
		if err != nil {
			t.Fatal(err)
		}
		r := record{
			from: time.Unix(1_800_000_000+random.Int64N(60), 0), planned: random.IntN(2) == 0,
			missed: []Missed{MissedLatest, MissedSkip, MissedAll}[random.IntN(3)], missedCap: 1 + random.IntN(4),
		}
		now := r.from.Add(time.Duration(random.IntN(1<<random.IntN(18))) * time.Millisecond)
		var due []time.Time
		next := r.next(times)
		for ; !next.After(now); next = times.Next(next) {
			due = append(due, next)
		}
		keep := map[Missed]int{MissedLatest: 1, MissedAll: r.missedCap}[r.missed]
		if r.missed == MissedSkip && len(due) > 0 && now.Sub(due[len(due)-1]) <= 5*time.Second {
			keep = 1
		}
		missed := max(len(due)-keep, 0)
		s := r.settle(times, now)
		if !s.next.Equal(next) || s.missed != missed || !slices.EqualFunc(s.run, due[missed:], time.Time.Equal) ||
			missed > 0 && !(s.firstMissed.Equal(due[0]) && s.lastMissed.Equal(due[missed-1])) {
			t.Fatalf("%+v at %v: got %+v of %v", r, now, s, due)
		}
	}
}
