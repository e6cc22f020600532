package amqp091

import (
	"errors"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/front"
)

func (c *connection) startOK(args *wire091.Reader) error {
	properties, mechanism, response := args.Table(), string(args.ShortStr()), args.LongStr()
	args.ShortStr() // locale
	if err := args.Done(); err != nil {
		return err
	}
	if !slices.Contains(c.Mechanisms(), mechanism) {
		return exceptionf(wire091.CommandInvalid, "unknown authentication mechanism '%s'", mechanism)
	}
	c.mechanism, c.clientProperties = mechanism, slices.Clone(properties)
	announced, _ := properties.Get("capabilities")
	has := func(capability string) bool {
		v, _ := announced.Table().Get(capability)
		return v.IsTrue()
	}
	c.wantsCancels, c.wantsBlocked = has("consumer_cancel_notify"), has("connection.blocked") && !c.dialect.early

	switch err := c.LogInBy(mechanism, response); {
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
