package shop

import (
	"context"
	"database/sql"
)

// A Status is what the database has of an order.
type Status struct {
	Receipt
	// State is reserved, paid, shipped or refunded. A refunded order has no lines once it is back in stock.
	State string `json:"state"`
}

// A querier is a pool or a transaction.
type querier interface {
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

func find(ctx context.Context, db querier, order string) (Status, error) {
	if !name.MatchString(order) {
		return Status{}, errNoOrder
	}
	rows, err := db.QueryContext(ctx, `
		SELECT coalesce(state, 'reserved'), coalesce(sku, ''), coalesce(quantity, 0)
		FROM (SELECT CAST($1 AS text) AS order_id) AS wanted
		LEFT JOIN payments USING (order_id) LEFT JOIN deductions USING (order_id)
		WHERE state IS NOT NULL OR sku IS NOT NULL ORDER BY sku`, order)
	if err != nil {
		return Status{}, err
	}
	defer rows.Close()
	status := Status{Receipt: Receipt{ID: order, Lines: []Line{}}}
	for rows.Next() {
		var line Line
		if err := rows.Scan(&status.State, &line.SKU, &line.Quantity); err != nil {
			return Status{}, err
		}
		if line.SKU != "" {
			status.Lines = append(status.Lines, line)
		}
	}
	if err := rows.Err(); err != nil || status.State != "" {
		return status, err
	}
	return status, errNoOrder
}
