package amqp091

import (
	"errors"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/front"
)

// mechanisms returns the ways to log in that the client is offered.
func (c *connection) mechanisms() []string {
	return slices.DeleteFunc(slices.Clone(c.Settings.AuthMechanisms), func(name string) bool { return name == "EXTERNAL" && c.Conn.TLS() == nil })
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
	c.mechanism, c.clientProperties = mechanism, slices.Clone(properties)
	announced, _ := properties.Get("capabilities")
	has := func(capability string) bool {
		v, _ := announced.Table().Get(capability)
		return v.IsTrue()
	}
	c.wantsCancels, c.wantsBlocked = has("consumer_cancel_notify"), has("connection.blocked")

	switch err := c.logIn(response); {
	case err == nil:
		s := &c.Settings
		c.send(c.begin(0, wire091.ConnectionTune).Short(uint16(s.ChannelMax)).Long(uint32(s.FrameMax)).Short(uint16(s.Heartbeat / time.Second)))
		c.phase = awaitingTuneOK
	case errors.Is(err, front.ErrAsking):
		return err
	case has("authentication_failure_close"):
		c.Warn("login refused", err)
		return exceptionf(wire091.AccessRefused, "Login was refused using authentication mechanism %s. For details see the broker logfile.", mechanism)
	default:
		c.Warn("login refused", err)
		c.finish()
	}
	return nil
}

func (c *connection) logIn(response []byte) error {
	switch table := field.Table(response); {
	case c.mechanism == "PLAIN":
		return c.LogInPlain(response)
	case c.mechanism == "EXTERNAL":
		return c.LogInByCertificate()
	case table.Check() != nil:
		return front.ErrMalformedResponse
	default:
		login, _ := table.Get("LOGIN")
		secret, _ := table.Get("PASSWORD")
		return c.LogIn(string(login.Data), secret.Data)
	}
}
