package txsync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// rememberSent is far longer than a send can be under way.
const rememberSent = 10 * time.Minute

var limit = " LIMIT " + strconv.Itoa(page)

// Prune removes the rows that are no longer needed, a page to a transaction.
// [DB.Maintain] calls it every minute.
func (db *database) Prune(ctx context.Context) error {
	d, err := db.prepare(ctx)
	if err != nil {
		return err
	}
	var errs []error
	after := ""
	for _, step := range []func() (int, error){
		func() (int, error) { return db.pruneFences(ctx, &after) },
		func() (int, error) { return db.pruneOutbox(ctx, d) },
		func() (int, error) { return db.pruneRecords(ctx, d) },
	} {
		for found := page; found == page; {
			if found, err = step(); err != nil {
				errs = append(errs, fmt.Errorf("prune: %w", err))
				break
			}
		}
	}
	return errors.Join(errs...)
}

// pruneFences walks the primary key, since an index on the age would slow every transaction.
func (db *database) pruneFences(ctx context.Context, after *string) (int, error) {
	var ids []string
	err := db.chore(ctx, func(ctx context.Context, s session) error {
		q := s.query()
		old := "SELECT id FROM lockstep_fences WHERE id > " + q.value(*after) + " AND " + q.older(db.config.PruneAfter.Milliseconds())
		if err := s.Do(ctx, q.texts(old+" ORDER BY id"+limit+s.skipLocked, &ids)); err != nil || len(ids) == 0 {
			return err
		}
		*after = ids[len(ids)-1]
		return s.remove(ctx, "lockstep_fences", ids)
	})
	return len(ids), err
}

// pruneOutbox has Redis forget jobs that were sent long ago, and only then removes their rows.
func (db *database) pruneOutbox(ctx context.Context, d *dialect) (int, error) {
	var ids []string
	var sentJobs []jobs.ID
	q := d.query()
	read := q.each("SELECT id, job FROM lockstep_outbox WHERE namespace = "+q.value(db.namespace)+
		" AND state = "+sent+" AND "+q.older(min(db.config.PruneAfter, rememberSent).Milliseconds())+" ORDER BY id"+limit, func(row backend.Row) error {
		var id, job string
		err := row.Scan(&id, &job)
		ids, sentJobs = append(ids, id), append(sentJobs, jobs.ID(unescape(job)))
		return err
	})
	if err := db.alone(ctx, read); err != nil || len(ids) == 0 {
		return 0, err
	}
	if err := db.client.Forget(ctx, sentJobs); err != nil {
		return 0, err
	}
	return len(ids), db.chore(ctx, func(ctx context.Context, s session) error {
		return s.remove(ctx, "lockstep_outbox", ids)
	})
}

// pruneRecords removes the old records of jobs that Redis no longer has, and makes the others young again.
func (db *database) pruneRecords(ctx context.Context, d *dialect) (int, error) {
	var ids []string
	q := d.query()
	old := "SELECT id FROM lockstep_records WHERE namespace = " + q.value(db.namespace) + " AND " + q.older(db.config.PruneAfter.Milliseconds())
	if err := db.alone(ctx, q.texts(old+" ORDER BY touched"+limit, &ids)); err != nil || len(ids) == 0 {
		return 0, err
	}
	recorded := make([]jobs.ID, len(ids))
	for i, id := range ids {
		recorded[i] = jobOfRecord(id)
	}
	exist, err := db.client.Exist(ctx, recorded)
	if err != nil {
		return 0, err
	}
	byExistence := map[bool][]string{}
	for i, id := range ids {
		byExistence[exist[i]] = append(byExistence[exist[i]], id)
	}
	return len(ids), db.chore(ctx, func(ctx context.Context, s session) error {
		if err := s.change(ctx, "UPDATE lockstep_records SET touched = "+s.now, byExistence[true]); err != nil {
			return err
		}
		return s.remove(ctx, "lockstep_records", byExistence[false])
	})
}

// remove deletes some rows. Given a list, MySQL may scan the table and wait for every row that is in use.
func (s session) remove(ctx context.Context, table string, ids []string) error {
	size := page
	if s.name == MySQL {
		size = 1
	}
	for ids := range slices.Chunk(ids, size) {
		if err := s.change(ctx, "DELETE FROM "+table, ids); err != nil {
			return err
		}
	}
	return nil
}
