package sqlenv

import (
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

var sharedPostgres = testenv.Shared(func() (*Server, error) { return StartPostgres(Config{}) })

// Postgres returns the URL of an empty database on the server that this binary's tests share.
func Postgres(t testing.TB) string {
	t.Helper()
	return sharedPostgres(t).Database(t)
}

// StartPostgres starts PostgreSQL. LOCKSTEP_TEST_POSTGRES chooses the postgres program.
func StartPostgres(config Config) (*Server, error) {
	return start(dialect{
		driver: "pgx",
		source: func(addr, database string) string {
			return "postgres://postgres@" + addr + "/" + database + "?sslmode=disable"
		},
		admin:    "postgres",
		shutdown: syscall.SIGQUIT,
		commands: postgresCommands,
	}, config)
}

func postgresCommands(s *Server, config Config) (initialise, serve []string, err error) {
	program, err := testenv.Program("LOCKSTEP_TEST_POSTGRES", "postgres")
	if err != nil {
		return nil, nil, err
	}
	if program, err = filepath.EvalSymlinks(program); err != nil {
		return nil, nil, err
	}
	initialise = []string{
		filepath.Join(filepath.Dir(program), "initdb"), "--pgdata=data",
		"--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync",
	}
	serve = []string{
		program, "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(s.port.Number),
		"--unix_socket_directories=", "--max_connections=500",
	}
	if !config.Durable {
		serve = append(serve, "--fsync=off", "--full_page_writes=off")
	}
	return initialise, serve, nil
}
