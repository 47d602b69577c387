package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/config"
	"github.com/lockstep-scheduler/lockstep/internal/embedded"
	"github.com/lockstep-scheduler/lockstep/internal/redisurl"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// Connect returns a client of a file's namespace, once Redis has answered, and the
// function that closes it. It starts neither a worker nor the embedded engine,
// which must be running if the file names it.
func Connect(ctx context.Context, file *config.File) (client *jobs.Client, disconnect func(), err error) {
	settings := configOf(file, nil)
	settings.JoinEmbedded = true
	c, err := settings.connect()
	if err != nil {
		return nil, nil, err
	}
	disconnect = func() { _ = c.close() } // closing a client loses nothing
	if err := c.check(ctx); err != nil {
		disconnect()
		return nil, nil, err
	}
	return newClient(Config{}, c.locker, newEntries(Config{File: file})), disconnect, nil
}

func newLocker(lc fx.Lifecycle, settings Config) (*locking.Locker, error) {
	c, err := settings.connect()
	if err != nil {
		return nil, err
	}
	lc.Append(fx.StopHook(c.close)) // apart, so that it runs if the check fails
	lc.Append(fx.StartHook(c.startRedis))
	lc.Append(fx.StartHook(c.check))
	return c.locker, nil
}

func newClient(settings Config, locker *locking.Locker, entries *entries) *jobs.Client {
	return jobs.NewClient(locker, slices.Concat([]jobs.Hook{entries.adjust}, settings.Hooks)...)
}

// A connection is a locker, and whatever was opened for it.
type connection struct {
	locker     *locking.Locker
	server     string // fit to show
	startRedis func() error
	closeRedis func() error
}

func (c Config) log() *zap.Logger { return cmp.Or(c.Logger, c.Locks.Logger, zap.NewNop()) }

// engine returns a client of the embedded engine. Starting that is left for later,
// since fx runs no hook that could free the folder when fx.New fails.
func (c Config) engine(conn *connection) (redis.UniversalClient, error) {
	dir := cmp.Or(c.DataDir, ".lockstep")
	if c.JoinEmbedded {
		rdb, err := embedded.Connect(dir)
		if err != nil {
			return nil, err
		}
		conn.closeRedis = rdb.Close
		return rdb, nil
	}
	engine := embedded.Defer(dir)
	conn.startRedis, conn.closeRedis = engine.Start, engine.Close
	c.log().Info("using the embedded engine, which serves one machine only", zap.String("data_dir", dir))
	return engine.Client(), nil
}

func (c Config) connect() (_ *connection, err error) {
	nothing := func() error { return nil }
	rdb, conn := c.Redis, &connection{server: "Redis", startRedis: nothing, closeRedis: nothing}
	switch {
	case (c.Redis == nil) == (c.RedisURL == ""):
		return nil, errors.New("app.Config needs exactly one of Redis and RedisURL")
	case c.RedisURL == config.Embedded:
		conn.server = "the embedded engine"
		rdb, err = c.engine(conn)
	case c.RedisURL != "":
		if rdb, err = redisurl.Open(c.RedisURL); err == nil {
			conn.server, conn.closeRedis = redisurl.Redact(c.RedisURL), rdb.Close
		}
	}
	if err != nil {
		return nil, err
	}
	c.Locks.Logger = c.log()
	if conn.locker, err = locking.New(rdb, c.Locks); err != nil {
		return nil, errors.Join(err, conn.closeRedis())
	}
	return conn, nil
}

func (c *connection) check(ctx context.Context) error {
	if err := c.locker.Check(ctx); err != nil {
		return fmt.Errorf("connect to %s: %w", c.server, err)
	}
	return nil
}

func (c *connection) close() error {
	c.locker.Close()
	return c.closeRedis()
}
