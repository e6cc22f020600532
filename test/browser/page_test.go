//go:build browser

// Package browser uses the web console in headless Chromium, as an operator would. Each test has a
// broker and a browser profile of its own, and fails on any exception or breach of the content
// security policy. Run them with "make browser"; Chromium must be on the PATH.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/lepusmq/lepus/test/rig"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = time.Minute

var chromium context.Context

func TestMain(m *testing.M) {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.DisableGPU,
		chromedp.WindowSize(1360, 860),
		chromedp.StartTimeout(patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // It refuses to run as root otherwise.
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP "+reboundHost+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	defer stop()
	chromium, _ = chromedp.NewContext(allocator)
	if err := chromedp.Do(chromium); err != nil {
		log.Fatal("starting Chromium: ", err)
	}
	m.Run()
}

// A page is a tab that shows the console. Its methods wait for what they act on.
type page struct {
	t   *testing.T
	ctx context.Context
}

func newPage(t *testing.T, url string) page {
	ctx, closeTab := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext())
	messages, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for message, err := range messages {
			if err != nil {
				return
			}
			// The browser also logs each refused request, and tests provoke those.
			if message.IsException() || message.Type == "error" && message.Source != "network" {
				t.Errorf("the browser reports: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-drained
	})
	p := page{t, ctx}
	p.do(chromedp.Navigate(url))
	return p
}

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	check(p.t, chromedp.Do(ctx, steps...))
}

// call runs a JavaScript function in the page.
func call[T any](p page, function string, args ...any) T {
	p.t.Helper()
	encoded, err := json.Marshal(append([]any{}, args...))
	check(p.t, err)
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf("(%s)(...%s)", function, encoded), chromedp.EvalAwaitPromise))
	check(p.t, err)
	return result
}

// until polls a condition, which returns what is still amiss.
func (p page) until(amiss func() string) {
	p.t.Helper()
	deadline, pace := time.Now().Add(patience), time.Tick(20*time.Millisecond)
	for fault := amiss(); fault != ""; fault = amiss() {
		if now := <-pace; now.After(deadline) {
			p.t.Fatalf("%s\nThe page says:\n%s", fault, call[string](p, `() => document.body.innerText`))
		}
	}
}

// see waits until the elements that match a selector hold exactly these texts.
func (p page) see(selector string, want ...string) {
	p.t.Helper()
	p.until(func() string {
		got := call[[]string](p, `(selector) => [...document.querySelectorAll(selector)].map((e) => e.textContent)`, selector)
		if slices.Equal(got, want) {
			return ""
		}
		return fmt.Sprintf("%s:\n got %q\nwant %q", selector, got, want)
	})
}

// expect waits until a JavaScript expression is true.
func (p page) expect(expression string) {
	p.t.Helper()
	p.until(func() string {
		return call[string](p, `(source) => (`+expression+`) ? "" : "still false: " + source`, expression)
	})
}

// open goes to an address inside the console, and returns once that view has replaced the last.
func (p page) open(route string) {
	p.t.Helper()
	call[bool](p, `(route) => new Promise((done) => {
		if (location.hash === "#/" + route) return done(true);
		addEventListener("hashchange", () => done(true), { once: true });
		location.hash = "#/" + route;
	})`, route)
}

// act runs statements on the last visible control e that has a label, in the open dialog if any.
func (p page) act(selector, label, statements string, value any) {
	p.t.Helper()
	p.until(func() string {
		return call[string](p, `(selector, label, value) => {
			const scope = document.querySelector("dialog[open]") ?? document;
			const e = [...scope.querySelectorAll(selector)].findLast((e) => !e.disabled && e.checkVisibility() &&
				(e.ariaLabel ?? e.labels?.[0]?.innerText.split("\n")[0] ?? e.textContent) === label);
			if (!e) return "no control is labelled " + label;
			`+statements+`
			return "";
		}`, selector, label, value)
	})
}

func (p page) press(label string) {
	p.t.Helper()
	p.act("button, a, input[type=checkbox]", label, `e.focus(); e.click();`, nil)
}

// fill takes labels and values in turn.
func (p page) fill(pairs ...string) {
	p.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		p.act("input, textarea, select", pair[0], `e.value = value;
			for (const type of ["input", "change"]) e.dispatchEvent(new Event(type, { bubbles: true }));`, pair[1])
	}
}

// submit presses a button of the open dialog, and waits for the dialog to close.
func (p page) submit(label string) {
	p.t.Helper()
	p.press(label)
	p.see("dialog")
}

// confirm presses a button, and then its namesake in the dialog that asks whether to go ahead.
func (p page) confirm(label string) {
	p.t.Helper()
	p.press(label)
	p.see("dialog :focus", "Cancel")
	p.submit(label)
}

func (p page) logIn(user, password string) page {
	p.t.Helper()
	p.fill("Username", user, "Password", password)
	p.press("Log in")
	p.see(".account span", user)
	return p
}

var check = rig.Check
