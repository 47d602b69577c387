package keytemplate

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
)

type line struct {
	SKU string
	Qty int
}

type customer struct{ Name string }

type status int

func (status) String() string { return "open" }

type bomb struct{}

func (bomb) String() string { panic("boom") }

type order struct {
	ID       int64
	Ref      uuid.UUID
	Hash     [2]byte
	At       time.Time
	Status   status
	Rush     bool
	Note     string
	Lines    []line
	Customer *customer
	Agent    *customer
	Coupon   *string
	Stock    map[string]int
	Bomb     bomb
}

var errNoRegion = errors.New("no region")

func (o order) Shard(n int) int       { return int(o.ID) % n }
func (order) Region() (string, error) { return "", errNoRegion }

var sample = order{
	ID:       1001,
	Ref:      uuid.MustParse("01234567-89ab-cdef-0123-456789abcdef"),
	Hash:     [2]byte{0xbe, 0xef},
	At:       time.Date(2027, 1, 1, 1, 0, 0, 0, time.FixedZone("", 3600)),
	Status:   2,
	Lines:    []line{{"a", 1}, {"b", 2}},
	Customer: &customer{Name: "Zoë"},
	Stock:    map[string]int{"a": 0},
}

func keysOf[A any](text string, arg A) ([]string, error) {
	template, err := Compile[A](text)
	if err != nil {
		return nil, err
	}
	return template.Keys(arg)
}

func wantKeys[A any](t *testing.T, text string, arg A, want ...string) {
	t.Helper()
	if got, err := keysOf(text, arg); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s gives %q, %v; want %q", text, got, err, want)
	}
}

func wantError[A any](t *testing.T, text string, arg A, want string) {
	t.Helper()
	if got, err := keysOf(text, arg); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s gives %q, %v; want an error with %q", text, got, err, want)
	}
}

func TestKeysComeFromFieldsMethodsConditionsAndLists(t *testing.T) {
	t.Parallel()
	for text, want := range map[string][]string{
		"plain":                              {"plain"},
		"order:#{ID}":                        {"order:1001"},
		"{#{ID}}:#{ Customer.Name }!":        {"{1001}:Zoë!"},
		"#{it.ID}/#{Shard(10)}":              {"1001/1"},
		"#{Rush ? 'fast' : 'slow'}":          {"slow"},
		"#{Agent?.Name ?? 'none'}":           {"none"},
		"#{Ref}":                             {"01234567-89ab-cdef-0123-456789abcdef"},
		"#{Hash} #{At} #{Status} #{Rush}":    {"beef 2027-01-01T00:00:00Z 2 false"},
		"#{Stock.a} #{Stock.b ?? 7}":         {"0 7"},
		"#{'#{'}#{ {a: '}'}.a }":             {"#{}"},
		"#{let n = ID + 1; 'n' + string(n)}": {"n1002"},
		"sku:#{map(Lines, .SKU)}":            {"sku:a", "sku:b"},
		"#{map(Lines, .SKU)}-#{[1, 2]}.":     {"a-1.", "a-2.", "b-1.", "b-2."},
	} {
		wantKeys(t, text, sample, want...)
		wantKeys(t, text, &sample, want...)
	}
}

func TestAnyKindOfArgumentWorks(t *testing.T) {
	t.Parallel()
	request := httptest.NewRequest(http.MethodPost, "/orders/7/pay?shop=x", nil)
	request.SetPathValue("id", "7")
	request.Header.Set("Tenant", "t")
	wantKeys(t, "#{PathValue('id')}:#{Header.Get('Tenant')}:#{URL.Query().Get('shop')}", request, "7:t:x")
	wantKeys(t, "user:#{it}", 7, "user:7")
	wantKeys(t, "user:#{it}", []string{"a", "b"}, "user:a", "user:b")
	wantKeys(t, "#{count}:#{date}", map[string]string{"count": "1", "date": "d"}, "1:d")
	wantKeys[any](t, "#{ID}", sample, "1001")
	wantKeys(t, "fixed", struct{}{}, "fixed")
}

func TestJSONNumbersKeepEveryDigit(t *testing.T) {
	t.Parallel()
	for number, want := range map[string]string{
		"1001": "1001", "1001.0": "1001", "1e6": "1000000", "0.5": "0.5", "-3": "-3",
		"9007199254740993": "9007199254740993", "18446744073709551615": "18446744073709551615",
	} {
		wantKeys(t, "#{a.ids}", json.RawMessage(`{"a":{"ids":[`+number+`]}}`), want)
	}
	wantKeys(t, "#{id % 10}", json.RawMessage(`{"id":9007199254740993}`), "3")
	wantKeys(t, "#{id ?? 'all'}", json.RawMessage(nil), "all")
	wantError(t, "#{id}", json.RawMessage(`{`), "not JSON")
}

