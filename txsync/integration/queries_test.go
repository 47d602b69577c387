package integration

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Queries has the shape of what sqlc generates for pgx: methods on an interface that pools and transactions satisfy.
type Queries struct{ db DBTX }

type DBTX interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
	Query(context.Context, string, ...any) (pgx.Rows, error)
	QueryRow(context.Context, string, ...any) pgx.Row
}

func New(db DBTX) *Queries { return &Queries{db} }

func (q *Queries) WithTx(tx pgx.Tx) *Queries { return New(tx) }

func (q *Queries) Quantity(ctx context.Context, sku string) (quantity int, err error) {
	err = q.db.QueryRow(ctx, "SELECT quantity FROM stocks WHERE sku = $1", sku).Scan(&quantity)
	return quantity, err
}

func (q *Queries) SetQuantity(ctx context.Context, sku string, quantity int) error {
	_, err := q.db.Exec(ctx, "UPDATE stocks SET quantity = $2 WHERE sku = $1", sku, quantity)
	return err
}
