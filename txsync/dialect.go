package txsync

import (
	"encoding/hex"
	"fmt"
	"iter"
	"net/url"
	"strconv"
	"strings"

	"github.com/lockstep-scheduler/lockstep/txsync/internal/backend"
)

// A Dialect names a kind of database.
type Dialect string

// The dialects. MySQL includes MariaDB.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
	SQLite   Dialect = "sqlite"
)

// A dialect is what differs between databases, apart from their upserts.
type dialect struct {
	name       Dialect
	now        string // the server's time in milliseconds
	skipLocked string
	conflict   string // in the text of a deadlock's error
	// writes gives names and counts, which rise when a handler writes. They start
	// from zero in each transaction, unless they add up over a connection's life.
	writes      string
	writesAddUp bool
	// first opens every transaction.
	first []backend.Statement
	// A server that can end a transaction by itself would commit later statements one
	// by one. There, a user's transaction sets mark, and intact fails if that is gone.
	mark, intact []backend.Statement
}

var (
	mark   = plain("SAVEPOINT lockstep")
	intact = plain("RELEASE SAVEPOINT lockstep")
	// What follows a deadlock then begins another transaction, which is rolled back.
	noAutocommit = backend.Statement{
		SQL: "SET @lockstep_autocommit = @@autocommit, autocommit = 0", Undo: "SET autocommit = @lockstep_autocommit",
	}

	postgres = dialect{
		name: Postgres, now: "(date_part('epoch', clock_timestamp()) * 1000)::bigint", skipLocked: " FOR UPDATE SKIP LOCKED",
		writes: `SELECT 'tables', count(*) FROM pg_locks JOIN pg_class ON pg_class.oid = relation WHERE pid = pg_backend_pid()
			AND mode NOT IN ('AccessShareLock', 'RowShareLock') AND relkind NOT IN ('i', 't') AND left(relname, 9) <> 'lockstep_'`,
	}
	mysql = dialect{
		name: MySQL, now: "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000", skipLocked: " FOR UPDATE SKIP LOCKED",
		conflict: "Error 1213", mark: append([]backend.Statement{noAutocommit}, mark...), intact: intact,
		writes: "SHOW SESSION STATUS WHERE Variable_name IN ('Handler_write', 'Handler_update', 'Handler_delete')", writesAddUp: true,
	}
	sqlite = dialect{
		name: SQLite, now: "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
		conflict: "database is locked", mark: mark, intact: intact,
		writes: "SELECT 'rows', total_changes()", writesAddUp: true,
		// A transaction that reads first cannot wait to become the writer.
		first: plain("DELETE FROM lockstep_schema WHERE 0"),
	}
)

func plain(texts ...string) (statements []backend.Statement) {
	for _, text := range texts {
		statements = append(statements, backend.Statement{SQL: text})
	}
	return statements
}

// escape turns any text into letters, digits and -_.~%+, which every database stores and compares alike.
func escape(text string) string { return url.QueryEscape(text) }

func unescape(field string) string {
	text, _ := url.QueryUnescape(field) // escape wrote it
	return text
}

// A query gathers the values of one statement: int64, []byte, or a string made by [escape].
// PostgreSQL gets them as parameters of a text that does not vary, so that it is
// planned once. The others get literals, which spares the round trips of preparing.
type query struct {
	*dialect
	args []any
}

func (d *dialect) query() *query { return &query{dialect: d} }

func (q *query) statement(text string) backend.Statement {
	return backend.Statement{SQL: text, Args: q.args}
}

// each returns a query whose rows go to a function.
func (q *query) each(text string, read func(backend.Row) error) backend.Statement {
	return backend.Statement{SQL: text, Args: q.args, Row: read}
}

// texts returns a query whose one column is appended to a list.
func (q *query) texts(text string, into *[]string) backend.Statement {
	return q.each(text, func(row backend.Row) error {
		*into = append(*into, "")
		return row.Scan(&(*into)[len(*into)-1])
	})
}

func (q *query) value(v any) string {
	if q.name == Postgres {
		q.args = append(q.args, v)
		return "$" + strconv.Itoa(len(q.args))
	}
	switch v := v.(type) {
	case string:
		return "'" + v + "'"
	case []byte:
		return "X'" + hex.EncodeToString(v) + "'"
	}
	return fmt.Sprint(v)
}

// array returns one column of some rows as a PostgreSQL array.
func (q *query) array(rows [][]any, column int) string {
	text, kind := []byte{'{'}, ""
	for _, row := range rows {
		switch v := row[column].(type) {
		case string:
			text, kind = append(append(append(text, '"'), v...), '"', ','), "::text[]"
		case []byte:
			text, kind = append(hex.AppendEncode(append(text, `\\x`...), v), ','), "::bytea[]"
		case int64:
			text, kind = append(strconv.AppendInt(text, v, 10), ','), "::bigint[]"
		}
	}
	text[len(text)-1] = '}'
	return q.value(string(text)) + kind
}

// rows returns the source of an INSERT, with the time as a last column.
func (q *query) rows(rows [][]any) string {
	var list []string
	if q.name == Postgres && len(rows) > 1 {
		for column := range rows[0] {
			list = append(list, q.array(rows, column))
		}
		return "SELECT *, " + q.now + " FROM unnest(" + strings.Join(list, ", ") + ")"
	}
	for _, row := range rows {
		text := "("
		for _, v := range row {
			text += q.value(v) + ", "
		}
		list = append(list, text+q.now+")")
	}
	return "VALUES " + strings.Join(list, ", ")
}

// among returns the condition that a row's id is one of some.
func (q *query) among(ids []string) string {
	if len(ids) == 1 {
		return "id = " + q.value(ids[0])
	}
	if q.name == Postgres {
		return "id = ANY(" + q.value(`{"`+strings.Join(ids, `","`)+`"}`) + "::text[])"
	}
	return "id IN ('" + strings.Join(ids, "', '") + "')"
}

// older returns the condition that a row was last touched more than some milliseconds ago.
func (q *query) older(millis int64) string {
	return "touched < (SELECT " + q.now + " - " + q.value(millis) + ")"
}

// portions splits rows so that no statement nears MySQL's limit on packets.
func portions(rows [][]any) iter.Seq[[][]any] {
	return func(yield func([][]any) bool) {
		from, bytes := 0, 0
		for i, row := range rows {
			for _, v := range row {
				blob, _ := v.([]byte)
				bytes += len(blob) + 64
			}
			if bytes >= 512<<10 || i == len(rows)-1 {
				if !yield(rows[from : i+1]) {
					return
				}
				from, bytes = i+1, 0
			}
		}
	}
}
