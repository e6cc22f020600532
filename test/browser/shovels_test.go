//go:build browser

package browser

import (
	"net/http"
	"testing"
)

const (
	shovelRows     = "[aria-label=Shovels] td"
	federationRows = "[aria-label=Federation] td"
	noPassword     = `!document.body.innerHTML.includes("hush") && [...document.querySelectorAll("input")].every((e) => !e.value.includes("hush"))`
)

func TestAShovelIsAddedEditedAndDeletedWithoutShowingItsPassword(t *testing.T) {
	b, p := start(t)
	b.define(object{"queues": queues("jobs")})
	b.api(http.MethodPut, "users/mover", object{"password": "hush$&", "tags": ""})
	b.api(http.MethodPut, "permissions/%2F/mover", object{"configure": ".*", "write": ".*", "read": ".*"})
	b.publish("jobs", "a", "b")
	address := b.Addrs()[0].String()

	p.open("queues/%2F/jobs")
	p.press("Shovel")
	p.fill("Name", "<b>s</b>", "Destination URI", "amqp://mover:hush$&@"+address)
	p.fill("To queue", "done", "or to exchange", "amq.topic")
	p.press("Save")
	p.expect(`document.querySelector("dialog .error").textContent.includes("Cannot specify")`)
	p.fill("or to exchange", "")
	p.submit("Save")
	p.open("links")
	p.see(shovelRows+".name", "<b>s</b>")
	p.see(shovelRows+":nth-child(6)", "2")
	p.expect(noPassword)

	p.press("Edit")
	p.fill("To queue", "other")
	p.expect(noPassword)
	p.fill("Destination URI", "amqp://mover:***@"+address+"/%2F")
	p.submit("Save")
	p.see(shovelRows+" div", "queue jobs", "queue other")
	p.see(shovelRows+" .state", "running")
	p.press("Restart")
	p.see(".notices", "Restarted shovel “<b>s</b>”.")
	p.confirm("Delete")
	p.see("[aria-label=Shovels] .empty", "No shovel yet.")
}

func TestAFederatedExchangeSaysWhyItsLinkIsDown(t *testing.T) {
	b, p := start(t)
	b.api(http.MethodPut, "policies/%2F/f", object{"pattern": "^amq.topic$", "definition": object{"federation-upstream": "far"}})
	p.open("links")
	p.press("Add upstream")
	p.fill("Name", "far", "URI", "amqp://u:hush@127.0.0.1:1")
	p.submit("Save")
	p.see("[aria-label=Upstreams] .badge", "uri: amqp://127.0.0.1:1")
	p.expect(noPassword)

	p.open("exchanges/%2F/amq.topic")
	p.see(federationRows+" .state", "retrying")
	p.expect(`document.querySelector(".cause").checkVisibility() && document.querySelector(".cause").textContent.includes("refused")`)
	p.press("Restart")
	p.see(".notices", "Restarted the link from “far”.")
}

func TestLimitsAndTopicPermissionsAreSetAndLifted(t *testing.T) {
	_, p := start(t)
	for route, limit := range map[string]string{"vhosts/%2F": "Queues", "users/guest": "Channels"} {
		p.open(route)
		p.press("Set limits")
		p.fill(limit, "7")
		p.submit("Save")
		p.see("[aria-label=Limits] dd", "no limit", "7")
		p.press("Set limits")
		p.fill(limit, "", "Connections", "0")
		p.submit("Save")
		p.see("[aria-label=Limits] dd", "0", "no limit")
	}
	p.press("Set topic permission")
	p.fill("User", "guest", "Write", `^a\.`)
	p.submit("Save")
	p.see("[aria-label='Topic permissions'] code", `^a\.`, ".*")
	p.confirm("Lift")
	p.see("[aria-label='Topic permissions'] .empty", "No topic permission yet.")
}
