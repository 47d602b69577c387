package txsync_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
	"github.com/lockstep-scheduler/lockstep/txsync/pgxsync"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	backends = []string{"postgres", "pgx", "mysql", "sqlite"}
	servers  = backends[:3]
	drivers  = map[string]string{"postgres": "pgx", "pgx": "pgx", "mysql": "mysql", "sqlite": "sqlite"}

	errNo = errors.New("no")
)

// A conn is the handle of a transaction on any back end.
type conn struct {
	exec  func(ctx context.Context, query string) error
	query func(ctx context.Context, query string) interface{ Scan(...any) error }
}

type testTx = txsync.Tx[conn]

func (c conn) do(ctx context.Context, format string, args ...any) error {
	return c.exec(ctx, fmt.Sprintf(format, args...))
}

func (c conn) stock(ctx context.Context, sku int) (n int, err error) {
	return n, c.query(ctx, fmt.Sprint("SELECT quantity FROM stock WHERE sku = ", sku)).Scan(&n)
}

// add reads and then writes, so that only a lock keeps it right.
func (c conn) add(ctx context.Context, sku, delta int) error {
	n, err := c.stock(ctx, sku)
	if err != nil {
		return err
	}
	return c.do(ctx, "UPDATE stock SET quantity = %d WHERE sku = %d", n+delta, sku)
}

func (c conn) note(ctx context.Context, n int) error {
	return c.do(ctx, "INSERT INTO notes VALUES (%d)", n)
}

func connect(client *jobs.Client, backend, source string, config txsync.Config) (_ *txsync.DB[conn], closePool func(), _ error) {
	if backend == "pgx" {
		pool, err := pgxpool.New(context.Background(), source+"&pool_max_conns=8")
		if err != nil {
			return nil, nil, err
		}
		db, err := pgxsync.New(client, pool, config)
		if err != nil {
			return nil, pool.Close, err
		}
		return txsync.Map(db, func(tx pgx.Tx) conn {
			return conn{
				func(ctx context.Context, query string) error { _, err := tx.Exec(ctx, query); return err },
				func(ctx context.Context, query string) interface{ Scan(...any) error } {
					return tx.QueryRow(ctx, query)
				},
			}
		}), pool.Close, nil
	}
	pool, err := sql.Open(drivers[backend], source)
	if err != nil {
		return nil, nil, err
	}
	pool.SetMaxOpenConns(8)
	pool.SetMaxIdleConns(8)
	db, err := txsync.New(client, pool, config)
	if closePool = func() { _ = pool.Close() }; err != nil {
		return nil, closePool, err
	}
	return txsync.Map(db, func(tx *sql.Tx) conn {
		return conn{
			func(ctx context.Context, query string) error { _, err := tx.ExecContext(ctx, query); return err },
			func(ctx context.Context, query string) interface{ Scan(...any) error } {
				return tx.QueryRowContext(ctx, query)
			},
		}
	}), closePool, nil
}

// An env is a namespace and a database of one test, with stock of 0 for SKUs 1 to 3.
type env struct {
	testing.TB
	ctx                        context.Context
	backend, source, namespace string
	redis                      *testenv.Redis
	audit                      *sql.DB
	*node
}

// A node is what one process would have.
type node struct {
	locker *locking.Locker
	client *jobs.Client
	db     *txsync.DB[conn]
}

// on runs a test on some back ends.
func on(t *testing.T, backends []string, test func(*env)) {
	t.Parallel()
	for _, backend := range backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			test(newEnv(t, backend, newSource(t, backend)))
		})
	}
}

var postgres struct {
	sync.Mutex
	source string
}

// postgresSource returns a database for all tests, since a schema is much quicker to make.
func postgresSource(t testing.TB) string {
	postgres.Lock()
	defer postgres.Unlock()
	if postgres.source == "" {
		postgres.source = sqlenv.Postgres(t)
	}
	return postgres.source
}

func newSource(t testing.TB, backend string) string {
	switch backend {
	case "sqlite":
		return "file:" + filepath.Join(t.TempDir(), "db") + "?_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(OFF)"
	case "mysql":
		return sqlenv.MySQL(t)
	}
	source, schema := postgresSource(t), testenv.Namespace(t)
	pool, err := sql.Open("pgx", source)
	testenv.Check(t, err)
	defer pool.Close()
	_, err = pool.Exec("CREATE SCHEMA " + schema)
	testenv.Check(t, err)
	return source + "&search_path=" + schema
}

