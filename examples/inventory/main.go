// Inventory runs a flash sale on three replicas of a small shop, and audits it.
// The code to copy is in the folder shop.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"go.uber.org/dig"
)

// settings are the flags, and all that a replica needs to know.
type settings struct {
	Redis, DB, Namespace string
	Folder               string // temporary
	Orders               int
	Serve, Chaos         bool
	Listen               string
}

func main() {
	var s settings
	flag.StringVar(&s.Redis, "redis", "embedded", "a redis://, rediss://, redis+sentinel:// or redis+cluster:// `URL`")
	flag.StringVar(&s.DB, "db", "", "a postgres:// `URL`, or sqlite:PATH (default a temporary SQLite file)")
	flag.StringVar(&s.Namespace, "namespace", "inventory", "keeps shops with different databases apart on one Redis")
	flag.IntVar(&s.Orders, "orders", 6000, "how many orders the sale has")
	flag.BoolVar(&s.Chaos, "chaos", false, "run the replicas as processes, and kill and pause them during the sale")
	flag.BoolVar(&s.Serve, "serve", false, "serve the shop over HTTP in place of a sale")
	flag.StringVar(&s.Listen, "listen", "127.0.0.1:8080", "the `address` for -serve")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx, s); err != nil {
		fmt.Fprintln(os.Stderr, "inventory:", dig.RootCause(err))
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings) (err error) {
	switch brief := os.Getenv(replicaVariable); {
	case brief != "":
		return runReplica(ctx, brief)
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; -help lists the flags", flag.Arg(0))
	case s.Orders < 1 || s.Orders > 1_000_000:
		return errors.New("-orders must be from 1 to 1000000")
	case s.Serve && s.Chaos:
		return errors.New("-chaos is for the sale, and does not go with -serve")
	}
	if s.Folder, err = os.MkdirTemp("", "inventory-"); err != nil {
		return err
	}
	defer os.RemoveAll(s.Folder)
	if s.DB == "" {
		s.DB = "sqlite:" + filepath.Join(s.Folder, "shop.db")
	}
	if s.Serve {
		return serve(ctx, s)
	}
	return runSale(ctx, s)
}
