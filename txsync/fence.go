package txsync

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// A fence is some exclusive keys, by the IDs of their rows.
type fence map[string]locking.Held

// add adds those of some keys that can be fenced. A row's ID is a hash, since keys are long and hold any bytes.
func (f fence) add(held []locking.Held) fence {
	for _, h := range held {
		if h.Exclusive && h.Token != 0 {
			sum := sha256.Sum256([]byte(escape(h.Namespace) + "/" + h.Key))
			f[hex.EncodeToString(sum[:16])] = h
		}
	}
	return f
}

func (f fence) ids() []string { return slices.Sorted(maps.Keys(f)) }

// raise returns the statement that locks the rows, in order, and raises each to
// its token unless it is higher, or equal from another hold. A row that is not
// raised does not count as changed; MySQL counts otherwise, so it sets the last insert ID.
func (f fence) raise(q *query) string {
	rows := make([][]any, 0, len(f))
	for _, id := range f.ids() {
		rows = append(rows, []any{id, f[id].Token, escape(f[id].Hold)})
	}
	insert := "INSERT INTO lockstep_fences (id, token, hold, touched) " + q.rows(rows)
	if q.name == MySQL {
		return insert + ` ON DUPLICATE KEY UPDATE touched = VALUES(touched), hold = IF(VALUES(token) > token, VALUES(hold), hold),
			token = IF(VALUES(token) >= token AND VALUES(hold) = hold, VALUES(token), LAST_INSERT_ID(token))`
	}
	return insert + ` ON CONFLICT (id) DO UPDATE SET token = excluded.token, hold = excluded.hold, touched = excluded.touched
		WHERE excluded.token > lockstep_fences.token OR excluded.token = lockstep_fences.token AND excluded.hold = lockstep_fences.hold`
}

// lock runs some first statements, raises a fence and claims run-once records,
// waiting for earlier transactions that have any of their rows. It returns how
// many of each it wrote.
func (db *database) lock(ctx context.Context, s session, first []backend.Statement, f fence, c *claim) (raised, claimed int64, err error) {
	statements := slices.Clip(first)
	if q := s.query(); s.name == Postgres && (len(f) > 0 || c != nil) {
		fenced, recorded := "SELECT WHERE false", "SELECT WHERE false"
		if len(f) > 0 {
			fenced = f.raise(q) + " RETURNING 1"
		}
		if c != nil {
			recorded = c.insert(q) + " RETURNING 1"
		}
		both := scan("WITH f AS ("+fenced+"), r AS ("+recorded+") SELECT (SELECT count(*) FROM f), (SELECT count(*) FROM r)", &raised, &claimed)
		both.Args = q.args
		statements = append(statements, both)
	} else {
		if len(f) > 0 {
			statements = append(statements, backend.Statement{SQL: f.raise(q), Result: s.countRaised(len(f), &raised)})
		}
		if c != nil {
			statements = append(statements, backend.Statement{SQL: c.insert(q), Result: count(&claimed)})
		}
	}
	limited, cancel := context.WithTimeout(ctx, db.config.FenceWait)
	defer cancel()
	switch err = s.Do(limited, statements...); {
	case err != nil && ctx.Err() != nil:
		err = context.Cause(ctx)
	case err != nil && limited.Err() != nil:
		err = db.waitError()
	}
	return raised, claimed, s.classify(err)
}

func count(into *int64) func(sql.Result) error {
	return func(result sql.Result) (err error) {
		*into, err = result.RowsAffected()
		return err
	}
}

func (d *dialect) countRaised(of int, into *int64) func(sql.Result) error {
	if d.name != MySQL {
		return count(into)
	}
	return func(result sql.Result) error {
		refused, err := result.LastInsertId()
		if refused == 0 {
			*into = int64(of)
		}
		return err
	}
}

// enter raises a fence and claims records, and fails unless the transaction may go on.
func (t *transaction) enter(ctx context.Context, first []backend.Statement, f fence, c *claim) error {
	raised, claimed, err := t.db.lock(ctx, t.session, first, f, c)
	if err != nil {
		return err
	}
	if raised < int64(len(f)) {
		return f.refusal(ctx, t.session)
	}
	if err := f.confirmOld(ctx, min(t.db.config.PruneAfter/2, time.Minute)); err != nil {
		return err
	}
	if c != nil && claimed < int64(len(c.ids)) {
		return c.read(ctx, t.session)
	}
	return nil
}

// confirmOld asks Redis about holds so old that a successor's row may have been pruned.
func (f fence) confirmOld(ctx context.Context, age time.Duration) error {
	var asked []string
	for _, h := range f {
		// Only the wall clock runs while a machine is suspended.
		if max(time.Since(h.Since), time.Since(h.Since.Round(0))) > age && !slices.Contains(asked, h.Hold) {
			if err := h.Confirm(ctx); err != nil {
				return err
			}
			asked = append(asked, h.Hold)
		}
	}
	return nil
}

// refusal names a key whose row is ahead. If Redis says that the key is still
// held, its tokens have fallen behind the database's, and are lifted for the next hold.
func (f fence) refusal(ctx context.Context, s session) error {
	ahead := map[string]int64{}
	q := s.query()
	read := q.each("SELECT id, token, hold FROM lockstep_fences WHERE "+q.among(f.ids()), func(row backend.Row) error {
		var id, hold string
		var token int64
		err := row.Scan(&id, &token, &hold)
		if token != f[id].Token || hold != escape(f[id].Hold) {
			ahead[id] = token
		}
		return err
	})
	refused := errors.Join(ErrFenced, s.Do(ctx, read))
	for id, token := range ahead {
		refused = fmt.Errorf("%w: %q has token %d, and the database has seen %d", ErrFenced, f[id].Key, f[id].Token, token)
		err := f[id].Confirm(ctx)
		if err == nil {
			err = f[id].Lift(ctx, token)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", refused, err)
		}
	}
	return refused
}