func newEnv(t testing.TB, backend, source string) *env {
	e := &env{TB: t, backend: backend, source: source, namespace: testenv.Namespace(t), redis: testenv.SharedRedis(t)}
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	audit, err := sql.Open(drivers[backend], source)
	e.check(err)
	t.Cleanup(func() { _ = audit.Close() })
	e.ctx, e.audit = ctx, audit
	e.exec("CREATE TABLE stock (sku integer PRIMARY KEY, quantity integer NOT NULL)")
	e.exec("INSERT INTO stock VALUES (1, 0), (2, 0), (3, 0)")
	e.exec("CREATE TABLE notes (n integer NOT NULL)")
	e.node = e.newNode(setup{})
	return e
}

// A setup is how a node differs from the first.
type setup struct {
	locks  locking.Config
	config txsync.Config
	redis  *redis.Client
	source string
}

func (e *env) newNode(s setup) *node {
	if s.redis == nil {
		s.redis = e.redis.Client(e)
	}
	s.locks.Namespace, s.locks.Partitions = cmp.Or(s.locks.Namespace, e.namespace), testenv.Partitions()
	s.locks.Wait = cmp.Or(s.locks.Wait, testenv.Patience)
	s.config.FenceWait = cmp.Or(s.config.FenceWait, testenv.Patience)
	locker, err := locking.New(s.redis, s.locks)
	e.check(err)
	n := &node{locker: locker, client: jobs.NewClient(locker)}
	db, closePool, err := connect(n.client, e.backend, cmp.Or(s.source, e.source), s.config)
	e.check(err)
	e.Cleanup(closePool)
	e.Cleanup(locker.Close)
	n.db = db
	return n
}

// proxied returns a proxy to the database, and a source on which every statement passes it as text.
func (e *env) proxied() (*testenv.Proxy, string) {
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`)
	proxy := testenv.NewProxy(e, address.FindString(e.source))
	source := address.ReplaceAllString(e.source, proxy.Addr)
	if e.backend == "pgx" {
		source += "&default_query_exec_mode=exec"
	}
	return proxy, source
}

// commit is the statement as the driver spells it.
func (e *env) commit() string {
	if e.backend == "postgres" {
		return "commit"
	}
	return "COMMIT"
}

func (e *env) check(err error) {
	e.Helper()
	testenv.Check(e, err)
}

func (e *env) is(err, target error) {
	e.Helper()
	if !errors.Is(err, target) {
		e.Errorf("got the error %v, want %v", err, target)
	}
}

func (e *env) equal(what string, got, want any) {
	e.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		e.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (e *env) exec(format string, args ...any) {
	e.Helper()
	_, err := e.audit.ExecContext(e.ctx, fmt.Sprintf(format, args...))
	e.check(err)
}

func (e *env) numbers(query string) (numbers []int) {
	e.Helper()
	rows, err := e.audit.QueryContext(e.ctx, query)
	e.check(err)
	defer rows.Close()
	for rows.Next() {
		numbers = append(numbers, 0)
		e.check(rows.Scan(&numbers[len(numbers)-1]))
	}
	e.check(rows.Err())
	return numbers
}

func (e *env) notes() []int          { return e.numbers("SELECT n FROM notes ORDER BY n") }
func (e *env) count(from string) int { return e.numbers("SELECT count(*) FROM " + from)[0] }
func (e *env) stock(sku int) int {
	return e.numbers(fmt.Sprint("SELECT quantity FROM stock WHERE sku = ", sku))[0]
}

// held reports whether anyone has a key.
func (e *env) held(key string) bool {
	state, err := e.locker.Inspect(e.ctx, key)
	e.check(err)
	return len(state.Holders) > 0
}

// background runs a loop until the test ends, or until the function that it returns is called.
func (e *env) background(run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := async(func() error { return run(ctx) })
	stop = sync.OnceFunc(func() {
		cancel()
		e.check(<-done)
	})
	e.Cleanup(stop)
	return stop
}

func async(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

// locked runs a transaction under a hold.
func (n *node) locked(ctx context.Context, key string, fn func(context.Context, *testTx) error, options ...txsync.Option) error {
	return n.locker.Do(ctx, locking.Exclusive(key), func(ctx context.Context) error { return n.db.Run(ctx, fn, options...) })
}

func (n *node) worker() *jobs.Worker { return jobs.NewWorker(n.client, jobs.WorkerConfig{}) }

func noting(n int) func(context.Context, *testTx) error {
	return func(ctx context.Context, tx *testTx) error { return tx.SQL.note(ctx, n) }
}

func nothing(context.Context) error { return nil }