func TestMissingNilAndEmptyValuesMakeNoKey(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"":                             "empty",
		"k:#{Note}":                    "empty",
		"k:#{Coupon}":                  "missing",
		"k:#{Agent.Name}":              "Name",
		"k:#{Stock.b}":                 "missing",
		"k:#{string(Coupon)}":          "missing",
		"k:#{['a', '']}":               "item 1",
		"k:#{filter(['a'], # == 'b')}": "list is empty",
		"k:#{Bomb}":                    "boom",
	} {
		wantError(t, text, sample, want)
	}
	wantError(t, "k:#{ID}", (*order)(nil), "ID")
	for _, text := range []string{"#{id}", "#{none}", "#{string(id)}", "#{[id]}"} {
		wantError(t, text, json.RawMessage(`{"none":null}`), "missing")
	}
	if _, err := keysOf("#{Region()}", sample); !errors.Is(err, errNoRegion) {
		t.Errorf("a method's error became %v", err)
	}
}

func TestMistakesAreRefusedAtCompileTime(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"é:#{ID}:#{Customer.Nick}": "Nick\n\té:#{ID}:#{Customer.Nick}\n\t                   ^",
		"k:#{Id}":                  "Id\n\tk:#{Id}\n\t    ^",
		"k:#{ID":                   "no closing }\n\tk:#{ID\n\t  ^",
		"k:#{ }":                   "no expression",
		"k:#{ID +}":                "unexpected token",
		"k:#{Shard('x')}":          "cannot use string",
		"k:#{Customer}":            "pick one of its fields",
		"k:#{Lines}":               "pick one of its fields",
		"k:#{now()}":               "now",
	} {
		if _, err := Compile[order](text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
	if _, err := Compile[json.RawMessage]("#{now()}"); err == nil {
		t.Error("now() compiled for JSON")
	}
}

func TestLimitsAreExact(t *testing.T) {
	t.Parallel()
	if keys, err := keysOf("#{1..100}:#{1..10}", 0); err != nil || len(keys) != 1000 {
		t.Errorf("got %d keys, %v", len(keys), err)
	}
	wantError(t, "#{it}", make([]int, 1001), "1,000 keys")
	wantError(t, "#{it}#{it}#{it}#{it}", make([]int, 1000), "1,000 keys")
	long := strings.Repeat("x", 1024)
	wantKeys(t, "#{it}", long, long)
	for _, text := range []string{"a#{it}", "#{it}a", "a#{[it]}", long + "a"} {
		wantError(t, text, long, "1 KiB")
	}
}

func TestTextEscapesValuesOnly(t *testing.T) {
	t.Parallel()
	template, err := Compile[json.RawMessage]("/a b?q=#{q}&r=#{r}")
	if err != nil {
		t.Fatal(err)
	}
	got, err := template.Text(json.RawMessage(`{"q":"x&#{r}","r":""}`), url.QueryEscape)
	if want := "/a b?q=x%26%23%7Br%7D&r="; err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
	for _, args := range []string{`{"q":1}`, `{"q":1,"r":[1]}`, `{"q":1,"r":{}}`} {
		if got, err := template.Text(json.RawMessage(args), nil); err == nil {
			t.Errorf("%s gives %q", args, got)
		}
	}
}

func TestConcurrentCallersGetTheirOwnKeys(t *testing.T) {
	t.Parallel()
	template, err := Compile[line]("#{SKU}")
	if err != nil {
		t.Fatal(err)
	}
	var wg sync.WaitGroup
	for _, sku := range []string{"a", "b", "c", "d"} {
		wg.Go(func() {
			for range 500 {
				if keys, err := template.Keys(line{SKU: sku}); err != nil || keys[0] != sku {
					t.Errorf("got %q, %v; want %s", keys, err, sku)
				}
			}
		})
	}
	wg.Wait()
}

func FuzzTemplate(f *testing.F) {
	for _, text := range []string{
		"sku:#{map(Lines, .SKU)}", "#{a.b ?? 'x'}:#{ID % 4}", "#{let x = it; string(x)}", "#{Stock['a']}#{`}`}",
		"#{Agent?.Name}", "#{Rush ? [1] : 1..3}", "#{Shard(0)}", "#{toJSON(it) | upper()}",
	} {
		f.Add(text, []byte(`{"a":{"b":[1,"x"]},"ID":9007199254740993}`))
	}
	f.Fuzz(func(t *testing.T, text string, args []byte) {
		typed, _ := keysOf(text, sample)
		decoded, _ := keysOf(text, json.RawMessage(args))
		for _, keys := range [][]string{typed, decoded} {
			if len(keys) > maxKeys || slices.ContainsFunc(keys, func(k string) bool { return k == "" || len(k) > maxKeyBytes }) {
				t.Errorf("keys outside the limits: %q", keys)
			}
		}
	})
}

func BenchmarkKeys(b *testing.B) {
	for name, text := range map[string]string{"plain": "report", "field": "order:#{ID}", "list": "sku:#{map(Lines, .SKU)}"} {
		b.Run(name, func(b *testing.B) {
			template, err := Compile[order](text)
			if err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			for b.Loop() {
				if _, err := template.Keys(sample); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
