package shop_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/fx"
	_ "modernc.org/sqlite"

	"github.com/lockstep-scheduler/lockstep/app/testkit"
	"github.com/lockstep-scheduler/lockstep/examples/inventory/shop"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A rig is a shop that opens with 10 tea and 1 teapot.
type rig struct {
	*testkit.Kit
	t   *testing.T
	db  *sql.DB
	mux *http.ServeMux
}

func onSQLite(t *testing.T, options ...fx.Option) *rig {
	return open(t, "sqlite", "file:"+filepath.Join(t.TempDir(), "shop.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)", options...)
}

func open(t *testing.T, driver, source string, options ...fx.Option) *rig {
	db, err := sql.Open(driver, source)
	testenv.Check(t, err)
	t.Cleanup(func() { db.Close() })
	_, err = db.ExecContext(t.Context(), shop.Schema+"INSERT INTO stock VALUES ('tea', 10, 10), ('teapot', 1, 1)")
	testenv.Check(t, err)
	r := &rig{t: t, db: db}
	r.Kit = testkit.Start(t, shop.Module, fx.Supply(db), fx.Populate(&r.mux), fx.Options(options...))
	return r
}

// call returns the status and body of the answer to a request such as "GET /orders/a".
func (r *rig) call(request, body string) string {
	method, path, _ := strings.Cut(request, " ")
	answer := httptest.NewRecorder()
	r.mux.ServeHTTP(answer, httptest.NewRequestWithContext(r.t.Context(), method, path, strings.NewReader(body)))
	return fmt.Sprint(answer.Code, " ", strings.TrimSpace(answer.Body.String()))
}

func (r *rig) expect(request, body, want string) {
	r.t.Helper()
	if got := r.call(request, body); !strings.HasPrefix(got, want) {
		r.t.Fatalf("%s %s: got %s, want %s", request, body, got, want)
	}
}

func (r *rig) expectStock(sku string, want int) {
	r.t.Helper()
	var left, deducted, initial int
	testenv.Check(r.t, r.db.QueryRowContext(r.t.Context(),
		"SELECT quantity, initial, (SELECT coalesce(sum(quantity), 0) FROM deductions WHERE sku = $1) FROM stock WHERE sku = $1", sku,
	).Scan(&left, &initial, &deducted))
	if left != want || left+deducted != initial {
		r.t.Fatalf("%s has %d left and %d deducted of %d, want %d left", sku, left, deducted, initial, want)
	}
}

func order(id, sku string, quantity int) string {
	return fmt.Sprintf(`{"id":%q,"lines":[{"sku":%q,"quantity":%d}]}`, id, sku, quantity)
}

// status is the answer for an order in a state.
func status(order, state string) string {
	return "200 " + strings.TrimSuffix(order, "}") + `,"state":"` + state + `"}`
}

const home = `{"address":"1 High Street"}`
