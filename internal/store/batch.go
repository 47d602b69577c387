package store

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"
)

// A batch stops taking operations at either of these sizes, which keep a script short.
const (
	batchWeight = 256
	batchBytes  = 1 << 20
)

// An Op is an operation of a Lua module: its name, 'module.op', then its arguments.
type Op []string

// A batch is the operations that share one script call.
type batch struct {
	args   []string
	ops    int
	weight int
	bytes  int
	full   bool // needs fullScript

	expires time.Time
	timer   *time.Timer
	cause   atomic.Pointer[error] // why the last try failed
	ended   atomic.Bool
	done    chan struct{}
	replies []string // one for each operation, then the attached texts
	err     error
}

func (b *batch) add(op Op) {
	b.args = append(b.args, op...)
	b.ops++
	b.weight++
	b.full = b.full || !lockScript.has(op[0])
	for _, arg := range op {
		b.bytes += len(arg)
	}
	if len(op) > 2 && len(op[2]) > 64 && lockScript.has(op[0]) {
		b.weight += strings.Count(op[2], " ") / 2 // a request with many keys
	}
}

func (b *batch) hasRoom() bool {
	return b.weight < batchWeight && b.bytes < batchBytes && !b.ended.Load()
}

// end settles the batch, unless it has been settled already.
func (b *batch) end(replies []string, err error) {
	if b.ended.CompareAndSwap(false, true) {
		b.replies, b.err = replies, err
		close(b.done)
	}
}

// A Call is an operation that has been queued.
type Call struct {
	batch *batch
	index int
}

// Done is closed once the call has a result, within [Patience].
func (c Call) Done() <-chan struct{} { return c.batch.done }

// Wait returns the operation's reply. If ctx ends first, the operation still goes ahead.
func (c Call) Wait(ctx context.Context) (string, error) {
	if cancelled := ctx.Done(); cancelled == nil {
		<-c.batch.done
	} else {
		select {
		case <-c.batch.done:
		case <-cancelled:
			return "", context.Cause(ctx)
		}
	}
	if c.batch.err != nil {
		return "", c.batch.err
	}
	return checked(c.batch.replies[c.index])
}

// Err waits for the call, and returns the error that its whole batch failed with.
func (c Call) Err() error {
	<-c.batch.done
	return c.batch.err
}

// Attached returns a text that came with the replies, counted from 1, or "" if the batch had to be resent.
func (c Call) Attached(n int) string {
	if i := c.batch.ops + n - 1; i < len(c.batch.replies) {
		return c.batch.replies[i]
	}
	return ""
}

// Plus returns the call of the operation n places on in the same [Partition.SendAll].
func (c Call) Plus(n int) Call { return Call{c.batch, c.index + n} }

// Failed reports whether a reply from [Partition.Once] is an error.
func Failed(reply string) bool { return strings.HasPrefix(reply, "\x15") }

func checked(reply string) (string, error) {
	if Failed(reply) {
		return "", errors.New("the script failed: " + reply[1:])
	}
	return reply, nil
}
