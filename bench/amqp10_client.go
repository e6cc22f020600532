package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/lepusmq/lepus/codec/wire10"
)

// An amqp10Client is any connection, with one session. That of a publisher is a consumer of nothing.
type amqp10Client struct {
	*consumer
	frame wire10.Frame
	heard [wire10.SASLOutcome + 1]int // frames, by their kind

	publisher              *publisher
	framesEach, sentFrames uint64
	creditEnd              uint64 // the number of the first publish without credit

	sources []source // by handle
	credit  uint32
	nextID  uint32
}

// A source is a link from a queue.
type source struct {
	count, grantedAt uint32
	// envelope is what preceded the last bare message, and key is from there. Most are the same again.
	envelope, key []byte
}

func (c *amqp10Client) await(ctx context.Context, kind wire10.Descriptor, count int) error {
	return c.parseUntil(ctx, c, kind, func() bool { return c.heard[kind] >= count })
}

func (c *amqp10Client) grant(handle uint32, echo bool) {
	s, w := &c.sources[handle], wire10.Writer{B: c.out}
	w.Flow(0, &wire10.Flow{
		NextIncomingID: c.nextID, IncomingWindow: math.MaxInt32, OutgoingWindow: math.MaxInt32,
		HasHandle: true, Handle: handle, DeliveryCount: s.count, Credit: c.credit, Echo: echo,
	})
	c.out, s.grantedAt = w.B, s.count
}

func (c *amqp10Client) leave() {
	w := wire10.Writer{B: c.out}
	w.CloseFrame(w.OpenFrame(0, wire10.EndFrame), 0)
	c.out = w.B
}

func (c *amqp10Client) close(ctx context.Context) error {
	defer c.drop()
	w := wire10.Writer{B: c.out}
	w.CloseFrame(w.OpenFrame(0, wire10.CloseFrame), 0)
	c.out = w.B
	return c.await(ctx, wire10.CloseFrame, 1)
}

func (c *amqp10Client) parse() error {
	for f := &c.frame; ; {
		b := c.in[c.parsed:]
		if wire10.IsHeader(b) {
			c.parsed += len(wire10.AMQPHeader)
			continue
		}
		if len(b) < wire10.FrameHeaderSize || len(b) < wire10.FrameSize(b) {
			return nil
		}
		err := f.Decode(b[:wire10.FrameSize(b)])
		switch c.parsed += wire10.FrameSize(b); {
		case err != nil:
			return fmt.Errorf("the broker sent something that is not AMQP 1.0: %w", err)
		case f.Descriptor == wire10.TransferFrame:
			err = c.deliver(f)
		case int(f.Descriptor) < len(c.heard):
			c.heard[f.Descriptor]++
			err = c.other(&f.Fields)
		}
		if err != nil {
			return err
		}
	}
}

func (c *amqp10Client) deliver(f *wire10.Frame) error {
	var t wire10.Transfer
	if err := t.Decode(&f.Fields); err != nil || t.More || t.ID != c.nextID || int(t.Handle) >= len(c.sources) {
		return fmt.Errorf("%w: a transfer is malformed, out of turn, or not for any of the consumers", errCheck)
	}
	s := &c.sources[t.Handle]
	if len(s.envelope) == 0 || !bytes.HasPrefix(f.Payload, s.envelope) {
		var m wire10.Message
		if err := m.Decode(f.Payload); err != nil {
			return fmt.Errorf("%w: %w", errCheck, err)
		}
		s.envelope = append(s.envelope[:0], f.Payload[:len(f.Payload)-len(m.Properties)-len(m.Application)-len(m.Body)]...)
		s.key = append(s.key[:0], m.Annotations.Value().Get("x-routing-key").Data...)
	}
	bare := f.Payload[len(s.envelope):]
	if len(bare) < c.bodySize {
		return fmt.Errorf("%w: a body has fewer than %d bytes", errCheck, c.bodySize)
	}
	bodyAt := len(bare) - c.bodySize
	if err := c.checker.check(&c.subscriptions[t.Handle], s.key, bare[:bodyAt], bare[bodyAt:]); err != nil {
		return err
	}
	if c.nextID, s.count = c.nextID+1, s.count+1; !t.Settled {
		w := wire10.Writer{B: c.out}
		w.Disposition(0, &wire10.Disposition{IsReceiver: true, First: t.ID, Last: t.ID, Settled: true, State: wire10.AcceptedState})
		c.out = w.B
	}
	if s.count-s.grantedAt >= (c.credit+1)/2 {
		c.grant(t.Handle, false)
	}
	return nil
}

func (c *amqp10Client) other(f *wire10.Fields) error {
	switch f.Descriptor {
	case wire10.SASLOutcome:
		if f.Uint() != 0 {
			return errors.New("the broker refused the login")
		}
	case wire10.FlowFrame:
		return c.takeCredit(f)
	case wire10.DispositionFrame:
		return c.takeOutcome(f)
	case wire10.DetachFrame, wire10.EndFrame, wire10.CloseFrame:
		if f.Descriptor == wire10.DetachFrame {
			f.Skip(2)
		}
		if e := f.Failure(); e != nil {
			return e
		}
		c.shut = true
	}
	return f.Err
}

// widen returns the number nearest to a count that has the lower half that a frame gives.
func widen(near uint64, lower uint32) uint64 { return near + uint64(int32(lower-uint32(near))) }

func (c *amqp10Client) takeCredit(fields *wire10.Fields) error {
	var f wire10.Flow
	p := c.publisher
	if err := f.Decode(fields); err != nil || p == nil {
		return err
	}
	if f.HasHandle {
		c.creditEnd = widen(p.sent, f.DeliveryCount) + uint64(f.Credit)
	}
	frames := max(widen(c.sentFrames, f.NextIncomingID)+uint64(f.IncomingWindow), c.sentFrames) - c.sentFrames
	if p.allowed, c.blocked = min(c.creditEnd, p.sent+frames/c.framesEach), f.IncomingWindow == 0; c.blocked {
		c.blockedFor = "its session window is closed"
	}
	return nil
}

func (c *amqp10Client) takeOutcome(fields *wire10.Fields) error {
	var d wire10.Disposition
	var state wire10.Fields
	err := d.Decode(fields)
	if state.Open(d.State); err != nil || c.publisher == nil || state.Descriptor != wire10.Accepted {
		return fmt.Errorf("%w: the outcome of publish %d is %s", errCheck, d.First+1, state.Descriptor)
	}
	for n, last := widen(c.publisher.sent, d.First), widen(c.publisher.sent, d.Last); n <= last && err == nil; n++ {
		err = c.publisher.confirm(n+1, false)
	}
	return err
}
