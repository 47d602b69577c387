package formats

import (
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// dumpRedis returns a command a line that makes the sample's keys on any version of Redis.
func dumpRedis(t *testing.T, rdb *redis.Client) string {
	var dump strings.Builder
	ctx := t.Context()
	for _, key := range slices.Sorted(slices.Values(must(rdb.Keys(ctx, "sample:*").Result()))) {
		if must(rdb.Type(ctx, key).Result()) == "zset" {
			for _, z := range must(rdb.ZRangeWithScores(ctx, key, 0, -1).Result()) {
				fmt.Fprintf(&dump, "ZADD %q %q %q\n", key, strconv.FormatFloat(z.Score, 'f', -1, 64), z.Member)
			}
			continue
		}
		fields := must(rdb.HGetAll(ctx, key).Result())
		for _, field := range slices.Sorted(maps.Keys(fields)) {
			fmt.Fprintf(&dump, "HSET %q %q %q\n", key, field, fields[field])
		}
	}
	return dump.String()
}

func restoreRedis(t *testing.T, rdb *redis.Client, dump string) {
	for line := range strings.Lines(dump) {
		var command, key, first, second string
		must(fmt.Sscanf(line, "%s %q %q %q", &command, &key, &first, &second))
		testenv.Check(t, rdb.Do(t.Context(), command, key, first, second).Err())
	}
}

// dumpSQLite returns the statements that make a database, with its blobs as text.
func dumpSQLite(t *testing.T, pool *sql.DB) string {
	statements := column(t, pool, "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
	for _, table := range column(t, pool, "SELECT name FROM sqlite_master WHERE type = 'table'") {
		var values []string
		for _, name := range column(t, pool, "SELECT name FROM pragma_table_info('"+table+"')") {
			values = append(values, fmt.Sprintf("iif(typeof(%s) = 'blob', 'CAST(' || quote(CAST(%[1]s AS text)) || ' AS blob)', quote(%[1]s))", name))
		}
		query := fmt.Sprintf("SELECT 'INSERT INTO %s VALUES (' || %s || ')' FROM %[1]s", table, strings.Join(values, " || ', ' || "))
		statements = append(statements, column(t, pool, query)...)
	}
	return strings.Join(statements, ";\n") + ";\n"
}

func column(t *testing.T, pool *sql.DB, query string) (values []string) {
	rows, err := pool.QueryContext(t.Context(), query)
	testenv.Check(t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		testenv.Check(t, rows.Scan(&value))
		values = append(values, value)
	}
	testenv.Check(t, rows.Err())
	return values
}
