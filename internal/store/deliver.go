package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// replicaWait is how long one WAIT lasts.
const replicaWait = 500 * time.Millisecond

var (
	errNoAnswer     = errors.New("no answer in time")
	errUnreplicated = errors.New("too few replicas have acknowledged the write")
)

// deliver sends a batch until it has an answer or its time is up.
func (p *Partition) deliver(ctx context.Context, b *batch, sender, sequence string) {
	ctx = deadlined{ctx, b.expires}
	for pause := 5 * time.Millisecond; !b.ended.Load(); pause = min(2*pause, 200*time.Millisecond) {
		replies, err := p.run(ctx, b, sender, sequence)
		if failing := err != nil && transient(err); failing != p.failing.Load() {
			p.failing.Store(failing)
		}
		if err == nil {
			b.end(replies, nil)
			return
		}
		if !transient(err) {
			b.end(nil, p.failure(err))
			return
		}
		b.cause.Store(&err)
		if cluster, ok := p.Store.Redis.(*redis.ClusterClient); ok {
			cluster.ReloadState(ctx)
		}
		if !Sleep(ctx, pause) {
			b.end(nil, ErrClosed) // close may look for it after it has left inFlight
			return
		}
	}
}

// deadlined gives go-redis a deadline for its reads without the cost of a timer.
type deadlined struct {
	context.Context
	at time.Time
}

func (d deadlined) Deadline() (time.Time, bool) { return d.at, true }

// Once runs operations that are safe to repeat, in one try and apart from the
// queue, so that nothing stuck there holds them up.
func (p *Partition) Once(ctx context.Context, ops []Op) ([]string, error) {
	var b batch
	for _, op := range ops {
		b.add(op)
	}
	replies, err := p.run(ctx, &b, "", "")
	if err != nil {
		return nil, p.failure(err)
	}
	return replies, nil
}

// Replicas returns how many replicas must have a write before it counts.
func (p *Partition) Replicas() int {
	if p.Store.config.MinReplicas == 0 && p.replicated.Load() {
		return 1
	}
	return p.Store.config.MinReplicas
}

func (p *Partition) run(ctx context.Context, b *batch, sender, sequence string) ([]string, error) {
	s := lockScript
	if b.full {
		s = fullScript
	}
	// Pointers, because putting a string in an interface allocates.
	args := make([]any, 0, 7+len(s.tables)+len(b.args))
	args = append(args, nil, nil, len(s.tables))
	for i := range s.tables {
		args = append(args, &p.keys[i])
	}
	args = append(args, &p.format, &p.Store.channels, sender, sequence)
	for i := range b.args {
		args = append(args, &b.args[i])
	}
	result, err := p.invoke(ctx, s, args)
	if err != nil {
		return nil, err
	}
	replies := strings.Split(result[0], "\x1e")
	if len(replies) != b.ops {
		return nil, fmt.Errorf("%d replies came for %d operations", len(replies), b.ops)
	}
	return append(replies, result[1:]...), nil
}

// eval runs a script command and, on the same connection, waits for the replicas.
func (p *Partition) eval(ctx context.Context, args []any) ([]string, error) {
	cmd := redis.NewStringSliceCmd(ctx, args...)
	cmd.SetFirstKeyPos(3)
	replicas := p.Replicas()
	if replicas == 0 {
		err := p.Store.Redis.Process(ctx, cmd)
		return cmd.Val(), err
	}
	server, err := p.primary(ctx)
	if err != nil {
		return nil, err
	}
	pipe := server.Pipeline()
	_ = pipe.Process(ctx, cmd) // only queues it
	wait := pipe.Do(ctx, "wait", replicas, replicaWait.Milliseconds())
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	if acknowledged, _ := wait.Int(); acknowledged < replicas {
		return nil, errUnreplicated
	}
	return cmd.Val(), nil
}

func (p *Partition) primary(ctx context.Context) (redis.Cmdable, error) {
	if cluster, ok := p.Store.Redis.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, p.keys[0])
	}
	return p.Store.Redis, nil
}

// transient reports whether a command that failed with err may succeed later.
func transient(err error) bool {
	var refusal redis.Error
	if !errors.As(err, &refusal) {
		return !errors.Is(err, redis.ErrClosed)
	}
	return slices.ContainsFunc([]string{
		"LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED ", "ASK ", "BUSY", "NOREPLICAS",
		"UNBLOCKED", "MISCONF", "max number of clients", "WAIT cannot be used",
	}, func(text string) bool { return strings.Contains(refusal.Error(), text) })
}

func (p *Partition) failure(err error) error {
	if _, stored, ok := strings.Cut(err.Error(), "FORMAT "); ok {
		return p.Store.formatError(stored, len(*p.Store.partitions.Load()))
	}
	return p.Store.failure(err)
}

func (s *Store) failure(err error) error {
	switch {
	case s.ctx.Err() != nil:
		return ErrClosed
	case transient(err) || errors.Is(err, redis.ErrClosed):
		// Not wrapped: a timeout in here must not look like the caller's own.
		return fmt.Errorf("%w: %v", ErrUnavailable, err)
	}
	return fmt.Errorf("redis refused: %w", err)
}

// ReadError explains the error of a command that was sent on [Store.Redis] with ctx.
func (s *Store) ReadError(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return s.failure(err)
}
