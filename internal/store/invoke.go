package store

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"
)

// invoke runs a script, filling in the first two of args. It prefers a Redis
// function, whose Lua stays set up between calls. EVAL serves Redis 6.2, the
// embedded engine, users who may not use functions, and a server that is full.
func (p *Partition) invoke(ctx context.Context, s *script, args []any) ([]string, error) {
	if !p.Store.noFunctions.Load() {
		args[0], args[1] = "fcall", &s.name
		result, err := p.eval(ctx, args)
		if refused(err, "Function not found") {
			if err = p.load(ctx, s); err == nil {
				result, err = p.eval(ctx, args)
			}
		}
		if refused(err, "unknown command") || refused(err, "NOPERM") {
			p.Store.noFunctions.Store(true)
		} else if !refused(err, "OOM") && !refused(err, "Function not found") {
			return result, err
		}
	}
	args[0], args[1] = "evalsha", &s.sha
	result, err := p.eval(ctx, args)
	if refused(err, "NOSCRIPT") {
		args[0], args[1] = "eval", &s.source
		return p.eval(ctx, args)
	}
	return result, err
}

func (p *Partition) load(ctx context.Context, s *script) error {
	server, err := p.primary(ctx)
	if err == nil {
		err = server.FunctionLoad(ctx, s.library).Err()
	}
	if refused(err, "already exists") {
		return nil
	}
	return err
}

func refused(err error, text string) bool {
	if err == nil {
		return false
	}
	refusal, ok := errors.AsType[redis.Error](err)
	return ok && strings.Contains(refusal.Error(), text)
}
