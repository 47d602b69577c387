package store

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// lonelyCounts is how many counts in a row, a second apart, must find that a
// primary has lost its replicas before it carries on without. Its replica may
// have left to replace it, and then all that it accepts will be thrown away.
const lonelyCounts = 4

// A lineage is what the counts have found of a partition's primary.
type lineage struct {
	id     string // of its replication, when it last had a replica
	lonely int    // the counts since then
	known  string // the replication of the last count
}

// note takes in a primary's INFO, and reports whether writes must wait for a replica.
func (l *lineage) note(info map[string]string, sentinel bool) bool {
	id := info["master_replid"]
	// Sentinel names a deposed primary for a moment, also to a node that never saw its replica.
	if sentinel && l.id == "" && id != l.known && hadReplica(info) {
		l.id, l.lonely = id, 0
	}
	l.known = id
	if hasReplica(info) {
		l.id, l.lonely = id, 0
		return true
	}
	promoted := info["role"] == "master" && info["master_replid2"] == l.id
	if l.lonely++; promoted || l.lonely == lonelyCounts {
		l.id, l.lonely = "", 0
	}
	return l.id != ""
}

func hasReplica(info map[string]string) bool {
	for name, value := range info {
		if strings.HasPrefix(name, "slave") && strings.Contains(value, "state=online") {
			return true
		}
	}
	return false
}

// hadReplica reports whether a server has taken part in replication of late: by default, within an hour.
func hadReplica(info map[string]string) bool { return info["repl_backlog_active"] == "1" }

// countReplicas notes which partitions have a replica that can acknowledge writes.
func (s *Store) countReplicas(ctx context.Context, ps Partitions) (failed error) {
	byServer := map[redis.Cmdable][]*Partition{}
	for _, p := range ps {
		server, err := p.primary(ctx)
		if err != nil {
			return err
		}
		byServer[server] = append(byServer[server], p)
	}
	client, _ := s.Redis.(*redis.Client)
	sentinel, doubt := client != nil && client.Options().Addr == "FailoverClient", false
	for server, ps := range byServer {
		info, err := Info(ctx, server, "replication")
		if err != nil {
			failed = err
			continue
		}
		for _, p := range ps {
			p.replicated.Store(p.lineage.note(info, sentinel))
		}
		doubt = doubt || hadReplica(info) && !hasReplica(info)
	}
	if doubt {
		s.relocate(ctx)
	}
	return failed
}

// relocate has the client find out afresh who the primaries are. A client of
// Sentinel, which can miss the news of a failover, does so when it dials.
func (s *Store) relocate(ctx context.Context) {
	if cluster, ok := s.Redis.(*redis.ClusterClient); ok {
		cluster.ReloadState(ctx)
		return
	}
	conn := s.Redis.Subscribe(ctx) // the one way to get a connection that is not from the pool
	defer conn.Close()
	_ = conn.Ping(ctx)
}

func (s *Store) watchReplicas(ctx context.Context, ps Partitions) {
	for Sleep(ctx, time.Second) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		_ = s.countReplicas(ctx, ps) // the last count stands
		cancel()
	}
}
