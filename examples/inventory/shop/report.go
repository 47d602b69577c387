package shop

import (
	"context"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// Report counts the stock. Give it a schedule with app.Cron on every replica: each tick runs on one of them.
var Report = jobs.Definition[jobs.None, jobs.None]{Name: "inventory.report"}

// Report stores the units in stock at a tick, and logs them.
func (s *Shop) Report(ctx context.Context, tx *Tx, job *jobs.Job[jobs.None]) (jobs.None, error) {
	var units int64
	tx.AfterCommit(func(context.Context) { s.log.Info("stock report", zap.Int64("units", units)) })
	return nil, tx.SQL.QueryRowContext(ctx,
		"INSERT INTO reports (tick, units) SELECT CAST($1 AS bigint), coalesce(sum(quantity), 0) FROM stock RETURNING units",
		job.Tick.Unix()).Scan(&units)
}
