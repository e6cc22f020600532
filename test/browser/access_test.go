//go:build browser

package browser

import (
	"net/http"
	"slices"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestASessionOutlivesAReloadButNotLoggingOut(t *testing.T) {
	p := newBroker(t, nil).console()
	p.fill("Username", "guest", "Password", "wrong")
	p.press("Log in")
	p.see(".login .error", "The username or password is wrong, or this user may not log in from here.")
	p.logIn("guest", "guest")
	p.expect(`document.cookie === "" && !JSON.stringify({ ...localStorage, ...sessionStorage }).includes("guest")`)

	p.do(chromedp.Reload())
	p.press("Log out")
	p.see(".login button", "Log in")
	p.do(chromedp.Reload())
	p.see(".login button", "Log in")
}

func TestADeletedUserIsSentBackToTheLoginForm(t *testing.T) {
	b := newBroker(t, nil)
	b.addUser("leaver", "management")
	p := b.console().logIn("leaver", "secret")
	b.api(http.MethodDelete, "users/leaver", nil)
	p.see(".login form > p", "Your session has ended. Log in again.")
}

func TestEachTagSeesOnlyViewsThatWorkForIt(t *testing.T) {
	b := newBroker(t, nil)
	everyone := []string{"Overview", "Queues", "Exchanges", "Bindings", "Topology", "Connections", "Channels"}
	operators := slices.Insert(slices.Clone(everyone), 5, "Links")
	overview := []string{"Message rates", "Queued messages", "Longest queues"}
	monitored := []string{"Message rates", "Queued messages", "Cores", "Longest queues", "Resources"}
	for tag, want := range map[string]struct{ sections, cards []string }{
		"management":    {everyone, overview},
		"policymaker":   {slices.Concat(operators, []string{"Policies"}), overview},
		"monitoring":    {operators, monitored},
		"administrator": {slices.Concat(operators, []string{"Policies", "Users", "Virtual hosts", "Definitions"}), monitored},
	} {
		b.addUser(tag, tag)
		t.Run(tag, func(t *testing.T) {
			p := newPage(t, b.root()).logIn(tag, "secret")
			p.see("nav a", want.sections...)
			p.see("h2", want.cards...)
			for _, section := range want.sections {
				p.press(section)
				p.see("h1", section)
				p.expect(`!document.querySelector("main").innerText.includes("Loading")`)
				p.see(".trouble", "")
			}
			if tag != "administrator" {
				p.open("users")
				p.see(".subtitle", "This page needs the administrator tag.")
			}
		})
	}
}

func TestARefusalIsShownAndKeepsTheSession(t *testing.T) {
	b := newBroker(t, nil)
	b.addUser("reader", "management")
	p := b.console().logIn("reader", "secret")
	p.open("queues")
	p.press("Add queue")
	p.fill("Name", "jobs")
	p.press("Add queue")
	p.expect(`/refused/i.test(document.querySelector("dialog .error").textContent)`)
	p.submit("Cancel")
	p.open("exchanges?filter=amq.topic")
	p.see(names, "amq.topic")
}

func TestAUserIsAddedGivenAccessEditedAndDeleted(t *testing.T) {
	b, p := start(t)
	p.open("vhosts")
	p.press("Add virtual host")
	p.fill("Name", "shop")
	p.submit("Add virtual host")
	p.see("h1", "shop")

	p.open("users")
	p.press("Add user")
	p.fill("Name", "guest", "Password", "secret")
	p.press("Add user")
	p.see(dialogError, "The two passwords differ.")
	p.fill("Password again", "secret")
	p.press("Add user")
	p.see(dialogError, "That name is already in use.")
	p.fill("Name", "clerk")
	p.submit("Add user")
	p.see("h1", "clerk")

	p.press("Edit")
	p.press("management")
	p.submit("Save")
	p.press("Set permission")
	p.fill("Virtual host", "shop", "Configure", "^clerk")
	p.submit("Save")
	p.see("td code", "^clerk", ".*", ".*")

	clerk := b.console().logIn("clerk", "secret") // The edit has kept the password.
	clerk.see("aside select:first-of-type option", "All virtual hosts", "shop")

	p.confirm("Revoke")
	p.see(".empty", "No permission yet.", "No topic permission yet.")
	p.confirm("Delete")
	p.see(names, "guest")
	p.open("vhosts/shop")
	p.confirm("Delete")
	p.see(names, "/")
}
