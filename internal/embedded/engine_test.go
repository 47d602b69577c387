package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func start(t *testing.T, dir string) *Engine {
	t.Helper()
	e, err := Start(dir)
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, e.Close()) })
	return e
}

func connect(t *testing.T, dir string) *redis.Client {
	t.Helper()
	client, err := Connect(dir)
	testenv.Check(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// count writes one number to four kinds of Redis key, and ballast that forces frequent rewrites.
var count = redis.NewScript(`
	local n = redis.call('INCR', 'n')
	redis.call('RPUSH', 'list', n)
	redis.call('SET', 'ballast', ARGV[1])
	redis.call('HSET', 'hash', n, redis.call('TIME')[2])
	redis.call('ZADD', 'zset', n, n)
	return n`)

var startCounter = testenv.Child("counter", func(args []string) error {
	e, err := Start(args[0])
	if err != nil {
		return err
	}
	failed := make(chan error)
	for range 4 {
		go func() {
			for ballast := strings.Repeat("x", minGrowth/20); ; {
				n, err := count.Run(context.Background(), e.Client(), nil, ballast).Int()
				if err != nil {
					failed <- err
				}
				fmt.Println(n)
			}
		}()
	}
	return <-failed
})

func TestKillLosesNothingAcknowledgedAndLeavesNoHalfScript(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	for round := range 8 {
		child := startCounter(t, dir)
		testenv.Check(t, child.Await("acknowledgements", func() bool { return strings.Count(child.Output(), "\n") > 7*round }))
		if _, err := Start(dir); !errors.Is(err, ErrRunning) {
			t.Fatalf("a second engine got %v", err)
		}
		child.Kill()

		e := start(t, dir)
		c := e.Client()
		saved, _ := c.Get(ctx, "n").Int64()
		for line := range strings.FieldsSeq(child.Output()) {
			if n, err := strconv.ParseInt(line, 10, 64); err != nil || n > saved {
				t.Fatalf("%s was acknowledged, but only %d saved", line, saved)
			}
		}
		if l, h, z := c.LLen(ctx, "list").Val(), c.HLen(ctx, "hash").Val(), c.ZCard(ctx, "zset").Val(); l != saved || h != saved || z != saved {
			t.Fatalf("half a script: counter %d, list %d, hash %d, sorted set %d", saved, l, h, z)
		}
		testenv.Check(t, e.Close())
	}
}

func TestConnectNeedsARunningEngineAndFollowsARestart(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new", "data")
	if _, err := Connect(dir); !errors.Is(err, ErrNotRunning) {
		t.Fatalf("before the start, got %v", err)
	}
	e := start(t, dir)
	client := connect(t, dir)
	testenv.Check(t, client.Set(t.Context(), "k", "v", 0).Err())
	testenv.Check(t, e.Close())
	if _, err := Connect(dir); !errors.Is(err, ErrNotRunning) {
		t.Fatalf("after the end, got %v", err)
	}
	start(t, dir)
	if got, err := client.Get(t.Context(), "k").Result(); got != "v" {
		t.Fatalf("after a restart, got %q, %v", got, err)
	}
}

func TestOnlyTheFoldersOwnerGetsIn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	e := start(t, dir)
	for _, name := range []string{endpointFile, journalFile} {
		info, err := os.Stat(filepath.Join(dir, name))
		testenv.Check(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
	addr := e.listener.Addr().String()
	if !strings.HasPrefix(addr, "127.0.0.1:") {
		t.Errorf("listens on %s", addr)
	}
	stale := t.TempDir()
	endpoint := addr + " " + strings.Repeat("x", len(e.listener.password))
	testenv.Check(t, os.WriteFile(filepath.Join(stale, endpointFile), []byte(endpoint), 0o600))
	if _, err := Connect(stale); !errors.Is(err, ErrNotRunning) {
		t.Errorf("with another password, got %v", err)
	}
}

func TestWritesThatARestartWouldNotRestoreAreRefused(t *testing.T) {
	t.Parallel()
	client := start(t, t.TempDir()).Client()
	for _, c := range [][]any{
		{"SET", "k", "v", "px", 5}, {"EXPIRE", "k", 5}, {"SPOP", "k"}, {"BLPOP", "k", 0}, {"SELECT", 1},
		{"EVAL", "return redis.call('XADD', 'k', '*', 'f', 'v')", 0},
	} {
		if err := client.Do(t.Context(), c...).Err(); err == nil || !strings.Contains(err.Error(), "does not support") {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestSubscriberThatDoesNotReadStopsNobody(t *testing.T) {
	t.Parallel()
	client := start(t, t.TempDir()).Client()
	sub := client.Subscribe(t.Context(), "wake")
	defer sub.Close()
	_, err := sub.Receive(t.Context())
	testenv.Check(t, err)
	for i := range 100 {
		testenv.Check(t, client.Publish(t.Context(), "wake", i).Err())
	}
	for i := range 100 {
		if message, err := sub.ReceiveMessage(t.Context()); err != nil || message.Payload != strconv.Itoa(i) {
			t.Fatalf("message %d: got %v, %v", i, message, err)
		}
	}
}

func TestInMemoryEngineLivesOnTheBubblesClock(t *testing.T) {
	t.Parallel()
	announce := redis.NewScript(`return redis.call('PUBLISH', 'time', redis.call('TIME')[1])`)
	for range 2 { // nothing of one bubble may reach the next
		synctest.Test(t, func(t *testing.T) {
			e, err := InMemory()
			testenv.Check(t, err)
			defer e.Close()
			ctx, client := t.Context(), e.Client()
			sub := client.Subscribe(ctx, "time")
			defer sub.Close()
			messages := sub.Channel()

			time.Sleep(10 * time.Minute)
			testenv.Check(t, announce.Run(ctx, client, nil).Err())
			if got, want := testenv.Receive(t, messages).Payload, fmt.Sprint(time.Now().Unix()); got != want {
				t.Errorf("TIME is %s, want %s", got, want)
			}

			var callers sync.WaitGroup
			for range 40 {
				callers.Go(func() {
					pipe := client.Pipeline()
					for range 10 {
						pipe.Echo(ctx, strings.Repeat("x", 20_000))
						pipe.Incr(ctx, "n")
					}
					if _, err := pipe.Exec(ctx); err != nil {
						t.Error(err)
					}
				})
			}
			callers.Wait()
			if got := client.Get(ctx, "n").Val(); got != "400" {
				t.Errorf("counted to %s, want 400", got)
			}
		})
	}
}

func BenchmarkSavedScript(b *testing.B) {
	e, err := Start(b.TempDir())
	testenv.Check(b, err)
	defer e.Close()
	for b.Loop() {
		testenv.Check(b, count.Run(b.Context(), e.Client(), nil, "x").Err())
	}
}
