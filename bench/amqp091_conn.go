package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

const (
	// channel is the only one that a connection opens.
	channel = 1
	// frameMax is the largest frame that the generator agrees to.
	frameMax = 128 << 10
)

// An amqpConn is an AMQP 0-9-1 connection with one channel.
type amqpConn struct {
	*link
	frameMax int
	closing  bool // channel.close is sent
}

// What cut returns in place of a frame's type.
const (
	noFrame  wire091.FrameType = 0 // it has not all arrived
	badFrame wire091.FrameType = 0xFF
)

// cut splits the first frame off b.
func cut(b []byte) (kind wire091.FrameType, payload, rest []byte) {
	if len(b) < wire091.FrameOverhead {
		return noFrame, nil, b
	}
	kind, on, size := wire091.FrameStart(b)
	switch end := wire091.FrameStartSize + size; {
	case kind == noFrame || on > channel || end >= frameMax:
	case end >= len(b):
		return noFrame, nil, b
	case b[end] == wire091.FrameEnd:
		return kind, b[wire091.FrameStartSize:end], b[end+1:]
	}
	return badFrame, nil, b
}

// next takes a frame from the input.
func (c *amqpConn) next() (wire091.FrameType, []byte) {
	kind, payload, rest := cut(c.in[c.parsed:])
	c.parsed = len(c.in) - len(rest)
	return kind, payload
}

// other handles a frame that its reader was not looking for.
func (c *amqpConn) other(kind wire091.FrameType, payload []byte) error {
	switch method, args := wire091.ReadMethod(payload); {
	case kind == wire091.FrameHeartbeat:
	case kind == badFrame:
		return errors.New("the broker sent something that is not an AMQP 0-9-1 frame")
	case kind != wire091.FrameMethod:
		return fmt.Errorf("the broker sent an unexpected frame of type %d", kind)
	case method == wire091.ConnectionBlocked:
		c.blocked, c.blockedFor = true, fmt.Sprintf("%q", args.ShortStr())
	case method == wire091.ConnectionUnblocked:
		c.blocked = false
	case method == wire091.TxCommitOK && c.owed > 0:
		c.owed--
	case method == wire091.ChannelCloseOK && c.closing:
		c.shut = true
	case method == wire091.ConnectionClose || method == wire091.ChannelClose:
		return fmt.Errorf("the broker sent %v: %d %q", method, args.Short(), args.ShortStr())
	default:
		return fmt.Errorf("the broker sent an unexpected %v", method)
	}
	return nil
}

// await sends what is pending and spins until a method arrives. The arguments are valid until the next read.
func (c *amqpConn) await(ctx context.Context, want wire091.Method) (args wire091.Reader, _ error) {
	err := c.until(ctx, func() (bool, error) {
		for kind, payload := c.next(); kind != noFrame; kind, payload = c.next() {
			var method wire091.Method
			if method, args = wire091.ReadMethod(payload); kind == wire091.FrameMethod && method == want {
				return true, nil
			} else if err := c.other(kind, payload); err != nil {
				return false, err
			}
		}
		return false, nil
	})
	if err != nil {
		return wire091.Reader{}, fmt.Errorf("waiting for %v: %w", want, err)
	}
	return args, nil
}

// begin starts a method in the output: of the connection's own class on channel 0, any other on the open channel.
func (c *amqpConn) begin(method wire091.Method) wire091.Writer {
	if method.Class() == wire091.ConnectionOpen.Class() {
		return wire091.Begin(c.out, 0, method)
	}
	return wire091.Begin(c.out, channel, method)
}

// call sends a request and waits for its reply.
func (c *amqpConn) call(ctx context.Context, request wire091.Writer, reply wire091.Method) error {
	c.out = request.End()
	_, err := c.await(ctx, reply)
	return err
}

// pipelineDepth is few enough requests that a slow broker is soon through them after an interrupt.
const pipelineDepth = 128

// callEach sends n requests without a round trip for each. read, unless nil, sees each reply.
// When ctx ends it still waits for those that it has sent, so that none can overtake the clean-up.
func (c *amqpConn) callEach(ctx context.Context, n int, request func(i int) wire091.Writer, reply wire091.Method, read func(wire091.Reader)) error {
	for sent, answered := 0, 0; answered < n; answered++ {
		for ; sent < min(n, answered+pipelineDepth) && ctx.Err() == nil; sent++ {
			c.out = request(sent).End()
		}
		if sent == answered {
			return ctx.Err()
		}
		args, err := c.await(context.WithoutCancel(ctx), reply)
		if err != nil {
			return err
		}
		if read != nil {
			read(args)
		}
	}
	return nil
}

// commit ends a transaction, without waiting for the answer.
func (c *amqpConn) commit() {
	c.out = c.begin(wire091.TxCommit).End()
	c.owed++
}

// farewell starts a channel.close or connection.close that reports no error.
func (c *amqpConn) farewell(method wire091.Method) wire091.Writer {
	return c.begin(method).Short(uint16(wire091.ReplySuccess)).ShortStr("").Short(0).Short(0)
}

// parse handles input where no more is expected than [amqpConn.other] knows.
func (c *amqpConn) parse() error {
	for kind, payload := c.next(); kind != noFrame; kind, payload = c.next() {
		if err := c.other(kind, payload); err != nil {
			return err
		}
	}
	return nil
}

func (c *amqpConn) leave() { c.out, c.closing = c.farewell(wire091.ChannelClose).End(), true }

// close ends the connection in good order.
func (c *amqpConn) close(ctx context.Context) error {
	defer c.drop()
	return c.call(ctx, c.farewell(wire091.ConnectionClose), wire091.ConnectionCloseOK)
}

var clientProperties = field.Table(nil).
	With("product", field.String("lepus bench")).
	With("capabilities", field.Nested(field.Table(nil).
		With("authentication_failure_close", field.Bool(true)).
		With("connection.blocked", field.Bool(true)).
		With("consumer_cancel_notify", field.Bool(true))))

// open negotiates, with heartbeats off, and opens the channel.
func (c *amqpConn) open(ctx context.Context, t Target) error {
	c.out = append(c.out, wire091.ProtocolHeader...)
	if _, err := c.await(ctx, wire091.ConnectionStart); err != nil {
		return err
	}
	c.out = c.begin(wire091.ConnectionStartOK).Table(clientProperties).
		ShortStr("PLAIN").LongStr("\x00" + t.user + "\x00" + t.password).ShortStr("en_US").End()
	tune, err := c.await(ctx, wire091.ConnectionTune)
	if err != nil {
		return err
	}
	tune.Short()
	if c.frameMax = min(cmp.Or(int(tune.Long()), frameMax), frameMax); c.frameMax < wire091.MinFrameMax {
		return fmt.Errorf("the broker's frame_max of %d is below the protocol's minimum", c.frameMax)
	}
	c.out = c.begin(wire091.ConnectionTuneOK).Short(channel).Long(uint32(c.frameMax)).Short(0).End()
	if err := c.call(ctx, c.begin(wire091.ConnectionOpen).ShortStr(t.vhost).ShortStr("").Bits(), wire091.ConnectionOpenOK); err != nil {
		return err
	}
	return c.call(ctx, c.begin(wire091.ChannelOpen).ShortStr(""), wire091.ChannelOpenOK)
}
