package app

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/lockstep-scheduler/lockstep/app/config"
)

// catchHangups catches SIGHUP for a node that has a file to read again. It does so
// until the drain is over, since the signal would otherwise kill the process.
func (n *node) catchHangups() <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	if n.Config.path != "" {
		n.Lifecycle.Append(fx.StartStopHook(func() { signal.Notify(hangups, syscall.SIGHUP) }, func() { signal.Stop(hangups) }))
	}
	return hangups
}

func (n *node) reloadOn(hangups <-chan os.Signal) {
	first := n.Entries.Load()
	n.Loops.add(func(ctx context.Context) error {
		for {
			select {
			case <-hangups:
				n.reload(first)
			case <-ctx.Done():
				return nil
			}
		}
	})
}

func (n *node) reload(first *config.File) {
	file, err := config.Load(n.Config.path)
	if err == nil {
		err = n.apply(file)
	}
	if err != nil {
		n.log.Error("the file was not reloaded, and nothing has changed", zap.Error(err))
		return
	}
	if fields := needRestart(first, file); fields != nil {
		n.log.Warn("some changes take effect only at a restart", zap.Strings("fields", fields))
	}
	n.announce("reloaded")
}

// needRestart names the changed fields that are read only at the start.
func needRestart(a, b *config.File) (fields []string) {
	for _, field := range []struct {
		name string
		same bool
	}{
		{"redis", a.Redis.URL.Reveal() == b.Redis.URL.Reveal() && a.Redis.Partitions == b.Redis.Partitions && a.Redis.MinReplicas == b.Redis.MinReplicas},
		{"namespace", a.Namespace == b.Namespace},
		{"node", a.Node == b.Node},
		{"data_dir", a.DataDir == b.DataDir},
		{"admin", a.Admin.Token.Reveal() == b.Admin.Token.Reveal() && a.Admin.Listen == b.Admin.Listen && a.Admin.ReadOnly == b.Admin.ReadOnly &&
			slices.Equal(a.Admin.Hosts, b.Admin.Hosts)},
		{"log", a.Log == b.Log},
		{"locks", a.Locks == b.Locks},
		{"drain", a.Drain == b.Drain},
		{"retention", a.Retention == b.Retention},
	} {
		if !field.same {
			fields = append(fields, field.name)
		}
	}
	return fields
}
