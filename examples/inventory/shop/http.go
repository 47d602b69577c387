package shop

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// While one request pays for an order, a second gets 429 and this message, from any replica.
var paying = locking.Spec[*http.Request]{Key: "order:#{PathValue('id')}", Wait: locking.NoWait, Message: "this order is being paid"}

const (
	errNoOrder     = jobs.Rejection("no such order, or it was not paid in time")
	errAlreadyPaid = jobs.Rejection("already paid")
	errBadJSON     = jobs.Rejection("the body is not the JSON that this route takes")
	errNoAddress   = jobs.Rejection("the address is missing")
)

func (s *Shop) routes(mux *http.ServeMux) {
	mux.HandleFunc("POST /orders", s.Place)
	mux.HandleFunc("GET /orders/{id}", func(w http.ResponseWriter, r *http.Request) { s.answer(w, r, r.PathValue("id"), nil) })
}

// Place starts a checkout, and answers with the receipt or "sold out". The buyer
// chooses the order's ID, so a double click places one order.
func (s *Shop) Place(w http.ResponseWriter, r *http.Request) {
	var order Order
	err := decode(r, &order)
	if err == nil {
		err = s.place(r.Context(), order)
	}
	s.answer(w, r, order.ID, err)
}

func (s *Shop) place(ctx context.Context, order Order) error {
	if err := order.Validate(); err != nil {
		return err
	}
	// Redis forgets a run some time after its end. The database does not.
	if _, err := find(ctx, s.pool, order.ID); !errors.Is(err, errNoOrder) {
		return err
	}
	run, err := Checkout.Start(ctx, s.jobs, order, jobs.WithID(RunID(order.ID)))
	if err == nil {
		_, err = workflow.AwaitStep(ctx, s.runs, run, Deduct)
	}
	return err
}

// Pay runs holding the order's key, so nobody else can pay between its check and its commit.
func (s *Shop) Pay(w http.ResponseWriter, r *http.Request) {
	var payment Payment
	err := decode(r, &payment)
	if payment.Order = r.PathValue("id"); err == nil {
		err = s.db.Run(r.Context(), func(ctx context.Context, tx *Tx) error { return pay(ctx, tx, payment) })
	}
	s.answer(w, r, payment.Order, err)
}

func pay(ctx context.Context, tx *Tx, payment Payment) error {
	switch status, err := find(ctx, tx.SQL, payment.Order); {
	case err != nil:
		return err
	case status.State != "reserved":
		return errAlreadyPaid
	case strings.TrimSpace(payment.Address) == "":
		return errNoAddress
	}
	if _, err := tx.SQL.ExecContext(ctx, "INSERT INTO payments (order_id, state) VALUES ($1, 'paid')", payment.Order); err != nil {
		return err
	}
	_, err := Confirm.Enqueue(ctx, tx, payment) // sent if and only if the payment commits
	return err
}

func decode[T any](r *http.Request, into *T) error {
	if json.NewDecoder(io.LimitReader(r.Body, 64<<10)).Decode(into) != nil {
		return errBadJSON
	}
	return nil
}

// answer writes an order's status, or else what went wrong.
func (s *Shop) answer(w http.ResponseWriter, r *http.Request, order string, err error) {
	var status Status
	if err == nil {
		status, err = find(r.Context(), s.pool, order)
	}
	switch rejection, rejected := errors.AsType[jobs.Rejection](err); {
	case err == nil:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(status) // fails only if the buyer has gone
	case rejection == errNoOrder:
		http.Error(w, rejection.Error(), http.StatusNotFound)
	case rejection == ErrSoldOut || rejection == errAlreadyPaid:
		http.Error(w, rejection.Error(), http.StatusConflict)
	case rejected:
		http.Error(w, rejection.Error(), http.StatusBadRequest)
	case r.Context().Err() == nil:
		s.log.Error("a request failed", zap.String("route", r.Pattern), zap.Error(err))
		fallthrough
	default:
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}
