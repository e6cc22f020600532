package stomp

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

// firstFrame acts on a frame that comes before the login. Any error ends the connection,
// or a web page could post frames to this port behind the lines of an HTTP request.
func (c *connection) firstFrame() error {
	switch command := string(c.head.Command); {
	case command == "CONNECT" || command == "STOMP":
		return c.connect()
	case !c.Settings.STOMP.ImplicitConnect || c.Conn.IsWebSocket() || command != "SEND" && requests[command] == nil:
		return stomp.Errorf("Illegal command", "You must log in using CONNECT first")
	}
	if err := c.open(new(stomp.Head), stomp.V10); err != nil {
		return err
	}
	return errAgain
}

func (c *connection) connect() error {
	version, ok := stomp.Negotiate([]byte(c.head.Text(stomp.AcceptVersion, "1.0")))
	if !ok {
		return stomp.Errorf("Version mismatch", "Supported versions are %s\n", stomp.Versions)
	}
	if version == stomp.V10 {
		c.head.Trim()
	}
	sends, wants, err := readHeartBeat(c.head.Text(stomp.HeartBeat, "0,0"))
	if err == nil {
		err = c.open(&c.head, version)
	}
	if err != nil {
		return err
	}
	b := c.start("CONNECTED")
	if !c.Settings.STOMP.HideServerInfo {
		b = append(b, "server:RabbitMQ/"+meta.RabbitMQVersion+"\n"...)
	}
	beat, expected := wholeSeconds(wants), wholeSeconds(sends)
	c.finishFrame(fmt.Appendf(b, "session:%s\nheart-beat:%d,%d\nversion:%s\n", c.sessionID, beat.Milliseconds(), expected.Milliseconds(), version), "")
	c.heartbeat = max(sends, expected)
	c.ExpectInput(2 * c.heartbeat)
	c.SendBeats(beat, stomp.Heartbeat)
	return nil
}

func readHeartBeat(text string) (sends, wants time.Duration, err error) {
	first, second, _ := strings.Cut(text, ",")
	x, errX := strconv.ParseUint(strings.TrimSpace(first), 10, 64)
	y, errY := strconv.ParseUint(strings.TrimSpace(second), 10, 64)
	if errX != nil || errY != nil {
		return 0, 0, stomp.Errorf("Invalid header", "'heart-beat' must be two numbers of milliseconds, and is %.100q", text)
	}
	return time.Duration(min(x, math.MaxInt32)) * time.Millisecond, time.Duration(min(y, math.MaxInt32)) * time.Millisecond, nil
}

// wholeSeconds rounds a client's period as RabbitMQ does.
func wholeSeconds(d time.Duration) time.Duration {
	if d == 0 {
		return 0
	}
	return max(d.Truncate(time.Second), time.Second)
}

func (c *connection) open(h *stomp.Head, version stomp.Version) error {
	if err := c.logIn(h); err != nil {
		return err
	}
	vhost := h.Text(stomp.Host, c.Settings.STOMP.DefaultVHost)
	err := c.Open(vhost, "stomp")
	if err == nil {
		err = c.OpenChannel()
	}
	switch {
	case errors.Is(err, front.ErrAsking):
		return err
	case errors.Is(err, front.ErrNoVHost) || meta.Refused(err, meta.AccessRefused):
		return stomp.Errorf("Bad CONNECT", "Virtual host '%.255s' access denied", vhost)
	case err != nil:
		return stomp.Errorf("Bad CONNECT", "%s", err)
	}
	c.phase, c.version, c.sessionID = running, version, shard.UniqueName("session-")
	return nil
}

func (c *connection) logIn(h *stomp.Head) (err error) {
	s := &c.Settings.STOMP
	user, password := h.Text(stomp.Login, s.DefaultUser), h.Text(stomp.Passcode, s.DefaultPass)
	httpUser, httpPassword, byHTTP := c.Conn.HTTPLogin()
	certified, hasCertificate := c.CertifiedName()
	switch {
	case byHTTP && httpUser != "":
		c.mechanism, user, password = "config", httpUser, httpPassword
	case byHTTP:
		c.mechanism, user, password = "config", s.DefaultUser, s.DefaultPass
	case h.Has(stomp.Login):
		c.mechanism = "stomp_headers"
	case s.CertLogin && hasCertificate:
		c.mechanism, user = "ssl", certified
	default:
		c.mechanism = "config"
	}
	if c.mechanism == "ssl" {
		err = c.LogInByCertificate()
	} else {
		err = c.LogIn(user, []byte(password))
	}
	if err == nil || errors.Is(err, front.ErrAsking) {
		return err
	}
	c.Warn("login refused", err)
	return stomp.Errorf("Bad CONNECT", "Access refused for user '%.255s'", user)
}
