package main

import (
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/internal/testenv/sqlenv"
)

// The test binary stands in for the program, and so for the replicas that -chaos starts.
var inventory = testenv.Child("inventory", func([]string) error {
	main()
	return nil
})

func TestMain(m *testing.M) { testenv.Main(m) }

// expectSale runs a sale that must pass its audit, and returns what it printed.
func expectSale(t *testing.T, orders int, flags ...string) string {
	t.Helper()
	p := inventory(t, append(flags, "-orders", strconv.Itoa(orders), "-namespace", testenv.Namespace(t))...)
	testenv.Check(t, p.Wait())
	figure := func(name string) int {
		found := regexp.MustCompile(`(?m)^` + name + ` +(\d+)$`).FindStringSubmatch(p.Output())
		if found == nil {
			t.Fatalf("no figure for %s", name)
		}
		n, _ := strconv.Atoi(found[1])
		return n
	}
	if sold, refused := figure("sold"), figure("refused"); sold == 0 || refused == 0 || sold+refused != orders ||
		figure("oversold") != 0 || figure("deducted twice") != 0 || strings.Contains(p.Output(), "ERROR") && !slices.Contains(flags, "-chaos") {
		t.Error("the sale went wrong")
	}
	return p.Output()
}

func TestSaleNeedsNoServer(t *testing.T) {
	t.Parallel()
	expectSale(t, 100)
}

func TestSaleCanBeRepeatedOnOneDatabase(t *testing.T) {
	t.Parallel()
	db := "sqlite:" + filepath.Join(t.TempDir(), "my shop?#.db")
	for range 2 {
		expectSale(t, 100, "-redis", testenv.SharedRedis(t).URL(), "-db", db)
	}
}

func TestSaleRunsOnSentinelAndCluster(t *testing.T) {
	t.Parallel()
	expectSale(t, 300, "-redis", testenv.NewSentinel(t, 1).URL(), "-db", sqlenv.Postgres(t))
	expectSale(t, 300, "-redis", testenv.SharedCluster(t).URL(), "-db", sqlenv.Postgres(t))
}

func TestSaleOutlastsKilledAndPausedReplicas(t *testing.T) {
	t.Parallel()
	output := expectSale(t, 600, "-chaos", "-redis", testenv.SharedRedis(t).URL(), "-db", sqlenv.Postgres(t))
	if !strings.Contains(output, "chaos: kill") || !strings.Contains(output, "chaos: pause") {
		t.Error("no replica was killed, or none was paused")
	}
}

func TestServeTakesAnOrderAndStopsOnASignal(t *testing.T) {
	t.Parallel()
	p := inventory(t, "-serve", "-listen", "127.0.0.1:0")
	p.AwaitOutput(t, "/pay")
	shown := regexp.MustCompile(`curl (\S+) -d '(.*)'`).FindAllStringSubmatch(p.Output(), -1)
	for _, request := range shown {
		answer, err := http.Post(request[1], "application/json", strings.NewReader(request[2]))
		testenv.Check(t, err)
		body, err := io.ReadAll(answer.Body)
		if answer.Body.Close(); err != nil || answer.StatusCode != http.StatusOK || !strings.Contains(string(body), "teapot") {
			t.Errorf("%s gave %s %s, %v", request[0], answer.Status, body, err)
		}
	}
	p.Signal(syscall.SIGTERM)
	if err := p.Wait(); err != nil || len(shown) != 2 {
		t.Errorf("%d requests were shown, and the end was %v", len(shown), err)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	t.Parallel()
	for flags, want := range map[string]string{
		"-orders 0":                       "-orders must be",
		"-serve -chaos":                   "does not go with",
		"-db mysql://user:hunter2@x/shop": "-db must be",
		"-db sqlite:":                     "-db must be",
		"-redis http://user:hunter2@x":    "redis URL",
		"sale":                            "unexpected argument",
	} {
		p := inventory(t, strings.Fields(flags)...)
		if err := p.Wait(); err == nil || !strings.Contains(p.Output(), want) || strings.Contains(p.Output(), "hunter2") {
			t.Errorf("%s: got %v and %s", flags, err, p.Output())
		}
	}
}
