package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// Read sends the commands that queue adds to the partition's primary in one round
// trip, and returns that server's time just after them. No command may reply nil.
func (p *Partition) Read(ctx context.Context, queue func(redis.Pipeliner)) (time.Time, error) {
	server, err := p.primary(ctx)
	if err != nil {
		return time.Time{}, p.Store.ReadError(ctx, err)
	}
	pipe := server.Pipeline()
	queue(pipe)
	now := pipe.Time(ctx)
	if _, err = pipe.Exec(ctx); redis.HasErrorPrefix(err, "MOVED ") {
		if cluster, ok := p.Store.Redis.(*redis.ClusterClient); ok {
			cluster.ReloadState(ctx)
		}
	}
	return now.Val(), p.Store.ReadError(ctx, err)
}
