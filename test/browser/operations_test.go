//go:build browser

package browser

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
)

func TestTheOverviewFollowsTheBrokerAndSaysWhenItIsGone(t *testing.T) {
	b, p := start(t)
	b.define(object{"queues": queues("jobs")})
	b.publish("jobs", "a", "b", "c")
	p.see(ready, "3")
	p.see(".ranking :is(a, span)", "jobs", "3")
	p.expect(`document.querySelector("[aria-label=Cores] meter")`)
	p.expect(`document.querySelector("[aria-label='Queued messages'] .series-0 .line")?.getBBox().height > 0`)
	p.see(".trouble", "")

	check(t, b.Close())
	p.see(".trouble", "The broker does not answer.")
}

func TestTheConsoleWorksUnderAPathPrefix(t *testing.T) {
	b := newBroker(t, map[string]string{"management.path_prefix": "/broker/one"})
	p := newPage(t, strings.TrimSuffix(b.root(), "/")).logIn("guest", "guest")
	p.expect(`location.pathname === "/broker/one/"`)
	p.open("users")
	p.see(names, "guest")
}

func TestAConsumerIsTracedToItsConnectionWhichIsClosed(t *testing.T) {
	b, p := start(t)
	b.define(object{"queues": queues("jobs")})
	channel := b.channel()
	_, err := channel.Consume("jobs", "worker", false, false, false, false, nil)
	check(t, err)

	follow := func(collection string) {
		p.expect(`document.querySelector("main a[href^='#/` + collection + `/']")`)
		p.open(call[string](p, `(start) => document.querySelector("main a[href^='" + start + "']").hash.slice(2)`, "#/"+collection+"/"))
	}
	p.open("queues/%2F/jobs")
	follow("channels")
	p.see("[aria-label=Consumers] td:first-child", "worker")
	follow("connections")
	p.confirm("Close")
	p.see(".empty", "No connection yet.")
	p.until(func() string {
		if channel.IsClosed() {
			return ""
		}
		return "the client is still connected"
	})
}

func TestAPolicyIsAddedEditedAndDeleted(t *testing.T) {
	b, p := start(t)
	b.define(object{"queues": queues("jobs")})
	p.open("policies")
	p.press("Add policy")
	p.press("Add to definition")
	p.fill("Name", "short", "Pattern", "^jobs$", "Key", "max-length", "Value", "10")
	p.submit("Save")
	p.press("Edit")
	p.fill("Value", "20")
	p.submit("Save")
	p.see("td .badge", "max-length: 20")

	p.open("queues")
	p.see("td .badge", "policy: short")
	p.open("policies")
	p.confirm("Delete")
	p.see(".empty", "No policy yet.", "No operator policy yet.")
}

func TestDefinitionsExportedFromOneBrokerImportIntoAnother(t *testing.T) {
	b, p := start(t)
	b.define(object{"queues": queues("jobs")})
	downloads := t.TempDir()
	_, err := chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior:         browser.SetDownloadBehaviorBehaviorAllow,
		BrowserContextID: chromedp.FromContext(p.ctx).BrowserContextID,
		DownloadPath:     downloads,
	})
	check(t, err)
	p.open("definitions")
	p.press("Download")
	var exported []string
	p.until(func() string {
		if exported, _ = filepath.Glob(filepath.Join(downloads, "definitions-*.json")); exported == nil {
			return "nothing was downloaded"
		}
		return ""
	})
	broken := filepath.Join(t.TempDir(), "broken.json")
	check(t, os.WriteFile(broken, []byte(`{"queues": [`), 0o600))

	_, p = start(t)
	p.open("definitions")
	p.do(chromedp.SetUploadFiles("input[type=file]", []string{broken}))
	p.press("Import")
	p.expect(`document.querySelector("[aria-label=Import] .error").textContent`)
	p.do(chromedp.SetUploadFiles("input[type=file]", exported))
	p.press("Import")
	// The file has its own hash of guest's password, and a new hash ends a session.
	p.see(".login form > p", "Your session has ended. Log in again.")
	p.logIn("guest", "guest").open("queues")
	p.see(names, "jobs")
}
