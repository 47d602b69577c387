package doctor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/internal/store"
)

// servers checks each primary. One that could evict keys has been refused at the connection.
func (e *exam) servers(ctx context.Context) error {
	s := e.client.Locker().Store()
	partitions, err := s.Open(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	if e.now, err = partitions[0].Read(ctx, func(redis.Pipeliner) {}); err != nil {
		return err
	}
	trip := time.Since(began)
	e.skew = began.Add(trip / 2).Sub(e.now)
	if e.file.Redis.URL.Reveal() == config.Embedded {
		e.add(OK, "redis", "The embedded engine answers. It serves this machine only.")
		e.add(OK, "persistence", "It keeps its data in %s.", e.file.DataDir)
		return nil
	}
	var mu sync.Mutex
	infos := map[string]map[string]string{}
	err = s.EachPrimary(ctx, func(ctx context.Context, server redis.Cmdable) error {
		info, err := store.Info(ctx, server, "default")
		name := "Redis"
		if client, ok := server.(*redis.Client); ok && info["cluster_enabled"] == "1" {
			name += " at " + client.Options().Addr
		}
		mu.Lock()
		defer mu.Unlock()
		infos[name] = info
		return s.ReadError(ctx, err)
	})
	for _, name := range slices.Sorted(maps.Keys(infos)) {
		e.server(name, infos[name], trip)
	}
	return err
}

func (e *exam) server(name string, info map[string]string, trip time.Duration) {
	if len(info) == 0 {
		e.add(Warning, "redis", "%s answers, but does not allow INFO: its eviction policy, persistence and replicas are unknown.", name)
		return
	}
	replicas := 0
	for field, value := range info {
		if strings.HasPrefix(field, "slave") && strings.Contains(value, "state=online") {
			replicas++
		}
	}
	switch {
	case info["role"] == "slave":
		e.add(Problem, "redis", "%s is a replica, which takes no writes: name its primary in redis.url.", name)
	case replicas < e.file.Redis.MinReplicas:
		e.add(Problem, "redis", "%s has %d replicas, and min_replicas asks for %d.", name, replicas, e.file.Redis.MinReplicas)
	default:
		e.add(OK, "redis", "%s answers in %v. Version: %s. Replicas: %d.",
			name, trip.Round(10*time.Microsecond), cmp.Or(info["valkey_version"], info["redis_version"]), replicas)
	}

	switch {
	case info["aof_last_write_status"] == "err" || info["rdb_last_bgsave_status"] == "err":
		e.add(Problem, "persistence", "%s could not write to its disk, and may refuse writes: see its log.", name)
	case info["aof_enabled"] == "1":
		e.add(OK, "persistence", "%s has appendonly on.", name)
	default:
		e.add(Warning, "persistence", "%s has appendonly off: a restart loses the jobs accepted since its last snapshot.", name)
	}

	used, _ := strconv.ParseFloat(info["used_memory"], 64)
	limit, _ := strconv.ParseFloat(info["maxmemory"], 64) // 0 if it has none, or will not tell
	switch {
	case limit > 0 && used >= limit:
		e.add(Problem, "memory", "%s is at its maxmemory of %s, and refuses new jobs.", name, info["maxmemory_human"])
	case limit > 0 && used > 0.8*limit:
		e.add(Warning, "memory", "%s uses %.0f%% of its maxmemory. When full, it refuses new jobs.", name, 100*used/limit)
	default:
		e.add(OK, "memory", "%s uses %s, and evicts none of Lockstep's keys.", name, info["used_memory_human"])
	}
}
