package harness

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

type cable struct {
	Target string
	Delay  time.Duration
}

// The proxy has a process to itself, so that it does not wait behind a contestant's goroutines.
var proxyCommand = Role("proxy", func(_ context.Context, c cable) error {
	proxy, err := testenv.StartProxy(c.Target)
	if err != nil {
		return err
	}
	// All in one direction: an idle Go process sleeps no less than a millisecond.
	proxy.Delay(c.Delay, 0)
	fmt.Println(proxy.Addr)
	time.Sleep(math.MaxInt64)
	return nil
})

// delayed returns an address that leads to target with a longer round trip.
func (c *Cell) delayed(target string, delay time.Duration) (string, error) {
	if delay == 0 {
		return target, nil
	}
	proxy, err := c.Start(proxyCommand(cable{target, delay}))
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(proxy.Output()), nil
}
