package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/redis/go-redis/v9"
)

// ErrNotRunning means that no engine is using the data folder.
var ErrNotRunning = errors.New("no embedded engine is running")

// Connect returns a client of the engine that runs on a data folder, in this
// process or another. The client follows a restart of that engine. The caller closes it.
func Connect(dir string) (*redis.Client, error) {
	conn, err := dial(context.Background(), dir)
	if err != nil {
		return nil, err
	}
	conn.Close()
	return redis.NewClient(clientOptions(func(ctx context.Context) (net.Conn, error) { return dial(ctx, dir) })), nil
}

func dial(ctx context.Context, dir string) (net.Conn, error) {
	notRunning := fmt.Errorf("%w on the data folder %s: start `scheduler run`, or your application, first", ErrNotRunning, dir)
	endpoint, err := os.ReadFile(filepath.Join(dir, endpointFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notRunning
	} else if err != nil {
		return nil, fmt.Errorf("find the embedded engine: %w", err)
	}

	// A killed engine leaves its endpoint behind, and by now the port may be another program's.
	addr, password, _ := strings.Cut(strings.TrimSpace(string(endpoint)), " ")
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err == nil {
		if err = handshake(ctx, conn, func() error {
			if _, err := io.WriteString(conn, login(password)); err != nil {
				return err
			}
			return expect(conn, loginOK)
		}); err == nil {
			return conn, nil
		}
		conn.Close()
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return nil, fmt.Errorf("the embedded engine on the data folder %s does not answer: %w", dir, err)
	}
	return nil, notRunning
}
