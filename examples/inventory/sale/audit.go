package sale

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep-scheduler/lockstep/examples/inventory/shop"
)

// An Audit compares what the buyers were told with what the database has.
type Audit struct {
	Sold, Refused, Reports int
	OrdersPerSecond        float64

	// In a sale that passes, all of these are 0.
	Oversold      int // units deducted beyond the initial stock
	DeductedTwice int // orders
	Unanswered    int // orders that got neither a receipt nor "sold out"
	WrongAnswers  int // receipts that are not the deductions, and refusals that the stock does not bear out
	LostUpdates   int // SKUs whose quantity is not the initial one less the deductions
	ReportedTwice int // ticks

	cause error // of the first unanswered order
}

// Audit is for a sale that has run.
func (s *Sale) Audit(ctx context.Context, db *sql.DB) (Audit, error) {
	a := Audit{OrdersPerSecond: float64(len(s.orders)) / s.took.Seconds()}
	var (
		order, sku        string
		initial, quantity int
	)
	deducted, units, left := map[string][]shop.Line{}, map[string]int{}, map[string]int{}
	err := each(ctx, db, "SELECT order_id, sku, quantity FROM deductions WHERE sku LIKE $1", s.prefix+"%", func() {
		deducted[order] = append(deducted[order], shop.Line{SKU: sku, Quantity: quantity})
		units[sku] += quantity
	}, &order, &sku, &quantity)
	err = errors.Join(err, each(ctx, db, "SELECT sku, initial, quantity FROM stock WHERE sku LIKE $1", s.prefix+"%", func() {
		left[sku] = quantity
		a.Oversold += max(0, units[sku]-initial)
		if quantity != initial-units[sku] {
			a.LostUpdates++
		}
	}, &sku, &initial, &quantity))
	err = errors.Join(err, db.QueryRowContext(ctx, "SELECT count(*), count(*) - count(DISTINCT tick) FROM reports WHERE tick >= $1",
		s.began.Unix()).Scan(&a.Reports, &a.ReportedTwice))
	if err != nil {
		return a, fmt.Errorf("audit: %w", err)
	}
	for i, order := range s.orders {
		a.judge(order, s.answers[i], deducted[order.ID], left)
	}
	return a, nil
}

func (a *Audit) judge(order shop.Order, answer error, deducted []shop.Line, left map[string]int) {
	right := true
	switch {
	case answer == nil:
		a.Sold++
		right = len(deducted) == len(order.Lines) && !slices.ContainsFunc(order.Lines, func(l shop.Line) bool { return !slices.Contains(deducted, l) })
	case errors.Is(answer, shop.ErrSoldOut):
		a.Refused++
		// The stock only falls, so what was short then is short now.
		right = deducted == nil && slices.ContainsFunc(order.Lines, func(l shop.Line) bool { return left[l.SKU] < l.Quantity })
	default:
		if a.Unanswered++; a.cause == nil {
			a.cause = answer
		}
	}
	if len(deducted) > len(order.Lines) {
		a.DeductedTwice++
	} else if !right {
		a.WrongAnswers++
	}
}

// each scans a query's rows into some variables, and calls visit after each.
func each(ctx context.Context, db *sql.DB, query, arg string, visit func(), into ...any) error {
	rows, err := db.QueryContext(ctx, query, arg)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		visit()
	}
	return rows.Err()
}

// ErrFailed means that a sale has not passed its audit.
var ErrFailed = errors.New("the audit failed")

// Err returns nil if the sale has passed.
func (a Audit) Err() error {
	if a.Oversold+a.DeductedTwice+a.Unanswered+a.WrongAnswers+a.LostUpdates+a.ReportedTwice > 0 {
		return errors.Join(ErrFailed, a.cause)
	}
	return nil
}

// String returns a line for each figure.
func (a Audit) String() string {
	var text strings.Builder
	line := func(name string, n int) { fmt.Fprintf(&text, "%-16s %7d\n", name, n) }
	line("sold", a.Sold)
	line("refused", a.Refused)
	line("oversold", a.Oversold)
	line("deducted twice", a.DeductedTwice)
	line("unanswered", a.Unanswered)
	line("wrong answers", a.WrongAnswers)
	line("lost updates", a.LostUpdates)
	line("stock reports", a.Reports)
	line("reported twice", a.ReportedTwice)
	line("orders a second", int(a.OrdersPerSecond))
	return text.String()
}
