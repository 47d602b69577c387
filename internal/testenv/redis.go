package testenv

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Redis is one redis-server process; LOCKSTEP_TEST_REDIS_SERVER chooses the
// program. It saves nothing unless started with "--appendonly", "yes". Kill,
// Restart, Pause, Resume and Stop must not run at the same time as each other.
type Redis struct {
	Addr string

	program string
	args    []string
	dir     string
	port    *Port
	process *Process
}

var sharedRedis = Shared(func() (*Redis, error) { return StartRedis() })

// SharedRedis returns the server that all tests of this binary share. A test
// keeps to its own [Namespace] there and does the server no harm.
func SharedRedis(t testing.TB) *Redis {
	t.Helper()
	return sharedRedis(t)
}

// NewRedis starts a server for this test alone, with extra redis-server arguments.
func NewRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	r, err := StartRedis(args...)
	return own(t, r, err)
}

// StartRedis starts a server, with extra redis-server arguments.
func StartRedis(args ...string) (*Redis, error) { return startRedis(serverConfig, args) }

const serverConfig = `save ""
repl-diskless-sync no
`

func startRedis(config string, args []string) (_ *Redis, err error) {
	r := &Redis{}
	if r.program, err = Program("LOCKSTEP_TEST_REDIS_SERVER", "redis-server", "valkey-server"); err != nil {
		return nil, err
	}
	if r.port, err = ReservePort(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.Stop()
		}
	}()
	if r.dir, err = os.MkdirTemp("", "lockstep-redis-"); err != nil {
		return nil, err
	}
	// With a file, a role that Sentinel assigns survives a restart.
	file := filepath.Join(r.dir, "redis.conf")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return nil, err
	}
	r.Addr = r.port.Addr()
	r.args = slices.Concat([]string{file, "--bind", "127.0.0.1", "--port", strconv.Itoa(r.port.Number)}, args)
	if err := r.Restart(); err != nil {
		return nil, err
	}
	return r, nil
}

// URL returns the server's redis:// URL.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Client returns a new client, which is closed when the test ends.
func (r *Redis) Client(t testing.TB) *redis.Client { return Client(t, r.Addr) }

// Client returns a new client of addr, which is closed when the test ends.
func Client(t testing.TB, addr string) *redis.Client {
	client := redis.NewClient(clientOptions(addr))
	t.Cleanup(func() { client.Close() })
	return client
}

func clientOptions(addr string) *redis.Options {
	return &redis.Options{Addr: addr, ContextTimeoutEnabled: true, MaintNotificationsConfig: noMaintenance()}
}

func noMaintenance() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

// Do sends one command on a connection of its own, without retries.
func (r *Redis) Do(args ...any) *redis.Cmd {
	conn, err := net.Dial("tcp", r.Addr) // here, because go-redis logs a failed dial
	if err != nil {
		return redis.NewCmdResult(nil, err)
	}
	defer conn.Close()
	options := clientOptions(r.Addr)
	options.Dialer = func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	options.MaxRetries, options.Protocol, options.ReadTimeout = -1, 2, Patience
	client := redis.NewClient(options)
	defer client.Close()
	return client.Do(context.Background(), args...)
}

// says reports whether the reply to a command contains text.
func (r *Redis) says(text string, command ...any) bool {
	reply, _ := r.Do(command...).Text()
	return strings.Contains(reply, text)
}

// Kill is kill -9. The server keeps its port and folder for [Redis.Restart].
func (r *Redis) Kill() {
	if r.process != nil {
		r.process.Kill()
	}
}

// Restart kills the server if it runs, starts it on the same port and folder,
// and waits until it serves.
func (r *Redis) Restart() error {
	r.Kill()
	cmd := exec.Command(r.program, r.args...)
	cmd.Dir = r.dir
	process, err := StartProcess(cmd)
	if err != nil {
		return err
	}
	r.process = process
	return process.Await("Redis to start", func() bool {
		log := strings.ToLower(process.Output())
		return strings.Contains(log, "ready to accept connections") || strings.Contains(log, "+monitor")
	})
}

// Pause freezes the server: connections stay open and nothing is answered.
func (r *Redis) Pause() { r.process.Pause() }

// Resume lets a paused server go on.
func (r *Redis) Resume() { r.process.Resume() }

// Stop ends the server for good and deletes its data. It may be called again.
func (r *Redis) Stop() {
	r.Kill()
	r.port.Release()
	os.RemoveAll(r.dir)
}
