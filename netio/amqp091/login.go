package amqp091

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/certs"
)

// mechanisms returns the ways to log in that the client is offered.
func (c *connection) mechanisms() []string {
	return slices.DeleteFunc(slices.Clone(c.settings.AuthMechanisms), func(name string) bool { return name == "EXTERNAL" && c.conn.TLS() == nil })
}

// A verdict is the answer to a login that had to wait.
type verdict struct {
	user *access.Principal
	err  error
}

func (c *connection) startOK(args *wire091.Reader) error {
	properties, mechanism, response := args.Table(), string(args.ShortStr()), args.LongStr()
	args.ShortStr() // locale
	if err := args.Done(); err != nil {
		return err
	}
	if !slices.Contains(c.mechanisms(), mechanism) {
		return exceptionf(wire091.CommandInvalid, "unknown authentication mechanism '%s'", mechanism)
	}
	c.mechanism, c.clientProperties, c.openedAt = mechanism, slices.Clone(properties), c.shard.Now()
	announced, _ := properties.Get("capabilities")
	has := func(capability string) bool {
		v, _ := announced.Table().Get(capability)
		return v.IsTrue()
	}
	c.wantsCancels, c.wantsBlocked = has("consumer_cancel_notify"), has("connection.blocked")

	var err error
	switch c.user, err = c.logIn(response); {
	case err == nil:
		s := &c.settings
		c.send(c.begin(0, wire091.ConnectionTune).Short(uint16(s.ChannelMax)).Long(uint32(s.FrameMax)).Short(uint16(s.Heartbeat / time.Second)))
		c.phase = awaitingTuneOK
	case errors.Is(err, errAsking):
		return err
	case has("authentication_failure_close"):
		c.warn("login refused", err)
		return exceptionf(wire091.AccessRefused, "Login was refused using authentication mechanism %s. For details see the broker logfile.", mechanism)
	default:
		c.warn("login refused", err)
		c.finish()
	}
	return nil
}

func (c *connection) logIn(response []byte) (*access.Principal, error) {
	if v := c.verdict; v != nil {
		c.verdict = nil
		return v.user, v.err
	}
	attempt, err := c.readAttempt(response)
	if err != nil {
		return nil, err
	}
	if c.authority.IsPrompt(attempt) {
		return c.authority.LogInNow(context.Background(), attempt)
	}
	attempt.Password = slices.Clone(attempt.Password)
	v := new(verdict)
	c.askElsewhere(func(ctx context.Context) { v.user, v.err = c.authority.LogIn(ctx, attempt) }, func() { c.verdict = v })
	return nil, errAsking
}

func (c *connection) readAttempt(response []byte) (access.Attempt, error) {
	attempt := access.Attempt{Loopback: c.conn.IsLoopback()}
	if tcp, ok := c.conn.Peer().(*net.TCPAddr); ok {
		attempt.Peer = tcp.AddrPort().Addr()
	}
	switch c.mechanism {
	case "PLAIN":
		if parts := bytes.SplitN(response, []byte{0}, 3); len(parts) == 3 {
			attempt.User, attempt.Password = string(parts[1]), parts[2]
			return attempt, nil
		}
	case "AMQPLAIN":
		if t := field.Table(response); t.Check() == nil {
			login, _ := t.Get("LOGIN")
			secret, _ := t.Get("PASSWORD")
			attempt.User, attempt.Password = string(login.Data), secret.Data
			return attempt, nil
		}
	default:
		// A certificate is asked for only where it is also verified.
		if chain := c.conn.TLS().PeerCertificates; len(chain) > 0 && c.settings.TLS.Verify {
			attempt.User, attempt.Certified = certs.LoginName(chain[0], c.settings)
		}
		if attempt.Certified {
			return attempt, nil
		}
		return attempt, errors.New("the client has no verified certificate with a name to log in by")
	}
	return attempt, errors.New("the response is not well formed")
}
