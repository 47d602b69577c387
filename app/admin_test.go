package app_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

func TestDashboardIsServedOnlyWhereAsked(t *testing.T) {
	t.Parallel()
	for listen, ports := range map[string]int{"": 0, "listen: off": 0, "listen: '127.0.0.1:0'": 1} {
		path := filepath.Join(t.TempDir(), "config.yaml")
		testenv.Check(t, os.WriteFile(path, []byte("redis: {url: embedded}\nadmin:\n  token: sesame\n  "+listen), 0o600))
		core, logs := observer.New(zap.DebugLevel)
		application := fx.New(app.FromFile(path), fx.Replace(zap.New(core)))
		testenv.Check(t, application.Start(t.Context()))
		served := logs.FilterMessage("serving the dashboard").All()
		if len(served) != ports {
			t.Errorf("%q opened %d ports", listen, len(served))
		}
		for _, line := range served {
			response, err := http.Get(fmt.Sprint(line.ContextMap()["url"], "api/queues"))
			testenv.Check(t, err)
			if testenv.Check(t, response.Body.Close()); response.StatusCode != http.StatusUnauthorized {
				t.Errorf("a request with no token gave %s", response.Status)
			}
		}
		testenv.Check(t, application.Stop(t.Context()))
		if strings.Contains(fmt.Sprint(logs.All()), "sesame") {
			t.Error("the token was logged")
		}
	}
}
