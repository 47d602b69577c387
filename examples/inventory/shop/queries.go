package shop

import (
	"context"
	"database/sql"
	_ "embed"
	"strconv"
	"strings"
)

// Schema makes the shop's tables if they are not there. Lockstep makes its own.
//
//go:embed schema.sql
var Schema string

// readStock leaves out SKUs that the shop does not have.
func readStock(ctx context.Context, tx *sql.Tx, lines []Line) (stock, error) {
	var skus values
	asked := map[string]bool{}
	for _, line := range lines {
		if !asked[line.SKU] {
			asked[line.SKU] = true
			skus.add(line.SKU)
		}
	}
	rows, err := tx.QueryContext(ctx, "SELECT sku, quantity FROM stock WHERE sku IN ("+skus.sql()+")", skus.args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	left := stock{}
	for rows.Next() {
		var line Line
		if err := rows.Scan(&line.SKU, &line.Quantity); err != nil {
			return nil, err
		}
		left[line.SKU] = line.Quantity
	}
	return left, rows.Err()
}

func writeStock(ctx context.Context, tx *sql.Tx, left stock) error {
	var rows values
	for sku, quantity := range left {
		rows.add(sku, strconv.Itoa(quantity)) // PostgreSQL takes these columns for text
	}
	_, err := tx.ExecContext(ctx,
		"UPDATE stock SET quantity = CAST(v.column2 AS integer) FROM (VALUES "+rows.sql()+") AS v WHERE sku = v.column1", rows.args...)
	return err
}

func addDeductions(ctx context.Context, tx *sql.Tx, orders []Order) error {
	var rows values
	for _, order := range orders {
		for _, line := range order.Lines {
			rows.add(order.ID, line.SKU, line.Quantity)
		}
	}
	_, err := tx.ExecContext(ctx, "INSERT INTO deductions (order_id, sku, quantity) VALUES "+rows.sql(), rows.args...)
	return err
}

// values gathers rows of parameters, so that a statement serves a whole batch.
type values struct {
	rows []string
	args []any
}

func (v *values) add(row ...any) {
	marks := make([]string, len(row))
	for i := range row {
		marks[i] = "$" + strconv.Itoa(len(v.args)+i+1)
	}
	v.rows, v.args = append(v.rows, "("+strings.Join(marks, ", ")+")"), append(v.args, row...)
}

// sql returns text such as ($1, $2), ($3, $4).
func (v *values) sql() string { return strings.Join(v.rows, ", ") }
