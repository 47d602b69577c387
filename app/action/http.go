package action

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/app/config"
)

const (
	maxResponseBytes = 16 << 20
	maxRetryAfter    = 24 * time.Hour
)

// A StatusError is a response other than 2xx.
type StatusError struct {
	Code int
	// RetryAfter is the pause that the server asked for, up to a day, or 0.
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", e.Code, http.StatusText(e.Code)))
}

// client follows no redirects: they would turn a POST into a GET, carry secret
// headers to other hosts, and make a login page look like success. It keeps no
// connections: on a reused one, net/http resends a request with an idempotency key
// unasked, which would be an attempt that nobody counts.
var client = http.Client{
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func send(ctx context.Context, spec *config.HTTP, attempt Attempt) error {
	request, err := newRequest(ctx, spec, attempt)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("send the request: %w", withoutAddress(ctx, err))
	}
	defer func() { _ = response.Body.Close() }()
	_, err = io.Copy(attempt.Output, io.LimitReader(response.Body, maxResponseBytes))
	if response.StatusCode/100 != 2 {
		return &StatusError{response.StatusCode, retryAfter(response.Header)}
	}
	if err != nil {
		return fmt.Errorf("read the response: %w", withoutAddress(ctx, err))
	}
	return nil
}

// withoutAddress drops the URL and host that net/http puts in errors, as both can
// be part of a secret.
func withoutAddress(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return &reworded{"look up the host: " + e.Err, e}
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		return e.Err
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}

func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date")) // the server's clock, which set the time
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), maxRetryAfter)
}
