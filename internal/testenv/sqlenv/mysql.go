package sqlenv

import (
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the "mysql" driver

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

var sharedMySQL = testenv.Shared(func() (*Server, error) { return StartMySQL(Config{}) })

// MySQL returns the DSN of an empty database on the MariaDB server that this
// binary's tests share. The DSN has no parameters.
func MySQL(t testing.TB) string {
	t.Helper()
	return sharedMySQL(t).Database(t)
}

// StartMySQL starts MariaDB. LOCKSTEP_TEST_MARIADBD chooses the mariadbd program.
func StartMySQL(config Config) (*Server, error) {
	return start(dialect{
		driver:   "mysql",
		source:   func(addr, database string) string { return "root@tcp(" + addr + ")/" + database },
		admin:    "mysql",
		shutdown: syscall.SIGKILL,
		commands: mariadbCommands,
	}, config)
}

func mariadbCommands(s *Server, config Config) (initialise, serve []string, err error) {
	program, err := testenv.Program("LOCKSTEP_TEST_MARIADBD", "mariadbd")
	if err != nil {
		return nil, nil, err
	}
	installer, err := testenv.Program("LOCKSTEP_TEST_MARIADB_INSTALL_DB", "mariadb-install-db")
	if err != nil {
		return nil, nil, err
	}
	// Servers that share a tmpdir delete each other's temporary tables.
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--tmpdir=" + s.dir, "--innodb-log-file-size=16M"}
	if !config.Durable {
		common = append(common, "--innodb-flush-log-at-trx-commit=2", "--debug-no-sync")
	}
	initialise = slices.Concat([]string{installer}, common, []string{"--auth-root-authentication-method=normal", "--skip-test-db"})
	serve = slices.Concat([]string{program}, common, []string{
		"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(s.port.Number), "--socket=mariadb.sock",
		"--max-connections=500", "--character-set-server=utf8mb4",
	})
	return initialise, serve, nil
}
