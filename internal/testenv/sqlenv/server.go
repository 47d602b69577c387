// Package sqlenv starts PostgreSQL and MariaDB for tests and benchmarks. It is
// apart from testenv so that only its users link the drivers, which it
// registers with database/sql as "pgx" and "mysql".
package sqlenv

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// Config says how to start a server. The zero value suits tests.
type Config struct {
	// Durable makes commits wait for the disk, as benchmarks should.
	Durable bool
	// Args are passed on to the server.
	Args []string
}

// A Server is one SQL server process with a data folder of its own.
type Server struct {
	Addr string

	dialect dialect
	dir     string
	owner   *syscall.Credential // nil unless we are root
	command []string
	port    *testenv.Port
	process *testenv.Process
}

// A dialect is what differs between the kinds of server.
type dialect struct {
	driver   string
	source   func(addr, database string) string
	admin    string         // a database that always exists
	shutdown syscall.Signal // the quickest end that leaves no process behind
	commands func(s *Server, config Config) (initialise, serve []string, err error)
}

func start(d dialect, config Config) (_ *Server, err error) {
	s := &Server{dialect: d}
	if s.port, err = testenv.ReservePort(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Stop()
		}
	}()
	s.Addr = s.port.Addr()
	if err := s.makeFolder(); err != nil {
		return nil, err
	}
	initialise, serve, err := d.commands(s, config)
	if err != nil {
		return nil, err
	}
	s.command = append(serve, config.Args...)
	process, err := s.run(initialise)
	if err != nil {
		return nil, err
	}
	if err := process.Wait(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", initialise[0], err, process.Output())
	}
	if err := s.Restart(); err != nil {
		return nil, err
	}
	return s, nil
}

// makeFolder gives the folder to nobody if we are root, as whom the servers refuse to run.
func (s *Server) makeFolder() (err error) {
	if s.dir, err = os.MkdirTemp("", "lockstep-sql-"); err != nil || os.Geteuid() != 0 {
		return err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

func (s *Server) run(command []string) (*testenv.Process, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	return testenv.StartProcess(cmd)
}

// Kill ends the server without a clean shutdown. It keeps its port and data for [Server.Restart].
func (s *Server) Kill() {
	if s.process != nil {
		s.process.Signal(s.dialect.shutdown)
		<-s.process.Done()
	}
}

// Restart kills the server if it runs, starts it again and waits until it serves.
func (s *Server) Restart() (err error) {
	s.Kill()
	if s.process, err = s.run(s.command); err != nil {
		return err
	}
	return s.process.Await("the SQL server to start", func() bool { return s.exec("SELECT 1") == nil })
}

// Stop ends the server for good and deletes its data.
func (s *Server) Stop() {
	s.Kill()
	s.port.Release()
	os.RemoveAll(s.dir)
}

// CreateDatabase makes an empty database and returns what sql.Open needs to reach it.
func (s *Server) CreateDatabase() (string, error) {
	name := "db_" + strings.ToLower(rand.Text()[:12])
	return s.dialect.source(s.Addr, name), s.exec("CREATE DATABASE " + name)
}

// Database is [Server.CreateDatabase] for a test.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	source, err := s.CreateDatabase()
	testenv.Check(t, err)
	return source
}

func (s *Server) exec(statement string) error {
	db, err := sql.Open(s.dialect.driver, s.dialect.source(s.Addr, s.dialect.admin))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.Exec(statement)
	return err
}
