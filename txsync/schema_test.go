package txsync_test

import (
	"database/sql"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

func (e *env) says(err error, text string) {
	e.Helper()
	if !strings.Contains(fmt.Sprint(err), text) {
		e.Errorf("the error %q does not say %q", err, text)
	}
}

func TestNodesMakeTheTablesAtOnce(t *testing.T) {
	on(t, backends, func(e *env) {
		source := e.source
		if e.backend == "sqlite" {
			source, _, _ = strings.Cut(source, "?") // with no busy timeout
		}
		var done []<-chan error
		for i := range 6 {
			n := e.newNode(setup{source: source})
			done = append(done, async(func() error { return n.db.Run(e.ctx, noting(i)) }))
		}
		for _, err := range done {
			e.check(<-err)
		}
		e.equal("notes", e.notes(), upTo(6))
	})
}

func TestTablesCanBeMadeByHandAndHaveAVersion(t *testing.T) {
	on(t, backends, func(e *env) {
		manual := e.newNode(setup{config: txsync.Config{ManualSchema: true}})
		e.says(manual.db.Check(e.ctx), "txsync.DDL")
		ddl, err := txsync.DDL(txsync.Dialect(strings.Replace(e.backend, "pgx", "postgres", 1)))
		e.check(err)
		for statement := range strings.SplitSeq(strings.TrimRight(ddl, ";\n"), ";") {
			e.exec("%s", statement)
		}
		e.check(manual.locked(e.ctx, "a", noting(1)))
		e.exec("UPDATE lockstep_schema SET version = 2")
		e.says(e.db.Run(e.ctx, noting(2)), "schema version 2")
	})
}

func TestAPlainSQLiteFileWithOneConnectionWorks(t *testing.T) {
	on(t, []string{"sqlite"}, func(e *env) {
		pool, err := sql.Open("sqlite", filepath.Join(e.TempDir(), "plain"))
		e.check(err)
		defer pool.Close()
		pool.SetMaxOpenConns(1)
		db, err := txsync.New(e.client, pool, txsync.Config{})
		e.check(err)
		e.check(db.Prune(e.ctx))
	})
}

func TestBadConfigurationIsRefused(t *testing.T) {
	on(t, []string{"sqlite"}, func(e *env) {
		_, err := txsync.New(e.client, e.audit, txsync.Config{Isolation: sql.LevelReadUncommitted})
		e.says(err, "not Read Uncommitted")
		_, err = txsync.New(e.client, e.audit, txsync.Config{FenceWait: -1})
		e.says(err, "negative")
		_, err = txsync.New(e.client, nil, txsync.Config{})
		e.says(err, "pool is nil")
		_, err = txsync.DDL("oracle")
		e.says(err, `not "oracle"`)
	})
}

func TestADatabaseThatIsDownIsAnErrorUntilItIsBack(t *testing.T) {
	on(t, servers, func(e *env) {
		proxy, source := e.proxied()
		n := e.newNode(setup{source: source})
		proxy.Refuse()
		e.says(n.locked(e.ctx, "a", noting(1)), "prepare the database")
		proxy.Heal()
		e.check(n.locked(e.ctx, "a", noting(2)))
		proxy.Cut()
		testenv.Eventually(e, "a new connection", func() bool { return n.locked(e.ctx, "a", noting(3)) == nil })
		e.equal("notes", e.notes(), []int{2, 3})
	})
}

func TestNoDriverIsLinked(t *testing.T) {
	t.Parallel()
	deps, err := exec.Command("go", "list", "-deps", ".").Output()
	testenv.Check(t, err)
	if found := regexp.MustCompile(`.*(jackc|go-sql-driver|modernc|gorm).*`).Find(deps); found != nil {
		t.Errorf("txsync links %s", found)
	}
}
