package app_test

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/redis/go-redis/v9"
	"go.uber.org/fx"
	"go.uber.org/zap"
	_ "modernc.org/sqlite"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

type Order struct {
	SKU      string
	Quantity int
}

var Deduct = jobs.Definition[Order, int]{Name: "inventory.deduct", Lock: locking.Spec[Order]{Key: "sku:#{SKU}"}}
var Report = jobs.Definition[jobs.None, jobs.None]{Name: "inventory.report"}
var paying = locking.Spec[*http.Request]{Key: "order:#{PathValue('id')}", Wait: locking.NoWait, Message: "this order is being paid"}

type Shop struct{ log *zap.Logger }

func NewShop(log *zap.Logger) *Shop { return &Shop{log} }

func (s *Shop) Deduct(ctx context.Context, tx *txsync.Tx[*sql.Tx], job *jobs.Job[Order]) (left int, err error) {
	const deduct = "UPDATE stock SET quantity = quantity - $1 WHERE sku = $2 RETURNING quantity"
	err = tx.SQL.QueryRowContext(ctx, deduct, job.Args.Quantity, job.Args.SKU).Scan(&left)
	if err == nil && left < 0 {
		return 0, jobs.Rejection("sold out")
	}
	return left, err
}

func (s *Shop) Report(_ context.Context, job *jobs.Job[jobs.None]) (jobs.None, error) {
	s.log.Info("stock report", zap.Time("tick", job.Tick))
	return nil, nil
}

func (s *Shop) Pay(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }

func openDB() (*sql.DB, error) { return sql.Open("sqlite", "shop.db") }

func ExampleFromFile() {
	fx.New(
		app.FromFile("config.yaml"),
		fx.Provide(openDB, http.NewServeMux, NewShop),
		app.HandleTx(Deduct, (*Shop).Deduct),
		app.Handle(Report, (*Shop).Report),
		app.Cron("30 2 * * *", Report, nil),
		app.Route("POST /orders/{id}/pay", paying, (*Shop).Pay),
	).Run()
}

func ExampleConfig() {
	service := fx.Supply(redis.NewClient(&redis.Options{}), zap.NewNop(), NewShop(zap.NewNop()))

	fx.New(
		service,
		fx.Provide(func(rdb *redis.Client, log *zap.Logger) app.Config {
			return app.Config{Redis: rdb, Logger: log, Locks: locking.Config{Namespace: "shop"}}
		}),
		app.Module,
		app.Handle(Report, (*Shop).Report),
	).Run()
}
