package admin_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/lockstep-scheduler/lockstep/internal/testenv"
)

// A browser is one tab, which fails its test on an exception or a breach of the security policy.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Chromium(t)), chromedp.StartTimeout(testenv.Patience),
		chromedp.DisableGPU, chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(1360, 900))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("%s:%d: %s", message.URL, message.Line+1, message.Text)
			}
		}
	})
	t.Cleanup(func() { closeTab(); stop(); watching.Wait() })
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	testenv.Check(b.t, chromedp.Do(ctx, steps...))
}

func (b *browser) evaluate(format string, args ...any) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
	testenv.Check(b.t, err)
	return text
}

func (b *browser) await(format string, args ...any) {
	b.t.Helper()
	if err := testenv.Await(fmt.Sprintf(format, args...), func() bool { return b.evaluate(format, args...) == "true" }); err != nil {
		b.t.Fatalf("%v\nThe page has:\n%s", err, b.evaluate("document.body.innerText"))
	}
}

func (b *browser) visit(page string) { b.evaluate("location.hash = %q", "#/"+page) }

func (b *browser) see(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await("document.body.innerText.includes(%q)", text)
	}
}

// press focuses the first element that has some text, and presses Enter.
func (b *browser) press(selector, text string) {
	b.t.Helper()
	b.await("[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%q) && (e.focus(), e === document.activeElement))", selector, text)
	b.keys("\r")
}

func (b *browser) keys(keys ...string) { b.do(chromedp.KeyEvent(strings.Join(keys, ""))) }
