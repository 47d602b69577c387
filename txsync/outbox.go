package txsync

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// postWait is how long a committed transaction waits for Redis to take its jobs.
const postWait = 2 * time.Second

// A letter is a row of the outbox. IDs sort in the order in which one process made them.
type letter struct {
	id         string
	submission jobs.Submission
	kept       bool // no savepoint has undone the row
}

// write returns the letters for some jobs, and the statements that store them.
func (db *database) write(ctx context.Context, d *dialect, submissions []jobs.Submission) (letters []letter, statements []backend.Statement, _ error) {
	db.client.Prepare(ctx, submissions)
	var rows [][]any
	for _, s := range submissions {
		if s.ID == "" {
			return nil, nil, errors.New("enqueue: a submission has no ID")
		}
		s.Remember = true
		l := letter{id: uuid.Must(uuid.NewV7()).String(), submission: s}
		s.Unique.Key = escape(s.Unique.Key) // JSON would change bytes that are not UTF-8
		body, err := json.Marshal(s)
		if err != nil {
			return nil, nil, fmt.Errorf("enqueue %s: %w", s.Kind, err)
		}
		letters, rows = append(letters, l), append(rows, []any{l.id, db.namespace, escape(string(s.ID)), body})
	}
	for rows := range portions(rows) {
		q := d.query()
		statements = append(statements, q.statement("INSERT INTO lockstep_outbox (id, namespace, job, body, touched) "+q.rows(rows)))
	}
	return letters, statements, nil
}

// readLetter returns the job in a row of the outbox.
func readLetter(job string, body []byte) (s jobs.Submission, err error) {
	err = json.Unmarshal(body, &s)
	s.ID, s.Unique.Key = jobs.ID(unescape(job)), unescape(s.Unique.Key)
	return s, err
}

func jobIDs(letters []letter) []jobs.ID {
	ids := make([]jobs.ID, len(letters))
	for i := range letters {
		ids[i] = letters[i].submission.ID
	}
	return ids
}

func (t *transaction) submit(ctx context.Context, submissions []jobs.Submission) ([]jobs.ID, error) {
	letters, statements, err := t.db.write(ctx, t.dialect, submissions)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return nil, fmt.Errorf("enqueue: %w", errEnded)
	}
	if err := t.Do(ctx, statements...); err != nil {
		err = fmt.Errorf("enqueue: %w", err)
		t.failed = also(t.failed, err) // some of the rows may be there
		return nil, err
	}
	t.outbox = append(t.outbox, letters...)
	return jobIDs(letters), nil
}

// checkOutbox returns the queries that find which letters are about to be
// committed. Only the database knows of every savepoint that was rolled back.
func (t *transaction) checkOutbox() (statements []backend.Statement) {
	for letters := range slices.Chunk(t.outbox, page) {
		ids := make([]string, len(letters))
		for i := range letters {
			ids[i] = letters[i].id
		}
		q := t.query()
		check := q.each("SELECT id FROM lockstep_outbox WHERE "+q.among(ids), func(row backend.Row) error {
			var id string
			if err := row.Scan(&id); err != nil {
				return err
			}
			letters[slices.Index(ids, id)].kept = true
			return nil
		})
		statements = append(statements, check)
	}
	return statements
}

// post sends the jobs of a committed transaction. Their rows are left to the
// relay, whose second sending Redis ignores; that keeps a second commit out of the hold.
func (t *transaction) post(ctx context.Context) {
	var submissions []jobs.Submission
	for _, l := range t.outbox {
		if l.kept {
			submissions = append(submissions, l.submission)
		}
	}
	if len(submissions) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, postWait)
	defer cancel()
	if _, err := t.db.client.Send(ctx, submissions); err != nil {
		t.db.log.Warn("committed jobs wait in the outbox", zap.Int("jobs", len(submissions)), zap.Error(err))
	}
}

// An Execer runs statements in a transaction: a *sql.Tx, or a library's wrapper of one.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Outbox enqueues on a transaction that the caller has begun and will end.
// [DB.Maintain] sends the jobs once that has committed. Call [DB.Check] at start,
// since making the tables takes a second connection.
func (db *database) Outbox(tx Execer) jobs.Enqueuer { return outbox{db, tx} }

type outbox struct {
	db *database
	tx Execer
}

func (o outbox) Submit(ctx context.Context, submissions []jobs.Submission) ([]jobs.ID, error) {
	d, err := o.db.prepare(ctx)
	if err != nil {
		return nil, fmt.Errorf("enqueue: %w", err)
	}
	letters, statements, err := o.db.write(ctx, d, submissions)
	if err != nil {
		return nil, err
	}
	for _, s := range statements {
		if _, err := o.tx.ExecContext(ctx, s.SQL, s.Args...); err != nil {
			return nil, fmt.Errorf("enqueue: %w", err)
		}
	}
	select {
	case o.db.expected <- struct{}{}:
	default:
	}
	return jobIDs(letters), nil
}
