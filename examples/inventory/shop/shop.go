// Package shop is a small shop that any number of replicas can run at once.
//
// No statement in it locks a row. Each job declares the keys that it needs, and
// Lockstep runs it holding them, in a transaction whose effects happen once.
package shop

import (
	"database/sql"
	"net/http"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/txsync"
)

// Module is one replica. It needs [app.Module], a [*sql.DB] and a [*zap.Logger].
var Module = fx.Module("shop",
	fx.Provide(New, http.NewServeMux),

	app.HandleBatchTx(Deduct, 200, (*Shop).Deduct),
	app.HandleTx(Report, (*Shop).Report),

	app.Workflow(Checkout),
	app.HandleTx(Restock, (*Shop).Restock),
	app.Handle(Confirm, (*Shop).Confirm),
	app.HandleTx(Ship, (*Shop).Ship),
	app.HandleTx(Refund, (*Shop).Refund),

	fx.Invoke((*Shop).routes),
	app.Route("POST /orders/{id}/pay", paying, (*Shop).Pay),
)

// A Shop has the handlers of the jobs and routes.
type Shop struct {
	pool *sql.DB
	db   *txsync.DB[*sql.Tx]
	jobs *jobs.Client
	runs *workflow.Client
	log  *zap.Logger
}

// Tx is a transaction that keeps its keys until it has committed or rolled back.
type Tx = txsync.Tx[*sql.Tx]

// New returns a shop on a database that has the tables of [Schema].
func New(pool *sql.DB, db *txsync.DB[*sql.Tx], client *jobs.Client, runs *workflow.Client, log *zap.Logger) *Shop {
	return &Shop{pool, db, client, runs, log}
}
