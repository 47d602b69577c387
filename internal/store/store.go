// Package store is Lockstep's Redis layer: the layout of the keys, the Lua that
// makes every change of state, the batching of concurrent operations into one
// script call, and wake-ups.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

var (
	// ErrUnavailable means that Redis gave no answer in time. The operation may
	// still have happened.
	ErrUnavailable = errors.New("redis is unavailable")
	// ErrClosed means that the store has been closed.
	ErrClosed = errors.New("the locker is closed")
)

// Patience is how long an operation is tried before it fails with [ErrUnavailable].
const Patience = 5 * time.Second

// Config is what locking.Config says about Redis.
type Config struct {
	Namespace   string
	Node        string
	Partitions  int
	MinReplicas int
	Logger      *zap.Logger
}

// A Store is one node's access to a namespace.
type Store struct {
	Redis     redis.UniversalClient
	Namespace string
	Name      string // of the node, as configured
	Node      string // the name, and a suffix that no other store has
	Log       *zap.Logger

	config      Config
	channels    string // the prefix of pub/sub channels
	ids         atomic.Uint64
	partitions  atomic.Pointer[Partitions]
	hub         hub
	noFunctions atomic.Bool

	ctx    context.Context // ends when the store is closed
	cancel context.CancelFunc

	mu       sync.Mutex
	opening  *opening
	closed   bool
	routines sync.WaitGroup
}

var (
	validNamespace = regexp.MustCompile(`^[\p{L}\p{N}_.:-]{1,100}$`)
	notInNodeName  = regexp.MustCompile(`[^\p{L}\p{N}_.-]`)
)

// New checks config. It does not reach Redis before the first operation.
func New(rdb redis.UniversalClient, config Config) (*Store, error) {
	config.Namespace = cmp.Or(config.Namespace, "lockstep")
	_, ring := rdb.(*redis.Ring)
	switch {
	case rdb == nil || reflect.ValueOf(rdb).Kind() == reflect.Pointer && reflect.ValueOf(rdb).IsNil():
		return nil, errors.New("no Redis client is given")
	case ring:
		return nil, errors.New("a redis.Ring moves keys between servers without their data: use one server, Sentinel or Cluster")
	case !validNamespace.MatchString(config.Namespace):
		return nil, fmt.Errorf("namespace %q must be up to 100 letters, digits and _ . : -", config.Namespace)
	case config.Partitions < 0 || config.Partitions > MaxPartitions:
		return nil, fmt.Errorf("partitions must be 1 to %d, not %d", MaxPartitions, config.Partitions)
	case config.MinReplicas < 0:
		return nil, fmt.Errorf("the least number of replicas cannot be %d", config.MinReplicas)
	}
	host, _ := os.Hostname()
	s := &Store{
		Redis:     rdb,
		Namespace: config.Namespace,
		Name:      notInNodeName.ReplaceAllString(cmp.Or(config.Node, host, "node"), "_"),
		Log:       cmp.Or(config.Logger, zap.NewNop()),
		config:    config,
		channels:  config.Namespace + ":",
	}
	s.Node = s.Name + "~" + strings.ToLower(rand.Text()[:10])
	s.hub.store = s
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

// NewID returns an ID for a hold. Lua finds the node to wake from it.
func (s *Store) NewID() string { return s.Node + "." + strconv.FormatUint(s.ids.Add(1), 36) }

// NodeOf returns the node that made a hold's ID.
func NodeOf(hold string) string { return hold[:max(strings.LastIndexByte(hold, '.'), 0)] }

// Go runs work in a goroutine that [Store.Close] cancels and waits for.
// It does nothing once the store is closed.
func (s *Store) Go(work func(ctx context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.routines.Go(func() { work(s.ctx) })
	}
}

// Close gives operations that are under way a moment to arrive, and stops all
// background work. It leaves the Redis client open.
func (s *Store) Close() {
	if ps := s.partitions.Load(); ps != nil {
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		for _, p := range *ps {
			p.drain(ctx)
		}
	}
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.cancel()
	s.routines.Wait()
}

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
