package testenv_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// proxied returns a proxy, a client through it that never resends, and a reader of a counter that bypasses it.
func proxied(t *testing.T) (proxy *testenv.Proxy, client *redis.Client, key string, count func() int) {
	t.Parallel()
	server := testenv.SharedRedis(t)
	proxy, key = testenv.NewProxy(t, server.Addr), testenv.Namespace(t)
	client = redis.NewClient(&redis.Options{Addr: proxy.Addr, MaxRetries: -1, ReadTimeout: testenv.Patience, ContextTimeoutEnabled: true})
	t.Cleanup(func() { client.Close() })
	return proxy, client, key, func() int {
		n, _ := server.Do("GET", key).Int()
		return n
	}
}

func TestDroppedReplyRunsTheRequestAndDroppedRequestDoesNot(t *testing.T) {
	proxy, client, key, count := proxied(t)
	for want, drop := range []func(string) <-chan struct{}{proxy.DropRequest, proxy.DropReply} {
		dropped := drop(key)
		if client.Incr(t.Context(), key).Err() == nil {
			t.Fatal("the client got a reply")
		}
		testenv.Receive(t, dropped)
		if got := count(); got != want {
			t.Fatalf("count is %d, want %d", got, want)
		}
	}
	testenv.Check(t, client.Incr(t.Context(), key).Err())
}

func TestDelayedReplyIsHeldAfterTheRequestRan(t *testing.T) {
	proxy, client, key, count := proxied(t)
	delayed := proxy.DelayReply(key, time.Hour)
	result := make(chan error, 1)
	go func() { result <- client.Incr(t.Context(), key).Err() }()
	testenv.Receive(t, delayed)
	if count() != 1 {
		t.Error("the request did not run")
	}
	proxy.Cut()
	if testenv.Receive(t, result) == nil {
		t.Error("the reply was not held back")
	}
}

func TestDelayKeepsOrder(t *testing.T) {
	proxy, client, key, _ := proxied(t)
	proxy.Delay(time.Millisecond, time.Millisecond)
	pipe := client.Pipeline()
	for range 5000 {
		pipe.Incr(t.Context(), key)
	}
	replies, err := pipe.Exec(t.Context())
	testenv.Check(t, err)
	for i, reply := range replies {
		if got := reply.(*redis.IntCmd).Val(); got != int64(i+1) {
			t.Fatalf("reply %d is %d", i+1, got)
		}
	}
}

func TestBlackHoleHoldsRequestsUntilHealed(t *testing.T) {
	proxy, client, key, count := proxied(t)
	testenv.Check(t, client.Ping(t.Context()).Err())
	proxy.BlackHole()
	result := make(chan error, 1)
	go func() { result <- client.Incr(t.Context(), key).Err() }()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if client.Ping(ctx).Err() == nil || count() != 0 {
		t.Fatal("a request passed the black hole")
	}
	proxy.Heal()
	testenv.Check(t, testenv.Receive(t, result))
}

func TestRefusalLastsUntilHealed(t *testing.T) {
	proxy, client, _, _ := proxied(t)
	proxy.Refuse()
	if client.Ping(t.Context()).Err() == nil {
		t.Fatal("a connection was let through")
	}
	proxy.Heal()
	testenv.Check(t, client.Ping(t.Context()).Err())
}

func TestSubscriberFaultsSpareOtherConnections(t *testing.T) {
	proxy, client, key, _ := proxied(t)
	sub := client.Subscribe(t.Context(), key)
	defer sub.Close()
	_, err := sub.Receive(t.Context())
	testenv.Check(t, err)

	proxy.BlackHoleSubscribers()
	testenv.Check(t, client.Publish(t.Context(), key, "hello").Err())
	if message, err := sub.ReceiveTimeout(t.Context(), 100*time.Millisecond); err == nil {
		t.Fatalf("received %v through the black hole", message)
	}
	if n := proxy.CutSubscribers(); n != 1 {
		t.Fatalf("cut %d connections, want 1", n)
	}
	testenv.Check(t, client.Ping(t.Context()).Err())
}
