package testenv

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// SentinelName is the name under which the sentinels know their primary.
const SentinelName = "main"

const sentinelConfig = `sentinel monitor %[1]s 127.0.0.1 %[2]d 2
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 2000
`

// Sentinel is a primary and its replicas, watched by three sentinels that begin
// a failover after one second of silence.
type Sentinel struct {
	Servers   []*Redis // the first one starts as the primary
	Sentinels []*Redis
}

// NewSentinel starts a [Sentinel] for this test. The arguments go to the data servers.
func NewSentinel(t testing.TB, replicas int, args ...string) *Sentinel {
	t.Helper()
	s, err := StartSentinel(replicas, args...)
	return own(t, s, err)
}

// StartSentinel starts a [Sentinel] and waits until it is able to fail over.
func StartSentinel(replicas int, args ...string) (*Sentinel, error) {
	s := &Sentinel{}
	if err := s.start(replicas, args); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Sentinel) start(replicas int, args []string) error {
	primary, err := StartRedis(args...)
	if err != nil {
		return err
	}
	s.Servers = append(s.Servers, primary)
	for range replicas {
		replica, err := StartReplica(primary, args...)
		if err != nil {
			return err
		}
		s.Servers = append(s.Servers, replica)
	}
	for range 3 {
		sentinel, err := startRedis(fmt.Sprintf(sentinelConfig, SentinelName, primary.port.Number), []string{"--sentinel"})
		if err != nil {
			return err
		}
		s.Sentinels = append(s.Sentinels, sentinel)
	}
	for _, sentinel := range s.Sentinels {
		if err := sentinel.process.Await("the sentinels to meet", func() bool {
			return sentinel.says(fmt.Sprintf("slaves=%d,sentinels=3", replicas), "INFO", "sentinel")
		}); err != nil {
			return err
		}
	}
	return nil
}

// Addrs returns the sentinels' addresses.
func (s *Sentinel) Addrs() []string { return addrs(s.Sentinels) }

// URL returns a redis+sentinel:// URL.
func (s *Sentinel) URL() string {
	return "redis+sentinel://" + strings.Join(s.Addrs(), ",") + "?master_name=" + SentinelName
}

// Client returns a new client that follows failovers and is closed when the test ends.
func (s *Sentinel) Client(t testing.TB) *redis.Client {
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: SentinelName, SentinelAddrs: s.Addrs(), ContextTimeoutEnabled: true,
	})
	t.Cleanup(func() { client.Close() })
	return client
}

// Primary returns the server that most sentinels name as the primary, or nil while they disagree.
func (s *Sentinel) Primary() *Redis {
	votes := map[string]int{}
	for _, sentinel := range s.Sentinels {
		if addr, _ := sentinel.Do("SENTINEL", "GET-MASTER-ADDR-BY-NAME", SentinelName).StringSlice(); len(addr) == 2 {
			votes[net.JoinHostPort(addr[0], addr[1])]++
		}
	}
	for _, r := range s.Servers {
		if votes[r.Addr] > len(s.Sentinels)/2 {
			return r
		}
	}
	return nil
}

// Failover kills the primary and waits until a replica has taken its place.
// It returns the killed server, which rejoins as a replica if restarted.
func (s *Sentinel) Failover() (killed *Redis, err error) {
	if killed = s.Primary(); killed == nil {
		return nil, errors.New("the sentinels agree on no primary")
	}
	killed.Kill()
	return killed, Await("the sentinels to promote a replica", func() bool {
		primary := s.Primary()
		return primary != nil && primary.IsPrimary()
	})
}

// Stop ends all servers and sentinels.
func (s *Sentinel) Stop() {
	stopAll(s.Sentinels)
	stopAll(s.Servers)
}

func addrs(servers []*Redis) []string {
	var addrs []string
	for _, r := range servers {
		addrs = append(addrs, r.Addr)
	}
	return addrs
}
