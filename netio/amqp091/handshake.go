package amqp091

import (
	"cmp"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/front"
)

var serverProperties = field.Table{}.
	With("capabilities", field.Nested(capabilities(
		"publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify", "connection.blocked",
		"consumer_priorities", "authentication_failure_close", "per_consumer_qos", "direct_reply_to")))

func capabilities(names ...string) (t field.Table) {
	for _, name := range names {
		t = t.With(name, field.Bool(true))
	}
	return t
}

func (c *connection) protocolHeader(b []byte) int {
	if len(b) < len(wire091.ProtocolHeader) {
		return 0
	}
	header := b[:len(wire091.ProtocolHeader)]
	d := dialects[string(header)]
	if d == nil {
		c.Warn("refusing a connection", errors.New("it does not start as AMQP 0-9-1 does"))
		c.Conn.Commit(append(c.Conn.Buffer(len(header)), wire091.ProtocolHeader...))
		c.finish()
		return len(b)
	}
	if c.dialect, c.headers = d, c.headers[:0]; !d.early {
		c.headers = append(c.headers, serverProperties...)
	}
	c.headers = c.AppendIdentity(c.headers)
	c.send(c.begin(0, wire091.ConnectionStart).Octet(d.major).Octet(d.minor).Table(c.headers).LongStr(strings.Join(c.Mechanisms(), " ")).LongStr("en_US"))
	c.phase = awaitingStartOK
	return len(wire091.ProtocolHeader)
}

func (c *connection) connectionMethod(method wire091.Method, args *wire091.Reader) error {
	switch {
	case method == wire091.ConnectionStartOK && c.phase == awaitingStartOK:
		return c.startOK(args)
	case method == wire091.ConnectionTuneOK && c.phase == awaitingTuneOK:
		return c.tuneOK(args)
	case method == wire091.ConnectionOpen && c.phase == awaitingOpen:
		return c.open(args)
	case method == wire091.ConnectionClose:
		if err := readClose(args); err != nil {
			return err
		}
		c.close()
	case method == wire091.ConnectionUpdateSecret && c.phase == running:
		// A password does not expire, so as in RabbitMQ there is nothing to renew.
		args.LongStr()
		args.ShortStr()
		if err := args.Done(); err != nil {
			return err
		}
		c.send(c.begin(0, wire091.ConnectionUpdateSecretOK))
	default:
		return exceptionf(wire091.ChannelError, "unexpected method in connection state %s", phaseNames[c.phase])
	}
	return nil
}

var phaseNames = map[phase]string{awaitingStartOK: "starting", awaitingTuneOK: "tuning", awaitingOpen: "opening", running: "running"}

func (c *connection) tuneOK(args *wire091.Reader) error {
	channelMax, frameMax, heartbeat := int(args.Short()), int(args.Long()), time.Duration(args.Short())*time.Second
	if err := args.Done(); err != nil {
		return err
	}
	// A zero leaves the choice to the broker.
	mostChannels := cmp.Or(c.Settings.ChannelMax, math.MaxUint16)
	channelMax, frameMax = cmp.Or(channelMax, mostChannels), cmp.Or(frameMax, c.Settings.FrameMax)
	switch {
	case frameMax < wire091.MinFrameMax:
		return exceptionf(wire091.NotAllowed, "negotiated frame_max = %d is lower than the minimum allowed value (%d)", frameMax, wire091.MinFrameMax)
	case frameMax > c.Settings.FrameMax:
		return exceptionf(wire091.NotAllowed, "negotiated frame_max = %d is higher than the maximum allowed value (%d)", frameMax, c.Settings.FrameMax)
	case channelMax > mostChannels:
		return exceptionf(wire091.NotAllowed, "negotiated channel_max = %d is higher than the maximum allowed value (%d)", channelMax, mostChannels)
	}
	c.channelMax, c.frameMax, c.heartbeat, c.phase = channelMax, frameMax, heartbeat, awaitingOpen
	return nil
}

func (c *connection) open(args *wire091.Reader) error {
	name := string(args.ShortStr())
	args.ShortStr()
	args.Bits()
	if err := args.Done(); err != nil {
		return err
	}
	if err := c.Open(name, "amqp091"); errors.Is(err, front.ErrAsking) {
		return err
	} else if err != nil {
		return exceptionf(wire091.NotAllowed, "%s", err)
	}
	c.channels, c.phase = map[uint16]*channel{}, running
	c.send(c.begin(0, wire091.ConnectionOpenOK).ShortStr(""))
	c.ExpectInput(2 * c.heartbeat)
	c.SendBeats(c.heartbeat, wire091.Heartbeat)
	return nil
}
