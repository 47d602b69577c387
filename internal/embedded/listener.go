package embedded

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

const (
	loginTimeout = 10 * time.Second
	loginOK      = "+OK\r\n"
)

// login is the first thing a client sends: AUTH, as redis-cli would write it.
// It is compared as bytes, so nothing from a stranger reaches miniredis's parser.
func login(password string) string {
	return fmt.Sprintf("*2\r\n$4\r\nAUTH\r\n$%d\r\n%s\r\n", len(password), password)
}

// A listener admits loopback connections that know its password. The endpoint
// file holds its address and that password, both new at each start.
type listener struct {
	net.Listener
	endpoint string
	password string
	stop     context.CancelFunc
	running  sync.WaitGroup
}

func listen(endpoint string, serve func(net.Conn) error) (*listener, error) {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &listener{Listener: tcp, endpoint: endpoint, password: rand.Text()}
	if err := replaceFile(endpoint, func(w *bufio.Writer) { fmt.Fprintln(w, tcp.Addr(), l.password) }); err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	ctx, stop := context.WithCancel(context.Background())
	l.stop = stop
	l.running.Go(func() {
		for {
			conn, err := tcp.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err != nil {
				time.Sleep(100 * time.Millisecond) // out of file descriptors, for now
				continue
			}
			l.running.Go(func() {
				if l.admit(ctx, conn) != nil || serve(conn) != nil {
					conn.Close()
				}
			})
		}
	})
	return l, nil
}

func (l *listener) admit(ctx context.Context, conn net.Conn) error {
	return handshake(ctx, conn, func() error {
		if err := expect(conn, login(l.password)); err != nil {
			_, _ = io.WriteString(conn, "-NOAUTH the embedded engine's password is in its data folder\r\n")
			return err
		}
		_, err := io.WriteString(conn, loginOK)
		return err
	})
}

func (l *listener) close() error {
	l.stop()
	err := l.Close()
	l.running.Wait()
	if removal := os.Remove(l.endpoint); !errors.Is(removal, os.ErrNotExist) {
		err = errors.Join(err, removal)
	}
	return err
}

// handshake runs exchange, and closes conn if ctx ends or loginTimeout passes first.
func handshake(ctx context.Context, conn net.Conn, exchange func() error) error {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	disarm := context.AfterFunc(ctx, func() { conn.Close() })
	err := exchange()
	if !disarm() {
		return ctx.Err()
	}
	return err
}

func expect(conn net.Conn, want string) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil {
		return err
	}
	if subtle.ConstantTimeCompare(got, []byte(want)) != 1 {
		return errors.New("login refused")
	}
	return nil
}
