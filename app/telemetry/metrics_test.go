package telemetry_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/app/telemetry"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/cron"
	"github.com/lockstep-scheduler/lockstep/locking"
)

func scrape(t *testing.T, from prometheus.Gatherer) string {
	t.Helper()
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(from, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	if reply.Code != http.StatusOK {
		t.Fatalf("the scrape gave %d: %s", reply.Code, reply.Body)
	}
	return reply.Body.String()
}

// expect waits for each pattern to match a whole line.
func expect(t *testing.T, from prometheus.Gatherer, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		line := regexp.MustCompile("(?m)^lockstep_" + pattern + "$")
		if err := testenv.Await(pattern, func() bool { return line.MatchString(scrape(t, from)) }); err != nil {
			t.Fatal(err, scrape(t, from))
		}
	}
}

func TestLocksAndJobsAreCountedByNameAndNeverByKey(t *testing.T) {
	t.Parallel()
	registry, own := prometheus.NewPedanticRegistry(), make(chan string, 10)
	client, stop := start(t, app.Config{
		Registerer: registry,
		Worker:     jobs.WorkerConfig{Observe: func(_ *jobs.Delivery, r jobs.Report) { own <- r.Outcome }},
	}, app.HandleFunc(sell, seller))
	ctx, locker := t.Context(), client.Locker()

	hold, err := locker.Acquire(ctx, locking.Exclusive("sku:anvil").Named("stocktake"))
	testenv.Check(t, err)
	hasty, err := locking.Spec[string]{Key: "sku:#{it}", Wait: locking.NoWait}.Request("anvil")
	testenv.Check(t, err)
	if _, err := locker.Acquire(ctx, hasty); err == nil {
		t.Fatal("the key has two holders")
	}
	enqueue(ctx, t, client, "anvil")
	enqueue(ctx, t, client, "gone")
	enqueue(ctx, t, client, "cursed")
	enqueue(ctx, t, client, "anvil", jobs.InQueue("unserved"))
	testenv.Check(t, client.Pause(ctx, "unserved"))
	expect(t, registry, `jobs{kind="sell",queue="default",state="parked"} 1`)
	testenv.Check(t, hold.Release(ctx))
	expect(t, registry,
		`redis_up 1`,
		`lock_wait_seconds_count{name="stocktake",outcome="granted"} 1`,
		`lock_wait_seconds_count{name="sku:#{it}",outcome="busy"} 1`,
		`lock_wait_seconds_count{name="sell",outcome="granted"} 3`,
		`lock_hold_seconds_count{name="sell"} 3`,
		`lock_losses_total{name="sell"} 0`,
		`attempts_total{kind="sell",outcome="succeeded"} 1`,
		`attempts_total{kind="sell",outcome="rejected"} 1`,
		`attempts_total{kind="sell",outcome="dead"} 1`,
		`attempt_run_seconds_count{kind="sell"} 3`,
		`jobs_ended_total{kind="sell",queue="default",state="dead"} 1`,
		`jobs{kind="sell",queue="unserved",state="queued"} 1`,
		`queue_oldest_seconds{queue="unserved"} [0-9.]*[1-9].*`,
		`queue_paused{queue="unserved"} 1`,
		`queue_slots{queue="default"} 64`,
	)
	if text := scrape(t, registry); strings.Contains(text, "anvil") {
		t.Errorf("a key is in the metrics:\n%s", text)
	}
	if strings.Contains(scrape(t, prometheus.DefaultGatherer), "lockstep_") {
		t.Error("the default registry was used")
	}
	testenv.Receive(t, own)
	stop()
	if text := scrape(t, registry); text != "" {
		t.Errorf("a stopped node is still registered:\n%s", text)
	}
}

func TestLostHoldsAreCounted(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewPedanticRegistry()
	client, _ := start(t, app.Config{Registerer: registry, Locks: locking.Config{Watchdog: 3 * time.Second}})
	hold, err := client.Locker().Acquire(t.Context(), locking.Exclusive("a"))
	testenv.Check(t, err)
	_, err = client.Locker().Revoke(t.Context(), "a", "")
	testenv.Check(t, err)
	testenv.Receive(t, hold.Context().Done())
	_ = hold.Release(t.Context())
	expect(t, registry, `lock_losses_total{name="\(unnamed\)"} 1`, `lock_hold_seconds_count{name="\(unnamed\)"} 1`)
}

func TestSchedulesOfTenantsShareALabel(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewPedanticRegistry()
	client, _ := start(t, app.Config{Registerer: registry})
	for _, name := range []string{"invoice:acme", "invoice:zenith"} {
		// Nothing handles the job, so each schedule runs one tick and skips the rest.
		testenv.Check(t, cron.NewClient(client).Set(t.Context(), cron.Schedule{Name: name, Expr: "@every 1s", Job: cron.Job(sell, name)}))
	}
	expect(t, registry,
		`ticks_total{outcome="ran",schedule="invoice"} 2`,
		`ticks_total{outcome="skipped",schedule="invoice"} [1-9].*`,
		`tick_late_seconds_count{schedule="invoice"} 2`,
	)
}

func TestNamesMadeFromDataCannotFloodPrometheus(t *testing.T) {
	t.Parallel()
	client, _ := start(t, app.Config{})
	registry, metrics := prometheus.NewPedanticRegistry(), telemetry.NewMetrics()
	registry.MustRegister(metrics, telemetry.NewQueues(client))
	metrics.ObserveLock(locking.Event{Kind: locking.Lost, Name: "not UTF-8: \xff"})
	for i := range 250 {
		name := fmt.Sprint("tenant", i)
		metrics.ObserveLock(locking.Event{Kind: locking.Lost, Name: name})
		metrics.ObserveTick(name, cron.Tick{Outcome: cron.TickMissed, Count: 2})
		enqueue(t.Context(), t, client, "anvil", jobs.InQueue(name))
	}
	expect(t, registry,
		`lock_losses_total{name="\(other\)"} 51`,
		`ticks_total{outcome="missed",schedule="\(other\)"} 100`,
		`jobs{kind="sell",queue="\(other\)",state="queued"} 50`,
	)
}

func TestScrapeOutlivesRedis(t *testing.T) {
	t.Parallel()
	registry, proxy := prometheus.NewPedanticRegistry(), testenv.NewProxy(t, testenv.SharedRedis(t).Addr)
	client, _ := start(t, app.Config{Redis: proxy.Client(t), Registerer: registry}, app.HandleFunc(sell, seller))
	enqueue(t.Context(), t, client, "anvil")
	sold := `attempts_total{kind="sell",outcome="succeeded"} 1`
	expect(t, registry, sold)
	proxy.Refuse()
	proxy.Cut()
	expect(t, registry, `redis_up 0`, sold)
	proxy.Heal()
	expect(t, registry, `redis_up 1`)
}

func TestTheManualNamesEveryMetricAndNoOther(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/operations.md")
	testenv.Check(t, err)
	descs := make(chan *prometheus.Desc, 100)
	telemetry.NewMetrics().Describe(descs)
	telemetry.NewQueues(nil).Describe(descs)
	close(descs)
	name, known := regexp.MustCompile(`lockstep_[a-z_]{4,}\b`), map[string]bool{}
	for desc := range descs {
		metric := name.FindString(desc.String())
		if known[metric], known[metric+"_bucket"] = true, true; !strings.Contains(string(manual), "| `"+metric+"` |") {
			t.Errorf("the table lacks %s", metric)
		}
	}
	for _, metric := range name.FindAllString(string(manual), -1) {
		if !known[metric] {
			t.Errorf("there is no metric %s", metric)
		}
	}
}
