package workload

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep-scheduler/lockstep/bench/contestant"
)

// A till is the shop's side of a sale: its SQL, its clock and its audit.
type till struct {
	orders       []contestant.Order
	began        func() time.Time // at its first call
	took         time.Duration
	left         atomic.Int64
	transactions atomic.Int64
	done         chan struct{}
}

// newTill stocks each SKU with a unit for every order.
func newTill(ctx context.Context, conn *pgx.Conn, orders []contestant.Order) (*till, error) {
	t := &till{orders: orders, began: sync.OnceValue(time.Now), done: make(chan struct{})}
	t.left.Store(int64(len(orders)))
	_, err := conn.Exec(ctx, fmt.Sprintf(`
		DROP TABLE IF EXISTS stock, deductions;
		CREATE TABLE stock (sku integer PRIMARY KEY, quantity integer NOT NULL) WITH (fillfactor = 70);
		CREATE TABLE deductions (order_id integer NOT NULL, sku integer NOT NULL);
		INSERT INTO stock SELECT generate_series(1, %d), %d;
		ANALYZE stock`, skus, len(orders)))
	return t, err
}

func (t *till) Deduct(ctx context.Context, tx pgx.Tx, orders []contestant.Order, lockRows bool) error {
	t.began()
	var ids, lines []int
	wanted := map[int]int{}
	for _, order := range orders {
		for _, sku := range order.SKUs {
			ids, lines = append(ids, order.N), append(lines, sku)
			wanted[sku]++
		}
	}
	read := "SELECT sku, quantity FROM stock WHERE sku = ANY($1)"
	if lockRows {
		read += " ORDER BY sku FOR UPDATE"
	}
	var (
		sku, quantity int
		changed, left []int
	)
	rows, _ := tx.Query(ctx, read, slices.Collect(maps.Keys(wanted))) // the rows have any error
	if _, err := pgx.ForEachRow(rows, []any{&sku, &quantity}, func() error {
		changed, left = append(changed, sku), append(left, quantity-wanted[sku])
		return nil
	}); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, `
		WITH noted AS (INSERT INTO deductions SELECT * FROM unnest($1::integer[], $2::integer[]))
		UPDATE stock SET quantity = ($4::integer[])[array_position($3::integer[], sku)] WHERE sku = ANY($3)`, ids, lines, changed, left)
	return err
}

func (t *till) Committed(orders int) {
	t.transactions.Add(1)
	if t.left.Add(-int64(orders)) == 0 {
		t.took = time.Since(t.began())
		close(t.done)
	}
}

func (t *till) await(ctx context.Context) error {
	if _, err := receive(ctx, t.done); err != nil {
		return fmt.Errorf("%d of %d orders did not commit: %w", t.left.Load(), len(t.orders), err)
	}
	return nil
}

// audit checks that each line was deducted once, and that no update of the stock was lost.
func (t *till) audit(ctx context.Context, conn *pgx.Conn) error {
	var lines, rows, distinct, taken int
	for _, order := range t.orders {
		lines += len(order.SKUs)
	}
	err := conn.QueryRow(ctx, "SELECT count(*), count(DISTINCT (order_id, sku)), (SELECT sum($1 - quantity) FROM stock) FROM deductions",
		len(t.orders)).Scan(&rows, &distinct, &taken)
	if err == nil && (rows != lines || distinct != lines || taken != lines) {
		err = fmt.Errorf("%d lines gave %d deductions, %d of them distinct, and took %d units", lines, rows, distinct, taken)
	}
	return err
}
