package shop

import (
	"regexp"
	"slices"

	"github.com/lockstep-scheduler/lockstep/jobs"
)

// An Order is sold whole or not at all.
type Order struct {
	ID    string `json:"id"`
	Lines []Line `json:"lines"`
}

// A Line is some units of one SKU.
type Line struct {
	SKU      string `json:"sku"`
	Quantity int    `json:"quantity"`
}

// A Receipt is an order that has been taken out of the stock.
type Receipt Order

// A rejection is an ordinary "no". The job is not retried, and errors.Is matches it in any process.
const (
	ErrSoldOut  = jobs.Rejection("sold out")
	ErrBadID    = jobs.Rejection("an ID or SKU is 1 to 64 letters, digits, - or _")
	ErrBadLines = jobs.Rejection("an order has 1 to 5 lines, each with a SKU of its own and a quantity above 0")
)

var name = regexp.MustCompile(`^[\pL\pM\pN_-]{1,64}$`)

// Validate returns why the order cannot be taken, whatever the stock.
func (o Order) Validate() error {
	if !name.MatchString(o.ID) {
		return ErrBadID
	}
	if len(o.Lines) < 1 || len(o.Lines) > 5 {
		return ErrBadLines
	}
	for i, line := range o.Lines {
		if !name.MatchString(line.SKU) {
			return ErrBadID
		}
		if line.Quantity < 1 || slices.ContainsFunc(o.Lines[:i], func(l Line) bool { return l.SKU == line.SKU }) {
			return ErrBadLines
		}
	}
	return nil
}
