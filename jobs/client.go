package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// submitChunk is how many jobs of one call are sent at once. A partition's share
// of them is one script, and they go one after another, which keeps the jobs in order.
const (
	submitChunk = 400
	submitBytes = 2 << 20
)

// A Client enqueues, awaits and manages the jobs of a locker's namespace.
// It is safe for concurrent use, and ends with the locker.
type Client struct {
	locker *locking.Locker
	store  *store.Store
	hooks  []Hook
}

// A Hook sees each job before it is sent, and may add to its baggage.
type Hook func(context.Context, *Submission)

// NewClient returns a client of the locker's namespace.
// It panics on a quorum locker, since a job lives on one server with its keys.
func NewClient(locker *locking.Locker, hooks ...Hook) *Client {
	if locker.IsQuorum() {
		panic("jobs: a quorum locker cannot hold jobs: use locking.New")
	}
	return &Client{locker: locker, store: locker.Store(), hooks: hooks}
}

// Locker returns the locker that the client was made with.
func (c *Client) Locker() *locking.Locker { return c.locker }

// Prepare runs the client's hooks on jobs that will be sent later, by [Client.Send].
func (c *Client) Prepare(ctx context.Context, submissions []Submission) {
	for _, hook := range c.hooks {
		for i := range submissions {
			hook(ctx, &submissions[i])
		}
	}
}

// Submit implements [Enqueuer].
func (c *Client) Submit(ctx context.Context, submissions []Submission) ([]ID, error) {
	c.Prepare(ctx, submissions)
	return c.Send(ctx, submissions)
}

// Send is [Client.Submit] without the hooks. After an error, the IDs of the jobs
// that may not have been added are empty. Sending a submission again is safe.
func (c *Client) Send(ctx context.Context, submissions []Submission) ([]ID, error) {
	ids := make([]ID, len(submissions))
	if len(submissions) == 0 {
		return ids, nil
	}
	partitions, err := c.store.Open(ctx)
	for from, to := 0, 0; from < len(submissions) && err == nil; from = to {
		for bytes := 0; to < len(submissions) && to-from < submitChunk && bytes < submitBytes; to++ {
			bytes += len(submissions[to].Args)
		}
		if err = context.Cause(ctx); err == nil {
			err = send(ctx, partitions, submissions[from:to], ids[from:to])
		}
	}
	if err != nil {
		return ids, fmt.Errorf("enqueue %s: %w", submissions[0].Kind, err)
	}
	return ids, nil
}

func send(ctx context.Context, partitions store.Partitions, submissions []Submission, ids []ID) (failed error) {
	var room [1]store.Routed
	routed := room[:0]
	for i := range submissions {
		home := submissions[i].ID.Home(partitions)
		routed = append(routed, store.Routed{Partition: home, Op: submissions[i].Op(home)})
	}
	store.SendEach(routed)
	for i := range routed {
		switch reply, err := routed[i].Call.Wait(ctx); {
		case err != nil:
			failed = cmp.Or(failed, err)
		case reply == " full":
			failed = cmp.Or(failed, ErrFull)
		case reply == "":
			ids[i] = submissions[i].ID
		default:
			ids[i] = ID(store.Unescape(reply))
		}
	}
	return failed
}

// Forget lets Redis forget the IDs of submissions with Remember set.
func (c *Client) Forget(ctx context.Context, ids []ID) error {
	_, err := c.each(ctx, "intake.forget", ids)
	return err
}

// each runs an operation on each of some jobs, and returns the replies.
func (c *Client) each(ctx context.Context, op string, ids []ID, args ...string) ([]string, error) {
	partitions, err := c.store.Open(ctx)
	if err != nil {
		return nil, err
	}
	var replies []string
	for chunk := range slices.Chunk(ids, 100) {
		routed := make([]store.Routed, len(chunk))
		for i, id := range chunk {
			routed[i] = store.Routed{Partition: id.Home(partitions), Op: append(store.Op{op, id.field()}, args...)}
		}
		store.SendEach(routed)
		for _, r := range routed {
			reply, err := r.Call.Wait(ctx)
			if err != nil {
				return replies, err
			}
			replies = append(replies, reply)
		}
	}
	return replies, nil
}

// Exist reports for each ID whether Redis still has the job, in any state, or remembers its ID.
func (c *Client) Exist(ctx context.Context, ids []ID) ([]bool, error) {
	replies, err := c.each(ctx, "intake.known", ids)
	if err != nil {
		return nil, err
	}
	exist := make([]bool, len(ids))
	for i, reply := range replies {
		exist[i] = reply != ""
	}
	return exist, nil
}
