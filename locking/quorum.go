package locking

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/internal/store"
)

const (
	// silence is how long a server may leave calls unanswered before nobody waits for it.
	silence = 250 * time.Millisecond
	// backlog is how many calls a silent server may have before it is asked no more.
	backlog = 1024
)

var errOnlyExclusive = fmt.Errorf("%w: quorum locks are exclusive, with no shared holds or permits", errors.ErrUnsupported)

// NewQuorum returns a locker whose holds need a majority of three or more
// independent Redis servers (RedLock). The clients stay the caller's.
//
// Its locks are exclusive, unordered and unfenced: waiters retry at random, and
// every token is 0. Jobs and inspection refuse it.
func NewQuorum(clients []redis.UniversalClient, config Config) (*Locker, error) {
	if len(clients) < 3 {
		return nil, fmt.Errorf("locking: a quorum needs at least 3 servers, not %d", len(clients))
	}
	if config.Partitions != 0 && config.Partitions != 1 {
		return nil, fmt.Errorf("locking: a quorum has one partition on each server, not %d", config.Partitions)
	}
	config.Partitions = 1
	var first *Locker
	q := &quorum{majority: len(clients)/2 + 1}
	for i, client := range clients {
		l, err := New(client, config)
		if err != nil {
			return nil, err
		}
		if j := slices.IndexFunc(clients[:i], func(other redis.UniversalClient) bool { return sameServer(client, other) }); j >= 0 {
			return nil, fmt.Errorf("locking: clients %d and %d of the quorum reach the same server", j+1, i+1)
		}
		if i == 0 {
			first = l
		}
		q.servers = append(q.servers, &server{store: l.store})
	}
	first.quorum = q
	return first, nil
}

func sameServer(a, b redis.UniversalClient) bool {
	x, plain := a.(*redis.Client)
	if y, both := b.(*redis.Client); plain && both && strings.ContainsAny(x.Options().Addr, ":/") { // a Sentinel client has no address
		return x.Options().Addr == y.Options().Addr
	}
	return a == b
}

// IsQuorum reports whether the locker was made by [NewQuorum].
func (l *Locker) IsQuorum() bool { return l.quorum != nil }

type quorum struct {
	servers  []*server
	majority int
	opened   atomic.Bool
}

// spare is how many servers a majority can do without.
func (q *quorum) spare() int { return len(q.servers) - q.majority }

// open returns once a majority of the servers has been checked. It gives the rest
// a moment, so that the first holds stand on them too, and then goes on trying them.
func (q *quorum) open(ctx context.Context) error {
	if q.opened.Load() {
		return nil
	}
	results := make(chan error, len(q.servers))
	for _, s := range q.servers {
		go func() { results <- s.open(ctx) }()
	}
	if err := q.await(ctx, results, len(q.servers)); err != nil {
		return err
	}
	for until := time.Now().Add(silence); time.Now().Before(until); time.Sleep(time.Millisecond) {
		if !slices.ContainsFunc(q.servers, func(s *server) bool { return s.partition.Load() == nil }) {
			break
		}
	}
	if q.opened.CompareAndSwap(false, true) {
		for i, s := range q.servers {
			s.store.Go(func(ctx context.Context) { s.join(ctx, i+1) })
		}
	}
	return nil
}

// await returns nil once a majority has succeeded, and an error once the results to come cannot make one.
func (q *quorum) await(ctx context.Context, results <-chan error, coming int) error {
	for succeeded := 0; succeeded < q.majority; {
		select {
		case err := <-results:
			if coming--; err == nil {
				succeeded++
			} else if succeeded+coming < q.majority {
				return q.tooFew(err)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (q *quorum) tooFew(cause error) error {
	return fmt.Errorf("no majority of the %d servers: %w", len(q.servers), cause)
}

func (q *quorum) close() {
	var group sync.WaitGroup
	for _, s := range q.servers {
		group.Go(s.store.Close)
	}
	group.Wait()
}

// A server is one member of a quorum.
type server struct {
	store     *store.Store
	partition atomic.Pointer[store.Partition] // nil until the server has been checked

	mu      sync.Mutex
	pending int       // calls without a result
	heard   time.Time // of the last answer, or of the first call after a quiet time
	failing bool      // the last result was an error
}

func (s *server) open(ctx context.Context) error {
	partitions, err := s.store.Open(ctx)
	if err == nil {
		s.partition.Store(partitions[0])
	}
	return err
}

// join opens the server when it comes up.
func (s *server) join(ctx context.Context, number int) {
	err := s.open(ctx)
	if err != nil && ctx.Err() == nil {
		s.store.Log.Warn("The quorum goes on without a server", zap.Int("server", number), zap.Error(err))
	}
	for err != nil && store.Sleep(ctx, time.Second) {
		err = s.open(ctx)
	}
}

// expect counts a call that [server.result] will wait for.
func (s *server) expect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending++; s.pending == 1 && !s.failing {
		s.heard = time.Now()
	}
}

// result waits for a call, which takes at most [store.Patience].
func (s *server) result(call store.Call) (string, error) {
	reply, err := call.Wait(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending--
	if s.failing = err != nil; !s.failing {
		s.heard = time.Now()
	}
	return reply, err
}

// silentWith reports whether the server has stopped answering, and has at least so many calls.
func (s *server) silentWith(calls int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending >= calls && time.Since(s.heard) > silence
}
