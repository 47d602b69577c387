package txsync

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/store"
	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

const schemaVersion = 1

//go:embed schema/*.sql
var schemas embed.FS

// DDL returns the statements that make the tables, for those who migrate by hand.
func DDL(dialect Dialect) (string, error) {
	text, err := schemas.ReadFile("schema/" + string(dialect) + ".sql")
	if err != nil {
		return "", fmt.Errorf("txsync: the dialect must be %s, %s or %s, not %q", Postgres, MySQL, SQLite, dialect)
	}
	return string(text), nil
}

// Check reaches the database, makes the tables if they are missing, and fails if
// they are of another version. Any first use does the same.
func (db *database) Check(ctx context.Context) error {
	_, err := db.prepare(ctx)
	return err
}

func (db *database) prepare(ctx context.Context) (*dialect, error) {
	if d := db.dialect.Load(); d != nil {
		return d, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case db.preparing <- struct{}{}:
		defer func() { <-db.preparing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if d := db.dialect.Load(); d != nil {
		return d, nil
	}
	d, setup, err := db.detect(ctx)
	if err == nil {
		err = db.migrate(ctx, d, setup)
	}
	if err != nil {
		return nil, fmt.Errorf("prepare the database: %w", err)
	}
	db.dialect.Store(d)
	return d, nil
}

// detect asks the server what it is, since a driver may be wrapped. It also
// returns the statements that let several nodes make the tables at once.
func (db *database) detect(ctx context.Context) (*dialect, []backend.Statement, error) {
	var version string
	err := db.alone(ctx, scan("SELECT version()", &version))
	switch {
	case err == nil && strings.Contains(version, "PostgreSQL"):
		return &postgres, plain("SELECT pg_advisory_xact_lock(hashtext('lockstep_schema'))"), nil
	case err == nil && version != "" && version[0] >= '0' && version[0] <= '9':
		return &mysql, nil, nil
	case err == nil:
		return nil, nil, fmt.Errorf("%.80q is not PostgreSQL, MySQL, MariaDB or SQLite", version)
	}
	var timeout int64
	if db.alone(ctx, scan("PRAGMA busy_timeout", &timeout)) != nil {
		return nil, nil, err
	}
	if timeout > 0 {
		return &sqlite, nil, nil
	}
	d, wait := sqlite, plain(fmt.Sprint("PRAGMA busy_timeout = ", db.config.FenceWait.Milliseconds()))
	d.first = slices.Concat(wait, d.first)
	return &d, wait, nil
}

func (db *database) migrate(ctx context.Context, d *dialect, setup []backend.Statement) error {
	var version int
	read := scan("SELECT coalesce(max(version), 0) FROM lockstep_schema", &version)
	err := db.alone(ctx, append(slices.Clip(setup), read)...)
	if err != nil && db.config.ManualSchema {
		return fmt.Errorf("the tables of txsync.DDL cannot be read: %w", err)
	}
	if version == 0 && !db.config.ManualSchema {
		ddl, _ := DDL(d.name)
		create := plain(strings.Split(strings.TrimRight(ddl, ";\r\n"), ";")...)
		for {
			// SQLite does not wait for another node once this one has read the schema.
			err = d.classify(db.alone(ctx, slices.Concat(setup, create)...))
			if !errors.Is(err, ErrConflict) || !store.Sleep(ctx, 10*time.Millisecond) {
				break
			}
		}
		if err == nil {
			err = db.alone(ctx, append(slices.Clip(setup), read)...)
		}
	}
	if err == nil && version != schemaVersion {
		err = fmt.Errorf("its tables have schema version %d, and this build needs %d", version, schemaVersion)
	}
	return err
}

// alone runs statements, one by one, in a transaction that needs no tables.
func (db *database) alone(ctx context.Context, statements ...backend.Statement) error {
	tx, err := db.begin(ctx, sql.LevelDefault)
	if err != nil {
		return err
	}
	for i := 0; i < len(statements) && err == nil; i++ {
		err = tx.Do(ctx, statements[i])
	}
	return finish(ctx, tx, err)
}

// scan returns a query for one row.
func scan(text string, into ...any) backend.Statement {
	return backend.Statement{SQL: text, Row: func(row backend.Row) error { return row.Scan(into...) }}
}
