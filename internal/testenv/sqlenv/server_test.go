package sqlenv_test

import (
	"database/sql"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestDatabasesAreApartAndSurviveARestart(t *testing.T) {
	for driver, start := range map[string]func(sqlenv.Config) (*sqlenv.Server, error){
		"pgx": sqlenv.StartPostgres, "mysql": sqlenv.StartMySQL,
	} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			server, err := start(sqlenv.Config{})
			testenv.Check(t, err)
			t.Cleanup(server.Stop)
			exec := func(source, statement string) error {
				db, err := sql.Open(driver, source)
				testenv.Check(t, err)
				defer db.Close()
				_, err = db.Exec(statement)
				return err
			}
			first, second := server.Database(t), server.Database(t)
			testenv.Check(t, exec(first, "CREATE TABLE stock (n INT)"))
			testenv.Check(t, server.Restart())
			testenv.Check(t, exec(first, "SELECT n FROM stock"))
			if exec(second, "SELECT n FROM stock") == nil {
				t.Error("one database sees another's table")
			}
		})
	}
}
