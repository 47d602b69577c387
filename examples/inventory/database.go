package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"github.com/lockstep-scheduler/lockstep/examples/inventory/shop"
)

// connections is for each replica. Jobs that wait for their keys use none.
const connections = 8

func openDatabase(address string) (*sql.DB, error) {
	driver, source := "pgx", address
	if path, ok := strings.CutPrefix(address, "sqlite:"); ok && path != "" && path != ":memory:" {
		driver, source = "sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)"
	} else if !strings.HasPrefix(address, "postgres://") && !strings.HasPrefix(address, "postgresql://") {
		return nil, errors.New("-db must be a postgres:// URL, or sqlite: and the path of a file")
	}
	db, err := sql.Open(driver, source)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db, nil
}

// prepareDatabase is openDatabase, and makes the shop's tables. It keeps what they hold.
func prepareDatabase(ctx context.Context, address string) (*sql.DB, error) {
	db, err := openDatabase(address)
	if err != nil {
		return nil, err
	}
	if _, err := db.ExecContext(ctx, shop.Schema); err != nil {
		return nil, errors.Join(fmt.Errorf("prepare the database: %w", err), db.Close())
	}
	return db, nil
}
