package store

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// EachPrimary calls visit for every primary, on a cluster concurrently.
func (s *Store) EachPrimary(ctx context.Context, visit func(context.Context, redis.Cmdable) error) error {
	if cluster, ok := s.Redis.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, c *redis.Client) error { return visit(ctx, c) })
	}
	return visit(ctx, s.Redis)
}

// Info returns the fields of a section of INFO. A server that will not tell has none.
func Info(ctx context.Context, server redis.Cmdable, section string) (map[string]string, error) {
	text, err := server.Info(ctx, section).Result()
	if err != nil && !redis.HasErrorPrefix(err, "NOPERM") && !redis.HasErrorPrefix(err, "unknown") && !redis.HasErrorPrefix(err, "section") {
		return nil, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}

// checkServers refuses a server that may evict our keys, and warns of one that does not persist.
func (s *Store) checkServers(ctx context.Context) error {
	var evicts atomic.Value
	var forgets atomic.Bool
	err := s.EachPrimary(ctx, func(ctx context.Context, server redis.Cmdable) error {
		memory, err := Info(ctx, server, "memory")
		if err != nil {
			return err
		}
		// No key of ours has a TTL, so the volatile policies spare them.
		if policy := memory["maxmemory_policy"]; strings.HasPrefix(policy, "allkeys") {
			evicts.Store(policy)
		}
		persistence, err := Info(ctx, server, "persistence")
		if persistence["aof_enabled"] == "0" {
			forgets.Store(true)
		}
		return err
	})
	if policy := evicts.Load(); policy != nil {
		return fmt.Errorf("redis has maxmemory-policy %s, which can delete locks and jobs: set it to noeviction", policy)
	}
	if err != nil {
		return s.failure(err)
	}
	if forgets.Load() {
		s.Log.Warn("Redis has appendonly off: a restart loses the jobs accepted since its last snapshot")
	}
	return nil
}

// sweep removes what dead nodes have left, a little at a time.
func (s *Store) sweep(ctx context.Context, ps Partitions) {
	for Sleep(ctx, 5*time.Second) {
		for _, p := range ps {
			for reply := "more"; reply == "more"; {
				reply, _ = p.Do(ctx, "upkeep.sweep")
			}
		}
	}
}
