package testenv

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Clock shifts the TIME that scripts read on a real server, for some clients only.
type Clock struct {
	server *Redis
	key    string   // holds the shift in seconds
	hashes sync.Map // of each script, to that of its shifted copy
}

// NewClock returns a clock that starts at the server's own time.
func NewClock(t testing.TB, server *Redis) *Clock {
	return &Clock{server: server, key: Namespace(t)}
}

// Client returns a new client whose scripts read this clock, unless they are pipelined.
func (c *Clock) Client(t testing.TB) *redis.Client {
	client := c.server.Client(t)
	client.AddHook(clockHook{c})
	return client
}

// Advance moves the clock by whole seconds, backwards if d is negative.
func (c *Clock) Advance(d time.Duration) error {
	return c.server.Do("incrby", c.key, int64(d/time.Second)).Err()
}

type clockHook struct{ *Clock }

func (clockHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (clockHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

// ProcessHook has the client load and call a shifted copy of each script and function.
func (c clockHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	const reading = "call('TIME')"
	shifted := fmt.Sprintf("(function(t) return {t[1] + (call('GET', '%s') or 0), t[2]} end)(%s)", c.key, reading)
	return func(ctx context.Context, cmd redis.Cmder) error {
		switch args := cmd.Args(); cmd.Name() {
		case "fcall":
			args[1] = argText(args[1]) + c.key
		case "function":
			library := argText(args[2])
			name, _, _ := strings.Cut(strings.TrimPrefix(library, "#!lua name="), "\n")
			args[2] = strings.NewReplacer(name, name+c.key, reading, shifted).Replace(library)
		case "evalsha":
			hash, _ := c.hashes.Load(argText(args[1]))
			args[1] = cmp.Or[any](hash, strings.Repeat("0", 40))
		case "eval":
			source := argText(args[1])
			changed := strings.ReplaceAll(source, reading, shifted)
			c.hashes.Store(redis.NewScript(source).Hash(), redis.NewScript(changed).Hash())
			args[1] = changed
		}
		return next(ctx, cmd)
	}
}

func argText(arg any) string {
	if text, ok := arg.(*string); ok {
		return *text
	}
	return fmt.Sprint(arg)
}
