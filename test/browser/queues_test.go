//go:build browser

package browser

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const (
	names       = "td.name"
	ready       = ".stat:first-child strong"
	payloads    = ".message pre"
	dialogError = "dialog .error"
)

func TestAQueueIsAddedFilledReadPurgedAndDeleted(t *testing.T) {
	_, p := start(t)
	p.open("queues")
	p.press("Add queue")
	p.press("Add to arguments")
	p.fill("Name", "jobs", "Key", "x-max-length", "Value", "many")
	p.press("Add queue")
	p.see(dialogError, "The value of “x-max-length” is not a valid number value.")
	p.fill("Value", "5")
	p.submit("Add queue")
	p.see("h1", "jobs")
	p.expect(`document.querySelector("[aria-label=Settings]").innerText.includes("x-max-length: 5")`)

	for _, payload := range []string{"first", "second"} {
		p.press("Publish")
		p.fill("Payload", payload)
		p.submit("Publish")
	}
	p.press("Peek")
	p.see(payloads, "first", "second")
	p.see(ready, "2")

	p.press("Get")
	p.fill("Afterwards", "ack_requeue_false")
	p.submit("Get")
	p.see(payloads, "first")
	p.see(ready, "1")

	p.press("Delete")
	p.submit("Cancel")
	p.confirm("Purge")
	p.see(ready, "0")
	p.confirm("Delete")
	p.see(".empty", "No queue yet.")
	p.open("queues/%2F/jobs")
	p.see(".trouble", "This does not exist, or no longer does.")
}

func TestMessagesArePeekedAtByPositionAndMoved(t *testing.T) {
	b, p := start(t)
	b.define(object{"queues": queues("dead", "retry")})
	var bodies []string
	for i := range 21 {
		bodies = append(bodies, fmt.Sprint("body ", i))
	}
	b.publish("dead", append(bodies, "\xff\x00")...)

	p.open("queues/%2F/dead")
	p.press("Peek")
	p.see(payloads, bodies[:20]...)
	p.press("Next 20")
	p.see(payloads, "body 20", "/wA=")
	p.see(".position", "#20", "#21")

	p.press("Move")
	p.fill("To queue", "retry", "Number of messages", "2")
	p.submit("Move")
	p.see(ready, "20")
	p.open("queues/%2F/retry")
	p.press("Peek")
	p.see(payloads, bodies[:2]...)
}

func TestNamesAndPayloadsStayText(t *testing.T) {
	b, p := start(t)
	for _, name := range []string{`<b id="markup">bold</b>`, "a/b?c=d#e%2F&f +", "兔 🐇"} {
		b.define(object{"queues": queues(name)})
		b.publish(name, name)
		p.open("queues")
		p.fill("Filter queue names", name)
		p.expect(`location.hash.includes("filter=")`)
		p.see(names, name)
		p.press(name)
		p.see("h1", name)
		p.press("Peek")
		p.see(payloads, name)
		p.see("#markup")
		p.confirm("Delete")
		p.see(".empty", "No queue yet.")
	}
}

func TestPurgingAQueueNamedDotDoesNotDeleteAnother(t *testing.T) {
	b, p := start(t)
	b.define(object{"queues": queues(".", "contents")})
	p.open("queues/%2F/.")
	p.press("Purge")
	p.see("dialog :focus", "Cancel")
	p.press("Purge")
	p.see(dialogError, "A browser cannot address an object named “.” or “..”. Use the command line.")
	b.api(http.MethodGet, "queues/%2F/contents", nil)
}

func TestTenThousandQueuesArePagedSortedAndFilteredFromTheKeyboard(t *testing.T) {
	b, p := start(t)
	var all []string
	for i := range 10_000 {
		all = append(all, fmt.Sprintf("q%04d", i))
	}
	b.define(object{"queues": queues(all...)})
	b.publish("q7777", "one")

	p.open("queues")
	p.see(names, all[:50]...)
	p.press("Next")
	p.see(names, all[50:100]...)
	p.see(".summary", "51–100 of 10,000")
	p.press("Ready")
	p.see("tr:first-child "+names, "q7777")
	p.open("queues?page=999")
	p.see(names, all[:50]...)

	// KeyEvent would type the slash even though the page has cancelled the key.
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	check(t, err)
	p.do(chromedp.KeyEvent("q999"))
	p.see(names, all[9990:]...)
	p.do(chromedp.KeyEvent(kb.ArrowDown + kb.ArrowDown))
	b.publish("q9991", "one")
	p.see("tr:focus-within td:nth-child(5)", "1") // The refresh has left the focus where it was.
	p.do(chromedp.KeyEvent(kb.Enter))
	p.see("h1", "q9991")
	call[bool](p, `() => !history.back()`)
	p.see(names, all[9990:]...)
}

func TestAnExchangeIsAddedBoundAndDeleted(t *testing.T) {
	b, p := start(t)
	b.define(object{"queues": queues("jobs")})
	p.open("exchanges")
	p.press("Add exchange")
	p.fill("Name", "work", "Type", "topic")
	p.submit("Add exchange")
	p.see("h1", "work")

	const key = "a/b c%.#"
	p.press("Add binding")
	p.fill("From exchange", "work", "To a", "queue", "Destination", "jobs", "Routing key", key)
	p.submit("Bind")
	p.see("td code", key)
	p.press("Publish")
	p.fill("Routing key", "elsewhere")
	p.press("Publish")
	p.see(dialogError, "No queue took the message, so it was dropped.")
	p.fill("Routing key", "a/b c%.d")
	p.submit("Publish")

	p.open("bindings")
	p.see("td a", "work", "jobs")
	p.confirm("Unbind")
	p.see(".empty", "No binding yet.")
	p.open("exchanges/%2F/work")
	p.confirm("Delete")
	p.fill("Filter exchange names", "work")
	p.see(".empty", "No exchange matches “work”.")
}

func TestTheTopologyLightsUpTheRouteOfAKey(t *testing.T) {
	b, p := start(t)
	exchange := func(name, kind string, arguments object) object {
		return object{"name": name, "type": kind, "durable": true, "arguments": arguments}
	}
	bind := func(source, key, kind, destination string) object {
		return object{"source": source, "routing_key": key, "destination_type": kind, "destination": destination, "arguments": object{}}
	}
	all := []string{"archive", "lost"}
	bindings := []object{
		bind("orders", "paid.*", "exchange", "trail"),
		bind("trail", "", "queue", "archive"),
		bind("trail", "", "exchange", "orders"), // a cycle
		bind("unrouted", "", "queue", "lost"),
	}
	for i := range 100 { // more than the picture holds
		name := fmt.Sprintf("shop%02d", i)
		all, bindings = append(all, name), append(bindings, bind("orders", "*."+name, "queue", name))
	}
	b.define(object{"queues": queues(all...), "bindings": bindings, "exchanges": []object{
		exchange("orders", "topic", object{"alternate-exchange": "unrouted"}),
		exchange("trail", "fanout", object{}),
		exchange("unrouted", "fanout", object{}),
	}})

	const lit = ".node.lit text:first-of-type"
	p.open("topology")
	p.see(lit, "orders", "unrouted", "lost")
	p.fill("Routing key", "paid.shop99")
	p.see(lit, "orders", "trail", "orders", "archive", "shop99")
	p.see(".verdict", "Reaches 2 queues")
	p.see(".node.more text:first-of-type", "88 more")
}
