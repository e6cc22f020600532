package httpapi

import (
	"bytes"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/access"
)

const (
	cookieName = "lepus_session"
	// consoleHeader must come with the cookie. Another origin cannot make a browser send it.
	consoleHeader = "X-Lepus-Ui"
)

var errNotLoggedIn = &problem{http.StatusUnauthorized, "not_authorized", "Not_Authorized"}

// identify returns who has sent the request, if they may use the API at all.
func (c *call) identify() (*access.Principal, error) {
	if c.private {
		return c.Access.Root(), nil
	}
	if name, password, given := c.r.BasicAuth(); given {
		return c.checkPassword(name, password)
	}
	if c.r.Header.Get(consoleHeader) != "1" {
		c.w.Header().Set("WWW-Authenticate", `Basic realm="RabbitMQ Management"`)
		return nil, errNotLoggedIn
	}
	s := c.sessions.find(c.token(), time.Now())
	if s == nil || s.loopback && !c.peer().IsLoopback() || !isSameUser(s.record, c.state.User(s.user.Name)) {
		c.sessions.end(c.token())
		return nil, errNotLoggedIn
	}
	return s.user, checkManager(s.user)
}

func isSameUser(then, now *meta.User) bool {
	if then == nil || now == nil {
		return then == now
	}
	return bytes.Equal(then.PasswordHash, now.PasswordHash) && slices.Equal(then.Tags, now.Tags)
}

func (c *call) peer() netip.Addr {
	peer, _ := netip.ParseAddrPort(c.r.RemoteAddr) // a Unix socket has none
	return peer.Addr()
}

func (c *call) token() string {
	if cookie, err := c.r.Cookie(cookieName); err == nil {
		return cookie.Value
	}
	return ""
}

func (c *call) tryPassword(name, password string) (*access.Principal, error) {
	peer := c.peer()
	user, err := c.Access.LogIn(c.ctx, access.Attempt{User: name, Password: []byte(password), Peer: peer, Loopback: c.private || peer.IsLoopback()})
	if err != nil {
		c.Log.Warn("HTTP access denied", "peer", c.r.RemoteAddr, "cause", err)
		return nil, errNotLoggedIn
	}
	return user, nil
}

func (c *call) checkPassword(name, password string) (*access.Principal, error) {
	user, err := c.tryPassword(name, password)
	if err != nil {
		return nil, err
	}
	return user, checkManager(user)
}

// mostLoginBytes bounds the one body that is read before a login.
const mostLoginBytes = smallBodyBytes - 1 // so that a stranger takes no room from others

func (c *call) logIn() (_ any, err error) {
	var body struct{ Username, Password string }
	c.r.Body = http.MaxBytesReader(c.w, c.r.Body, mostLoginBytes)
	if err := c.decode(&body, "username", "password"); err != nil {
		return nil, err
	}
	// Read first, so that a change of password during the check voids the session.
	record := c.state.User(body.Username)
	if c.user, err = c.checkPassword(body.Username, body.Password); err != nil {
		return nil, err
	}
	c.sessions.end(c.token())
	token := c.sessions.start(&session{c.user, record, c.peer().IsLoopback(), time.Now().Add(sessionTime)})
	c.setCookie(token, int(sessionTime.Seconds()))
	return c.whoami()
}

func (c *call) logOut() (any, error) {
	c.sessions.end(c.token())
	c.setCookie("", -1)
	return noContent, nil
}

// setCookie names no path, so the browser takes that of the API, behind whatever proxy.
func (c *call) setCookie(token string, seconds int) {
	http.SetCookie(c.w, &http.Cookie{
		Name: cookieName, Value: token, MaxAge: seconds, HttpOnly: true, Secure: c.r.TLS != nil, SameSite: http.SameSiteStrictMode,
	})
}

func (c *call) whoami() (any, error) {
	return object{{"name", c.user.Name}, {"tags", orEmpty(c.user.Tags())}, {"is_internal_user", c.state.User(c.user.Name) != nil}}, nil
}

func (c *call) authenticate() (any, error) {
	var body struct{ Password string }
	if err := c.decode(&body, "password"); err != nil {
		return nil, err
	}
	_, err := c.tryPassword(c.arg("user"), body.Password)
	return noContent, err
}
