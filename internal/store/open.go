package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

const clusterPartitions = 16

// Partitions are all the partitions of a namespace, by index.
type Partitions []*Partition

// Of returns the partition of a key.
func (ps Partitions) Of(key string) *Partition {
	if len(ps) == 1 {
		return ps[0]
	}
	return ps[Bucket(key)%len(ps)]
}

// Partitioned reports whether the namespace is known by now to have several partitions.
func (s *Store) Partitioned() bool {
	ps := s.partitions.Load()
	return ps != nil && len(*ps) > 1 || s.config.Partitions > 1
}

// An opening is one try at [Store.Open], shared by all who wait for it.
type opening struct {
	done chan struct{}
	err  error
}

// Open returns the partitions. The first call that succeeds checks the servers
// and the stored format; later calls cost nothing.
func (s *Store) Open(ctx context.Context) (Partitions, error) {
	if ps := s.partitions.Load(); ps != nil {
		return *ps, nil
	}
	s.mu.Lock()
	o, first := s.opening, s.opening == nil
	if first {
		o = &opening{done: make(chan struct{})}
		s.opening = o
	}
	s.mu.Unlock()
	if first {
		s.Go(func(ctx context.Context) {
			if o.err = s.open(ctx); o.err != nil {
				s.mu.Lock()
				s.opening = nil
				s.mu.Unlock()
			}
			close(o.done)
		})
	}
	patient, cancel := context.WithTimeout(s.ctx, Patience)
	defer cancel()
	select {
	case <-o.done:
		if o.err != nil {
			return nil, o.err
		}
		return *s.partitions.Load(), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-patient.Done():
		return nil, s.failure(errNoAnswer)
	}
}

func (s *Store) open(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	if err := s.checkServers(ctx); err != nil {
		return err
	}
	count, err := s.partitionCount(ctx)
	if err != nil {
		return err
	}
	ps := make(Partitions, count)
	for i := range ps {
		ps[i] = newPartition(s, i, count)
	}
	if err := s.countReplicas(ctx, ps); err != nil {
		return s.failure(err)
	}
	s.partitions.Store(&ps)
	for _, p := range ps {
		p.start()
	}
	s.Go(func(ctx context.Context) { s.watchReplicas(ctx, ps) })
	s.Go(func(ctx context.Context) { s.sweep(ctx, ps) })
	return nil
}

// partitionCount returns the stored number of partitions, storing ours if there is none.
func (s *Store) partitionCount(ctx context.Context) (int, error) {
	count := cmp.Or(s.config.Partitions, 1)
	if _, ok := s.Redis.(*redis.ClusterClient); ok {
		count = cmp.Or(s.config.Partitions, clusterPartitions)
	}
	meta := newPartition(s, 0, count).Key(Meta)
	stored, err := s.Redis.HGet(ctx, meta, "format").Result()
	if errors.Is(err, redis.Nil) {
		if err = s.Redis.HSetNX(ctx, meta, "format", formatOf(count)).Err(); err == nil {
			stored, err = s.Redis.HGet(ctx, meta, "format").Result()
		}
	}
	if err != nil {
		return 0, s.failure(err)
	}
	if s.config.Partitions == 0 {
		_, rest, _ := strings.Cut(stored, "/")
		count = int((&Fields{rest}).Int())
	}
	if stored != formatOf(count) || count < 1 || count > MaxPartitions {
		return 0, s.formatError(stored, count)
	}
	return count, nil
}

func formatOf(partitions int) string { return fmt.Sprintf("%d/%d", Format, partitions) }

func (s *Store) formatError(stored string, partitions int) error {
	version, count, _ := strings.Cut(stored, "/")
	if version != fmt.Sprint(Format) {
		return fmt.Errorf("namespace %q is stored in format %q, and this release reads format %d", s.Namespace, version, Format)
	}
	return fmt.Errorf("namespace %q has %s partitions, not %d: their number cannot change", s.Namespace, count, partitions)
}

// OpenPatiently is [Store.Open] for background work: it waits while Redis is away.
func (s *Store) OpenPatiently(ctx context.Context) (Partitions, error) {
	for warned := false; ; warned = true {
		ps, err := s.Open(ctx)
		if !errors.Is(err, ErrUnavailable) {
			return ps, err
		}
		if !warned {
			s.Log.Warn("waiting for Redis", zap.Error(err))
		}
		if !Sleep(ctx, 250*time.Millisecond) {
			return nil, context.Cause(ctx)
		}
	}
}
