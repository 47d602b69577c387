package harness

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
)

// databases are the PostgreSQL servers of a run. Unlike Redis they are slow to
// start, so cells share them, and each starts only when a cell needs it.
type databases struct {
	servers map[*sqlenv.Config]*sqlenv.Server
}

// create makes an empty database. Dropping it keeps its vacuuming out of later cells.
func (d *databases) create(config *sqlenv.Config) (url string, drop func() error, err error) {
	server := d.servers[config]
	if server == nil {
		if server, err = sqlenv.StartPostgres(*config); err != nil {
			return "", nil, err
		}
		if d.servers == nil {
			d.servers = map[*sqlenv.Config]*sqlenv.Server{}
		}
		d.servers[config] = server
	}
	url, err = server.CreateDatabase()
	return url, func() error { return dropDatabase(context.Background(), url) }, err
}

func dropDatabase(ctx context.Context, url string) error {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return err
	}
	name := pgx.Identifier{config.Database}.Sanitize()
	config.Database = "postgres"
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, "DROP DATABASE "+name+" WITH (FORCE)")
	return errors.Join(err, conn.Close(ctx))
}

func (d *databases) stop() {
	for _, server := range d.servers {
		server.Stop()
	}
}
