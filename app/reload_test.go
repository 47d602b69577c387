package app_test

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/lockstep-scheduler/lockstep/app"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/jobs/workflow"
)

func TestReloadAdjustsAndKeepsWhatIsDeclaredInGo(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "config.yaml")
	write := func(rest string) {
		testenv.Check(t, os.WriteFile(path, []byte("redis: {url: embedded}\nadmin: {listen: off}\n"+rest), 0o600))
	}
	write("")
	sale := workflow.Definition[Order, int]{Name: "sale", Steps: func(order workflow.Step[Order]) workflow.Step[int] {
		return workflow.Then(order, Deduct)
	}}
	handler, seen := watch[int]("count")
	core, logs := observer.New(zap.InfoLevel)
	var client *jobs.Client
	application := fx.New(app.FromFile(path), fx.Replace(zap.New(core)), fx.Supply(stocked(t)), fx.Provide(NewShop),
		handler, app.HandleTx(Deduct, (*Shop).Deduct), app.Workflow(sale), fx.Populate(&client))
	testenv.Check(t, application.Start(t.Context()))
	defer func() { testenv.Check(t, application.Stop(context.Background())) }()

	write(`jobs: {count: {schedule: "@every 1s", args: 3}}`)
	testenv.Check(t, syscall.Kill(os.Getpid(), syscall.SIGHUP))
	testenv.Eventually(t, "the reload", func() bool { return logs.FilterMessageSnippet("reloaded").Len() > 0 })
	if failures := logs.FilterLevelExact(zap.ErrorLevel).All(); len(failures) > 0 {
		t.Fatal(failures)
	}
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	id, err := sale.Start(ctx, client, Order{"tea", 1})
	testenv.Check(t, err)
	if left, err := sale.Await(ctx, client, id); left != 2 || err != nil || testenv.Receive(t, seen).Args != 3 {
		t.Errorf("%d are left, %v", left, err)
	}
}
