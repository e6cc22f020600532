package httpapi_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// logIn returns a client that has only the cookie, as the web UI does.
func (c *client) logIn(user, password string) *client {
	c.Helper()
	got := c.as("", "").want(fmt.Sprintf(`POST /api/login {"username":%q,"password":%q}`, user, password), 200, fmt.Sprintf(`{"name":%q}`, user))
	cookie := got.Cookies()[0]
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.MaxAge <= 0 {
		c.Errorf("the cookie is %v", cookie)
	}
	return c.as("", "").with("Cookie", cookie.Name+"="+cookie.Value, "X-Lepus-UI", "1")
}

func TestTheCookieCountsOnlyWithTheHeader(t *testing.T) {
	t.Parallel()
	c := start(t)
	console := c.logIn("guest", "guest")
	console.want("GET /api/whoami", 200, `{"name":"guest","tags":["administrator"]}`)
	if got := console.with("Cookie", console.header.Get("Cookie")).want("GET /api/whoami", 401, ""); got.Header.Get("WWW-Authenticate") == "" {
		t.Error("a client with no credentials is not asked for them")
	}
	console.want("DELETE /api/login", 204, "")
	if got := console.want("GET /api/whoami", 401, ""); got.Header.Get("WWW-Authenticate") != "" {
		t.Error("the browser would show its own login box")
	}
}

func TestASessionEndsWhenItsUserChanges(t *testing.T) {
	t.Parallel()
	c := start(t)
	for change, status := range map[string]int{
		`PUT /api/users/u {"password":"other"}`: 401, `PUT /api/users/u {"tags":"monitoring"}`: 401, "DELETE /api/users/u": 401,
		`PUT /api/user-limits/u/max-channels {"value":1}`: 200,
	} {
		c.ok(`PUT /api/users/u {"password":"p","tags":"management"}`)
		console := c.logIn("u", "p")
		c.ok(change)
		console.want("GET /api/whoami", status, "")
	}
}

func TestOneUsersLoginsEndOnlyTheirOwnSessions(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok(`PUT /api/users/u {"password":"p","tags":"management"}`)
	other, first := c.logIn("guest", "guest"), c.logIn("u", "p")
	for range 100 {
		c.logIn("u", "p")
	}
	first.want("GET /api/whoami", 401, "")
	other.want("GET /api/whoami", 200, "")
}

func TestAnotherOriginCannotWrite(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.with("Sec-Fetch-Site", "cross-site").want("PUT /api/vhosts/v", 403, "")
	c.with("Origin", "http://other.invalid").want(`POST /api/users/bulk-delete {"users":["guest"]}`, 403, "")
	c.with("Origin", c.base).want("PUT /api/vhosts/v", 201, "")
}

func TestUsersKeepWhatAChangeDoesNotMention(t *testing.T) {
	t.Parallel()
	c := start(t)
	root := c.onSocket()
	wantPassword := func(password string, status int) {
		t.Helper()
		root.want(fmt.Sprintf(`POST /api/users/u/authenticate {"password":%q}`, password), status, "")
	}
	// RabbitMQ 4.2.5 made this hash of "p".
	c.want(`PUT /api/users/u {"password_hash":"Am2JFQApjVTx1fvnPaL7tp6DzKUY0vVjRvOLqs2Iy4Lhyr94","tags":""}`, 201, "")
	c.as("u", "p").want("GET /api/whoami", 401, `{"error":"not_authorised","reason":"Not management user"}`)
	c.as("u", "wrong").want("GET /api/whoami", 401, `{"error":"not_authorized","reason":"Not_Authorized"}`)
	c.want(`PUT /api/users/u {"tags":["management","own"]}`, 204, "")
	wantPassword("p", 204)
	c.ok(`PUT /api/user-limits/u/max-channels {"value":3}`, `PUT /api/users/u {"password":"q","hashing_algorithm":"rabbit_password_hashing_sha512"}`)
	c.want("GET /api/users/u", 200, `{"tags":["management","own"],"limits":{"max-channels":3},"hashing_algorithm":"rabbit_password_hashing_sha512"}`)
	wantPassword("p", 401)
	wantPassword("q", 204)
	c.ok(fmt.Sprintf(`PUT /api/users/u {"password_hash":%q}`, get[struct{ OK string }](c, "/api/auth/hash_password/r").OK))
	wantPassword("r", 204)
	c.ok(`PUT /api/users/u {"password_hash":"","tags":"protected"}`)
	wantPassword("", 401)
	c.want("DELETE /api/users/u", 400, "")
	c.want(`PUT /api/users/u {"password":"mine"}`, 400, "")
	root.ok("DELETE /api/users/u")
}

func TestSecretsNeverReachTheLog(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	c := startLogging(t, &log)
	c.ok(`PUT /api/users/u {"password":"hush1","tags":"management"}`, "GET /api/auth/hash_password/hush2",
		`PUT /api/parameters/federation-upstream/%2F/p {"value":{"uri":"amqp://u:hush3@127.0.0.1:1"}}`)
	c.as("u\nforged", "hush4").want("GET /api/whoami", 401, "")
	token := c.logIn("u", "hush1").header.Get("Cookie")
	must(t, c.broker.Close())
	if text := log.String(); strings.Contains(text, "hush") || strings.Contains(text, token) || strings.Contains(text, "\nforged") ||
		!strings.Contains(text, "HTTP access denied") || !strings.Contains(text, "path=/api/users/u") {
		t.Errorf("the log is:\n%s", text)
	}
}
