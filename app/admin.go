package app

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/jobs"
)

func newAdmin(settings Config, client *jobs.Client) *admin.Handler {
	c := settings.Admin
	if settings.AdminListen != "" {
		machine, _ := os.Hostname() // without it, one name fewer is served
		c.Hosts = slices.Concat(c.Hosts, slices.DeleteFunc([]string{machine, settings.AdminListen}, func(name string) bool { return name == "" }))
	}
	return admin.New(client, c)
}

// serveAdmin opens the admin port, if one is asked for.
func (n *node) serveAdmin() {
	if n.Config.AdminListen == "" {
		return
	}
	var listener net.Listener
	n.Lifecycle.Append(fx.StartHook(func() (err error) {
		if listener, err = n.Admin.Listen(n.Config.AdminListen); err != nil {
			return fmt.Errorf("serve the dashboard: %w (set admin.listen to another address, or to off)", err)
		}
		n.log.Info("serving the dashboard", zap.String("url", "http://"+listener.Addr().String()+"/"))
		return nil
	}))
	n.Loops.add(func(ctx context.Context) error { return n.Admin.Serve(ctx, listener) })
}
