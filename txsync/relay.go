package txsync

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

const (
	// page is how many rows one statement of a chore takes.
	page = 250

	soonestRelay = 2 * time.Millisecond
	latestRelay  = time.Second
)

// The states of a row of the outbox.
const (
	unsent     = "0"
	sent       = "1"
	unreadable = "2" // kept for someone to look at
)

// Maintain relays the outbox and prunes the tables until ctx ends, and then
// returns nil. Run it on at least one node; any number may. It outlasts outages
// of Redis and of the database.
func (db *database) Maintain(ctx context.Context) error {
	var pruning sync.WaitGroup
	defer pruning.Wait()
	pruning.Go(func() {
		prune := db.logged("pruning", db.Prune)
		for store.Sleep(ctx, min(max(db.config.PruneAfter/4, 10*time.Millisecond), time.Minute)) {
			prune(ctx)
		}
	})
	relay := db.logged("the outbox relay", db.relay)
	for pause := latestRelay; ; pause = min(2*pause, latestRelay) {
		relay(ctx)
		select {
		case <-time.After(pause):
		case <-db.expected:
			// Nothing tells of the commit, so look often at first.
			pause = soonestRelay
			store.Sleep(ctx, pause)
		case <-ctx.Done():
			return nil
		}
	}
}

// logged returns a chore that logs the first of a run of failures.
func (db *database) logged(name string, chore func(context.Context) error) func(context.Context) {
	failing := false
	return func(ctx context.Context) {
		err := chore(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			db.log.Warn(name+" failed, and will try again", zap.Error(err))
		}
		failing = err != nil
	}
}

// relay sends every unsent job. It holds no row while it talks to Redis, so
// several nodes may send the same job, under one ID.
func (db *database) relay(ctx context.Context) error {
	for {
		if found, err := db.relayPage(ctx); err != nil || found < page {
			return err
		}
	}
}

func (db *database) relayPage(ctx context.Context) (found int, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	d, err := db.prepare(ctx)
	if err != nil {
		return 0, err
	}
	var good, bad []string
	var submissions []jobs.Submission
	q := d.query()
	read := q.each("SELECT id, job, body FROM lockstep_outbox WHERE namespace = "+q.value(db.namespace)+
		" AND state = "+unsent+" ORDER BY id"+limit, func(row backend.Row) error {
		var id, job string
		var body []byte
		if err := row.Scan(&id, &job, &body); err != nil {
			return err
		}
		if s, err := readLetter(job, body); err != nil {
			db.log.Error("a row of the outbox does not decode, and is set aside", zap.String("row", id), zap.Error(err))
			bad = append(bad, id)
		} else {
			good, submissions = append(good, id), append(submissions, s)
		}
		return nil
	})
	if err := db.alone(ctx, read); err != nil || len(good)+len(bad) == 0 {
		return 0, err
	}
	if _, err := db.client.Send(ctx, submissions); err != nil {
		return 0, err
	}
	return len(good) + len(bad), db.chore(ctx, func(ctx context.Context, s session) error {
		if err := s.change(ctx, "UPDATE lockstep_outbox SET state = "+unreadable, bad); err != nil {
			return err
		}
		return s.change(ctx, "UPDATE lockstep_outbox SET body = NULL, state = "+sent+", touched = "+s.now, good)
	})
}

// change runs an UPDATE or DELETE on some rows.
func (s session) change(ctx context.Context, statement string, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	q := s.query()
	return s.Do(ctx, q.statement(statement+" WHERE "+q.among(ids)))
}
