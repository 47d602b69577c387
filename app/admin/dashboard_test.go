package admin_test

import (
	"context"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/lockstep-scheduler/lockstep/app/admin"
	"github.com/lockstep-scheduler/lockstep/internal/testenv"
	"github.com/lockstep-scheduler/lockstep/jobs"
	"github.com/lockstep-scheduler/lockstep/locking"
)

// The stories share one browser, and use nothing but the keyboard.
func TestDashboard(t *testing.T) {
	t.Parallel()
	tab := newBrowser(t)
	story := func(name string, config admin.Config, tell func(*browser, *site)) {
		t.Run(name, func(t *testing.T) {
			b, s := &browser{t, tab.ctx}, newSite(t, config)
			b.do(chromedp.Navigate(strings.TrimSuffix(s.url, "/")))
			tell(b, s)
		})
	}
	story("EmptyPagesSaySo", admin.Config{}, emptyPagesSaySo)
	story("StuckJobIsExplainedAndFreed", admin.Config{}, stuckJobIsExplainedAndFreed)
	story("ShopIsMended", admin.Config{}, shopIsMended)
	story("UsersTextStaysText", admin.Config{}, usersTextStaysText)
	story("SignInKeepsNoTokenAndReadOnlyHasNoButtons", admin.Config{Token: token, ReadOnly: true}, signInToRead)
}

func emptyPagesSaySo(b *browser, _ *site) {
	b.see("Nobody waits for a key")
	for key, text := range map[string]string{
		"l": "No key is held", "j": "No jobs yet", "q": "A paused queue", "d": "No dead jobs", "s": "No schedules yet", "w": "No runs yet", "n": "No live nodes",
	} {
		b.keys("g", key)
		b.see(text)
	}
	b.visit("job?id=gone")
	b.see("no such job")
}

func stuckJobIsExplainedAndFreed(b *browser, s *site) {
	testenv.Check(b.t, jobs.Handle(s.worker(), deduct, func(_ context.Context, job *jobs.Job[order]) (order, error) {
		if job.Args.ID == 1 {
			<-b.t.Context().Done() // and not its own
		}
		return job.Args, nil
	}))
	stuck := enqueue(s, deduct, order{1, "cup"})
	s.awaitState(stuck, jobs.Running)
	waiter := enqueue(s, deduct, order{2, "cup"})
	s.awaitState(waiter, jobs.Parked)

	b.press("a.tile", "Parked")
	b.see(string(waiter))
	b.keys("j\r")
	b.see("Why it waits", `Key "sku:cup" is held by job "`+string(stuck))
	b.press(".reason td a", deduct.Name)
	b.see("It has been running")
	b.press("main button", "Cancel")
	b.press("dialog button", "Cancel job")
	b.see("It is stuck on web1")
	s.awaitState(waiter, jobs.Parked)
	b.press("main button", "Revoke")
	b.press("dialog button", "Revoke")
	s.awaitState(waiter, jobs.Succeeded)
	b.visit("jobs?text=" + string(waiter))
	b.press("tr[data-key='"+string(waiter)+"'] a", deduct.Name)
	b.see("waited for keys", "succeeded")
}

func shopIsMended(b *browser, s *site) {
	p := newShop(s)
	b.keys("gl")
	b.await("document.querySelector('.key')?.textContent === 'sku:teapot' && document.title.startsWith('Locks')")
	b.keys("j\r")
	b.see("In line", "stocktake", string(p.parked))

	b.keys("gj")
	b.see("All kinds")
	b.keys("/\b", "order 1002") // chromedp types the slash even though the page has taken the key
	b.await("document.querySelectorAll('tbody tr').length === 1 && document.activeElement.value === 'order 1002'")
	b.keys("\r", "j\r")
	b.see("Attempt 2", "rendering the receipt for teapot\nconnection refused")

	b.visit("run?id=" + string(p.stuck))
	b.see("undo failed", "undone")
	b.await("document.querySelectorAll('.step').length === 6 && document.querySelectorAll('.edge').length === 6")
	p.broken.Store(false)
	b.press("main button", "Retry the undo")
	s.awaitState(p.stuck, jobs.Rejected)

	b.keys("gd")
	b.see("order # for kettle")
	b.press("td button", "Retry")
	b.press("dialog button", "Retry 2 jobs")
	b.see("Retried 2 jobs")
	s.awaitState(p.dead, jobs.Dead)

	b.keys("gq")
	b.press("tr[data-key=mail] button", "Pause")
	b.await("document.activeElement.textContent === 'Resume'")

	b.keys("gs")
	b.press("td a", "nightly")
	b.see("No ticks yet", "02:30:00")
	b.press("main button", "Trigger")
	b.await("document.querySelector('tbody')?.textContent.includes('trigger')")

	b.keys("gn")
	b.see("Up for")
	b.keys("go")
	b.see("Queue mail is paused")
	b.await("document.querySelectorAll('.plot .line').length === 6")
}

func usersTextStaysText(b *browser, s *site) {
	const text = `<img src=x id=made>/../?#&库存`
	s.hold(locking.Exclusive("sku:" + text).Named(text))
	newShop(s)
	dead := enqueue(s, mail, order{1<<53 + 1, text + "\u202e"})
	s.awaitState(dead, jobs.Dead)
	for page, shown := range map[string]string{
		"job?id=" + string(dead): "9007199254740993,", "dead": text + `\u202e`, "lock?key=" + url.QueryEscape("sku:"+text): "Lease left",
	} {
		b.visit(page)
		b.see(shown, text)
		b.await("!document.getElementById('made')")
	}
}

func signInToRead(b *browser, s *site) {
	s.hold(locking.Exclusive("catalog"))
	for _, try := range [][2]string{{"a guess", "missing or wrong"}, {token, "Overview"}} {
		b.do(chromedp.SendKeys(chromedp.CSS("input[type=password]"), try[0]+"\r"))
		b.see(try[1])
	}
	b.keys("gl")
	b.see("catalog", "read-only")
	b.await("!document.querySelector('main button')")
	kept := b.evaluate("JSON.stringify([location.href, document.cookie, localStorage, sessionStorage, document.body.outerHTML, performance.getEntries()])")
	if strings.Contains(kept, token) {
		b.t.Error("the browser has kept the token")
	}
	b.press("button[data-key=out]", "")
	b.do(chromedp.WaitVisible(chromedp.CSS("input[type=password]")))
}
