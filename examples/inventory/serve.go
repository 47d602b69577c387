package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"
)

const welcome = `The shop has 100 tea, 100 cups and 1 teapot, less what it has sold. Try:

  curl %[1]s/orders -d '{"id": "a1", "lines": [{"sku": "teapot", "quantity": 1}]}'
  curl %[1]s/orders/a1/pay -d '{"address": "1 High Street"}'
  curl %[1]s/orders/a1

`

// serve runs one replica with an HTTP server. More can join it on the same Redis and database.
func serve(ctx context.Context, s settings) error {
	db, err := prepareDatabase(ctx, s.DB)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `INSERT INTO stock (sku, initial, quantity)
		VALUES ('tea', 100, 100), ('cup', 100, 100), ('teapot', 1, 1) ON CONFLICT DO NOTHING`)
	if err := errors.Join(err, db.Close()); err != nil {
		return fmt.Errorf("stock the shop: %w", err)
	}
	listener, err := net.Listen("tcp", s.Listen)
	if err != nil {
		return err
	}
	defer listener.Close()

	var mux *http.ServeMux
	node := fmt.Sprint("shop-", os.Getpid())
	stop, err := startNode(ctx, s.config(node), s.replica(node, "* * * * *"), fx.Populate(&mux))
	if err != nil {
		return err
	}
	defer stop()
	fmt.Printf(welcome, "http://"+listener.Addr().String())

	const patience = 30 * time.Second
	handler := http.TimeoutHandler(http.NewCrossOriginProtection().Handler(mux), patience, "try again\n")
	server := &http.Server{Handler: handler, ReadTimeout: patience}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(listener) })
	<-ctx.Done()
	// Requests end before the node that answers them does.
	if err = errors.Join(server.Shutdown(context.Background()), group.Wait()); errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}
