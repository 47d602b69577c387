package testenv

import (
	"fmt"
	"testing"
)

// NewReplica starts a replica of primary for this test.
func NewReplica(t testing.TB, primary *Redis, args ...string) *Redis {
	t.Helper()
	r, err := StartReplica(primary, args...)
	return own(t, r, err)
}

// StartReplica starts a replica of primary and waits until the primary streams to it.
func StartReplica(primary *Redis, args ...string) (*Redis, error) {
	r, err := startRedis(fmt.Sprintf("%sreplicaof 127.0.0.1 %d\n", serverConfig, primary.port.Number), args)
	if err != nil {
		return nil, err
	}
	if err := r.process.Await("the replica to be in step", func() bool { return r.follows(primary) }); err != nil {
		r.Stop()
		return nil, err
	}
	return r, nil
}

// IsPrimary reports whether the server runs and takes itself for a primary.
func (r *Redis) IsPrimary() bool { return r.says("role:master", "INFO", "replication") }

func (r *Redis) follows(primary *Redis) bool {
	return r.says("master_link_status:up", "INFO", "replication") &&
		primary.says(fmt.Sprintf("port=%d,state=online", r.port.Number), "INFO", "replication")
}

func stopAll(servers []*Redis) {
	for _, r := range servers {
		r.Stop()
	}
}
