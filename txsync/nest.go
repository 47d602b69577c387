package txsync

import (
	"context"
	"fmt"
	"slices"
	"strconv"
)

// nest runs work inside the transaction.
func (t *transaction) nest(ctx context.Context, o options, work func(context.Context, *transaction) error) (err error) {
	if o.isolation > t.level {
		return fmt.Errorf("a transaction at %v cannot join one at %v", o.isolation, t.level)
	}
	p, err := t.save(ctx, o.savepoint)
	if err != nil {
		return err
	}
	err = errAbandoned // stands if work does not return
	defer func() {
		var undone []callback
		undone, err = t.restore(p, err)
		call(context.WithoutCancel(ctx), undone, false)
	}()
	return work(ctx, t)
}

// A point is the state of a transaction where a nested Run began.
type point struct {
	savepoint       string // empty if the Run has simply joined
	failed          error
	callbacks, late int
}

func (t *transaction) save(ctx context.Context, savepoint bool) (point, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return point{}, errEnded
	}
	if !savepoint {
		return point{}, nil
	}
	t.savepoints++ // names go by depth, so that there are few statements to prepare
	p := point{"SAVEPOINT lockstep_" + strconv.Itoa(t.savepoints), t.failed, len(t.callbacks), len(t.late)}
	t.failed = nil
	if err := t.Do(ctx, plain(p.savepoint)...); err != nil {
		t.broken = also(t.broken, err)
		return p, err
	}
	return p, nil
}

// restore ends a nested Run whose work returned err. It returns the callbacks of what it has undone.
func (t *transaction) restore(p point, err error) (undone []callback, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return nil, also(err, errEnded)
	}
	if p.savepoint == "" {
		if err != nil && t.failed == nil {
			t.failed = fmt.Errorf("a nested transaction failed: %w", err)
		}
		return nil, err
	}
	if err == nil {
		err = t.failed
	}
	t.failed = p.failed
	t.savepoints--
	// The nested Run's own context may be what has ended.
	ctx := t.retainer.Context()
	var broken error
	if err != nil {
		broken = t.Do(ctx, plain("ROLLBACK TO "+p.savepoint)...) // alone: an aborted transaction prepares nothing else
		undone, t.callbacks = slices.Clone(t.callbacks[p.callbacks:]), t.callbacks[:p.callbacks]
	}
	if broken == nil {
		broken = t.Do(ctx, plain("RELEASE "+p.savepoint)...)
	}
	if broken == nil && err != nil && len(t.late) > p.late {
		broken = t.enter(ctx, nil, t.late, nil) // the keys outlast the savepoint, and so must their fence
	}
	if broken != nil {
		err = also(err, broken)
		t.broken = also(t.broken, err)
	}
	return undone, err
}
