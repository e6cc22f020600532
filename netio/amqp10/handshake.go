package amqp10

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/front"
)

// The codes of a SASL outcome.
const (
	saslOK      = 0
	saslRefused = 1
)

// shortestIdleTime is the least that a client may ask the broker to show life in.
const shortestIdleTime = time.Second

// protocolHeader answers with the header that is due, whatever the client's is. SASL cannot be left out.
func (c *connection) protocolHeader(header string) {
	due := wire10.AMQPHeader
	if c.phase == awaitingSASLHeader {
		due = wire10.SASLHeader
	}
	w := c.writer()
	w.B = append(w.B, due...)
	if c.phase++; header == due && due == wire10.SASLHeader {
		frame := w.OpenFrame(0, wire10.SASLMechanisms)
		w.Symbols(c.Mechanisms()...).CloseFrame(frame, 0)
	}
	if c.send(&w); header != due {
		c.Warn("refusing a connection", errors.New("AMQP 1.0 starts with the header of SASL, and after a login with its own"))
		c.finish()
	}
}

// actOutside carries out a frame of a connection that is not running.
func (c *connection) actOutside(f *wire10.Frame) error {
	switch {
	case c.phase == awaitingClose:
		if f.Descriptor == wire10.CloseFrame {
			c.finish()
		}
		return nil
	case c.phase == awaitingOpen && f.Descriptor == wire10.OpenFrame && !f.IsSASL:
		return c.open(&f.Fields)
	case c.phase == awaitingSASLInit && f.Descriptor == wire10.SASLInit && f.IsSASL:
		c.mechanism = string(f.Of(wire10.Symbol).Data)
	case c.phase != awaitingSASLResponse || f.Descriptor != wire10.SASLResponse || !f.IsSASL:
		return unexpected(f)
	}
	if response := f.Of(wire10.Binary); f.Err == nil {
		return c.logIn(response)
	}
	return f.Err
}

func (c *connection) logIn(response wire10.Value) error {
	w := c.writer()
	if response.Type() == wire10.Null && c.phase == awaitingSASLInit && c.mechanism == "PLAIN" {
		frame := w.OpenFrame(0, wire10.SASLChallenge)
		w.Bytes(wire10.Binary, nil).CloseFrame(frame, 0)
		c.send(&w)
		c.phase = awaitingSASLResponse
		return nil
	}
	err, code := errors.New("the mechanism is not offered"), saslRefused
	if slices.Contains(c.Mechanisms(), c.mechanism) {
		err = c.LogInBy(c.mechanism, response.Data)
	}
	if errors.Is(err, errAgain) {
		return err
	} else if err == nil {
		code, c.phase = saslOK, awaitingHeader
	}
	frame := w.OpenFrame(0, wire10.SASLOutcome)
	w.Number(wire10.Ubyte, int64(code)).CloseFrame(frame, 0)
	if c.send(&w); err != nil {
		c.Warn("login refused", err)
		c.finish()
	}
	return nil
}

func (c *connection) open(f *wire10.Fields) error {
	container, host := f.Of(wire10.String), f.Of(wire10.String)
	frameMax, channelMax, idle := f.Or(math.MaxUint32), f.Or(math.MaxUint16), time.Duration(f.Or(0))*time.Millisecond
	f.Skip(4)
	properties := f.Of(wire10.Map)
	switch {
	case f.Err != nil:
		return f.Err
	case frameMax < wire10.MinFrameMax:
		return failf(ofConnection, wire10.FrameSizeTooSmall, "max_frame_size (%d) < minimum maximum frame size (%d)", frameMax, wire10.MinFrameMax)
	case idle != 0 && idle < shortestIdleTime:
		return failf(ofConnection, wire10.NotAllowed, "idle-time-out (%d ms) < minimum idle-time-out (%d ms)", idle.Milliseconds(), shortestIdleTime.Milliseconds())
	}
	vhost, named := strings.CutPrefix(string(host.Data), "vhost:")
	if !named {
		vhost = c.Settings.DefaultVHost
	}
	switch err := c.Open(vhost, "amqp10"); {
	case errors.Is(err, errAgain):
		return err
	case errors.Is(err, front.ErrNoVHost), meta.Refused(err, meta.AccessRefused):
		return failf(ofConnection, wire10.UnauthorizedAccess, "%s", err)
	case err != nil:
		return failf(ofConnection, wire10.ResourceLimitExceeded, "%s", err)
	}
	c.containerID, c.clientProperties = string(container.Data), convert.AppendTable(nil, properties)
	c.mostPayload, c.channelMax = int(frameMax)-wire10.TransferOverhead, uint16(min(int(channelMax), c.Settings.SessionMax-1))
	c.sessions, c.settled, c.alarmed = map[uint16]*session{}, c.Session.NewPublisher(), c.Session.WatchAlarm(c.onAlarm)
	c.sendOpen()
	c.ExpectInput(2 * c.Settings.Heartbeat)
	// The time-out that a client announces should be half of its real one, and not every client's is.
	c.SendBeats(idle/2, wire10.EmptyFrame)
	return nil
}

func (c *connection) sendOpen() {
	identity := c.AppendIdentity(nil).With("node", field.String(c.Settings.NodeName))
	cluster, _ := identity.Get("cluster_name")
	w := c.writer()
	frame := w.OpenFrame(0, wire10.OpenFrame)
	w.Bytes(wire10.String, cluster.Data).Null().Uint(uint32(c.Settings.FrameMax)).Number(wire10.Ushort, int64(c.channelMax))
	w.Uint(uint32(c.Settings.Heartbeat.Milliseconds()/2)).Null().Null().Symbols("LINK_PAIR_V1_0", "ANONYMOUS-RELAY").Null()
	convert.WriteTable(&w, identity, wire10.Symbol)
	w.CloseFrame(frame, 0)
	c.send(&w)
	c.phase = running
}
