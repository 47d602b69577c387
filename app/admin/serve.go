package admin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"
)

// shutdownWithin is how long requests may go on once the server is told to stop.
const shutdownWithin = 2 * time.Second

// Listen opens a port for [Handler.Serve]. It refuses one that other machines can
// reach, unless the handler has a token or an Authorize hook.
func (h *Handler) Listen(address string) (net.Listener, error) {
	if !isLoopback(hostname(address)) && !h.config.authenticates() {
		return nil, fmt.Errorf("other machines can reach %q: set a token, or listen on 127.0.0.1", address)
	}
	return net.Listen("tcp", address)
}

// Serve serves until the context ends, and closes the listener.
func (h *Handler) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: h, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownWithin)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends what is left
	<-failed
	return server.Close()
}
