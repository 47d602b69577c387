package app

import (
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/internal/redisurl"
)

// Validate finds what would stop a node from starting on a loaded file, short of
// reaching Redis. It logs the warnings that the node would.
func Validate(file *config.File, log *zap.Logger) error {
	if url := file.Redis.URL.Reveal(); url != config.Embedded {
		rdb, err := redisurl.Open(url)
		if err != nil {
			return err
		}
		_ = rdb.Close() // it has not connected
	}
	_, err := newPlan(file, "node", nil, nil, log)
	return err
}
