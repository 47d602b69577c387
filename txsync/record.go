package txsync

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// The first byte of a run-once record's outcome.
const (
	pending   = 'p' // then a number that tells one transaction from another
	succeeded = 's' // then the result
	rejected  = 'r' // then the rejection and its message, as a JSON array
	barred    = 'b' // the job has not committed, and may not
)

func (db *database) recordID(kind string, id jobs.ID) string {
	return db.namespace + "/" + escape(kind) + "/" + escape(string(id))
}

func jobOfRecord(id string) jobs.ID { return jobs.ID(unescape(id[strings.LastIndexByte(id, '/')+1:])) }

// A claim is a transaction's bid for some run-once records.
type claim struct {
	namespace string
	ids       []string
	mark      []byte
	found     map[string][]byte // the outcomes that were there already
	outcomes  [][]any           // to be written last
}

func (db *database) newClaim(ids ...string) *claim {
	slices.Sort(ids)
	return &claim{namespace: db.namespace, ids: ids, mark: strconv.AppendUint([]byte{pending}, rand.Uint64(), 36)}
}

const insertRecords = " INTO lockstep_records (id, namespace, outcome, touched) "

// insert returns the statement that adds the records that are not there, waiting for any that is being added.
func (c *claim) insert(q *query) string {
	rows := make([][]any, len(c.ids))
	for i, id := range c.ids {
		rows[i] = []any{id, c.namespace, c.mark}
	}
	if q.name == MySQL {
		return "INSERT IGNORE" + insertRecords + q.rows(rows)
	}
	return "INSERT" + insertRecords + q.rows(rows) + " ON CONFLICT (id) DO NOTHING"
}

// read finds the records that others have made.
func (c *claim) read(ctx context.Context, s session) error {
	c.found = map[string][]byte{}
	q, seen := s.query(), 0
	read := q.each("SELECT id, outcome FROM lockstep_records WHERE "+q.among(c.ids), func(row backend.Row) error {
		var id string
		var outcome []byte
		err := row.Scan(&id, &outcome)
		if seen++; !bytes.Equal(outcome, c.mark) {
			c.found[id] = outcome
		}
		return err
	})
	if err := s.Do(ctx, read); err != nil {
		return err
	}
	if seen < len(c.ids) {
		return fmt.Errorf("%w: a run-once record has just been pruned", ErrConflict)
	}
	return nil
}

func (c *claim) set(id string, outcome []byte) {
	c.outcomes = append(c.outcomes, []any{id, c.namespace, outcome})
}

// writes returns the statements that store the outcomes. An upsert goes by the
// primary key whatever the planner believes of a young table.
func (c *claim) writes(d *dialect) (statements []backend.Statement) {
	update := " ON CONFLICT (id) DO UPDATE SET outcome = excluded.outcome"
	if d.name == MySQL {
		update = " ON DUPLICATE KEY UPDATE outcome = VALUES(outcome)"
	}
	for rows := range portions(c.outcomes) {
		q := d.query()
		statements = append(statements, q.statement("INSERT"+insertRecords+q.rows(rows)+update))
	}
	return statements
}

// encodeRejection returns the outcome for an error, or nil if that is not a rejection.
func encodeRejection(err error) []byte {
	rejection, ok := errors.AsType[jobs.Rejection](err)
	if !ok || jobs.IsFailure(err) {
		return nil
	}
	text, _ := json.Marshal([2]string{string(rejection), fmt.Sprintf("%.8000s", err)}) // strings
	return append([]byte{rejected}, text...)
}

// A pastRejection is a rejection with the words that the handler wrapped it in.
type pastRejection struct {
	rejection jobs.Rejection
	message   string
}

func (e *pastRejection) Error() string { return e.message }
func (e *pastRejection) Unwrap() error { return e.rejection }

var (
	errBarred        = errors.New("the job's workflow has given it up")
	errSelfCommitted = errors.New("an earlier attempt committed its transaction itself, with no outcome")
)

// replay returns what a job's record says came of it.
func replay[R any](outcome []byte) (o jobs.Outcome[R]) {
	var err error
	switch {
	case bytes.HasPrefix(outcome, []byte{succeeded}):
		err = json.Unmarshal(outcome[1:], &o.Result)
	case bytes.HasPrefix(outcome, []byte{rejected}):
		var texts [2]string
		err = json.Unmarshal(outcome[1:], &texts)
		o.Err = &pastRejection{jobs.Rejection(texts[0]), texts[1]}
	case bytes.HasPrefix(outcome, []byte{barred}):
		err = errBarred
	default:
		err = errSelfCommitted
	}
	if err != nil {
		o.Err = jobs.Permanent(fmt.Errorf("the run-once record: %w", err))
	}
	return o
}

// settle returns a job's result if it has committed one, and else sees to it that it never will.
func (db *database) settle(ctx context.Context, kind string, id jobs.ID) (result json.RawMessage, committed bool, err error) {
	c := db.newClaim(db.recordID(kind, id))
	c.mark = []byte{barred}
	err = db.chore(ctx, func(ctx context.Context, s session) error {
		if _, claimed, err := db.lock(ctx, s, nil, nil, c); err != nil || claimed == 1 {
			return err
		}
		return c.read(ctx, s)
	})
	if err != nil {
		return nil, false, fmt.Errorf("settle %s %s: %w", kind, id, err)
	}
	result, committed = bytes.CutPrefix(c.found[c.ids[0]], []byte{succeeded})
	if !committed {
		return nil, false, nil
	}
	return result, true, nil
}
