package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lepusmq/lepus/codec/wire091"
)

const (
	// channel is the only one that a connection opens.
	channel = 1
	// frameMax is the largest frame that the generator agrees to.
	frameMax = 128 << 10
	// readBatch is the most that one read takes.
	readBatch = 256 << 10
)

// A conn is a non-blocking socket that carries frames. It is unknown to Go's
// poller, which would otherwise be woken for every packet.
type conn struct {
	fd     int
	in     []byte // received; in[:parsed] is done with
	parsed int
	outbox
	records  *records // nil without TLS
	frameMax int
	bodySize int // of the messages that it receives
	timeout  time.Duration

	blocked       bool
	blockedFor    string // the reason that the broker gave last
	closing, shut bool   // channel.close is sent, and answered
	commits       int    // that await their commit-ok
}

// An outbox holds what is to be sent; out[:flushed] is done with.
type outbox struct {
	out     []byte
	flushed int
}

func (o *outbox) left() int { return len(o.out) - o.flushed }

// drain offers what is left, which may be nothing, to write.
func (o *outbox) drain(write func([]byte) (int, error)) error {
	n, err := write(o.out[o.flushed:])
	if o.flushed += n; o.flushed >= o.left() {
		o.out, o.flushed = o.out[:copy(o.out, o.out[o.flushed:])], 0
	}
	return err
}

// write sends the start of b, and returns how much the caller is rid of.
func (c *conn) write(b []byte) (int, error) {
	if c.records != nil {
		return c.writeSealed(b)
	}
	return c.send(b)
}

// send hands the kernel as much of b as it will take.
func (c *conn) send(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	n, errno := transfer(unix.SYS_SENDTO, c.fd, b)
	if errno == unix.EAGAIN {
		return 0, nil
	} else if errno != 0 {
		return 0, errno
	}
	return n, nil
}

// flush writes pending output.
func (c *conn) flush() error {
	if c.unsent() == 0 {
		return nil
	}
	return c.drain(c.write)
}

func (c *conn) unsent() int {
	if c.records != nil {
		return c.left() + c.records.sealed.left()
	}
	return c.left()
}

// fill reads what has arrived. It invalidates the payloads that next has returned.
func (c *conn) fill() error {
	// The buffer starts small, and grows on a busy connection until it holds a batch and a whole delivery.
	full, most := len(c.in) == cap(c.in), readBatch+2*c.bodySize
	c.in, c.parsed = c.in[:copy(c.in, c.in[c.parsed:])], 0
	switch {
	case len(c.in) >= most:
		return fmt.Errorf("the broker sent %d bytes without finishing a delivery", len(c.in))
	case c.records != nil:
		return c.fillSealed()
	case full && cap(c.in) < most:
		c.in = slices.Grow(c.in, min(max(4*cap(c.in), 1024), most)-len(c.in))
	}
	n, err := c.receive(c.in[len(c.in):min(len(c.in)+readBatch, cap(c.in))])
	c.in = c.in[:len(c.in)+n]
	return err
}

var errHungUp = errors.New("the broker hung up")

// receive takes what the kernel has, which may be nothing.
func (c *conn) receive(b []byte) (int, error) {
	switch n, errno := transfer(unix.SYS_RECVFROM, c.fd, b); {
	case errno == unix.EAGAIN:
		return 0, nil
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, errHungUp
	default:
		return n, nil
	}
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
func (c *conn) next() (wire091.FrameType, []byte) {
	kind, payload, rest := cut(c.in[c.parsed:])
	c.parsed = len(c.in) - len(rest)
	return kind, payload
}

// other handles a frame that its reader was not looking for.
func (c *conn) other(kind wire091.FrameType, payload []byte) error {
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
	case method == wire091.TxCommitOK && c.commits > 0:
		c.commits--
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
func (c *conn) await(ctx context.Context, want wire091.Method) (wire091.Reader, error) {
	for start := time.Now(); ; {
		var err error
		kind, payload := c.next()
		method, args := wire091.ReadMethod(payload)
		switch {
		case kind == wire091.FrameMethod && method == want:
			return args, nil
		case ctx.Err() != nil:
			err = ctx.Err()
		case time.Since(start) > c.timeout:
			err = fmt.Errorf("no answer in %v", c.timeout)
		case kind != noFrame:
			err = c.other(kind, payload)
		default:
			if err = c.flush(); err == nil {
				yield()
				err = c.fill()
			}
		}
		if err != nil {
			return wire091.Reader{}, fmt.Errorf("waiting for %v: %w", want, err)
		}
	}
}

// begin starts a method in the output: of the connection's own class on channel 0, any other on the open channel.
func (c *conn) begin(method wire091.Method) wire091.Writer {
	if method.Class() == wire091.ConnectionOpen.Class() {
		return wire091.Begin(c.out, 0, method)
	}
	return wire091.Begin(c.out, channel, method)
}

// call sends a request and waits for its reply.
func (c *conn) call(ctx context.Context, request wire091.Writer, reply wire091.Method) error {
	c.out = request.End()
	_, err := c.await(ctx, reply)
	return err
}

// pipelineDepth is few enough requests that a slow broker is soon through them after an interrupt.
const pipelineDepth = 128

// callEach sends n requests without a round trip for each. read, unless nil, sees each reply.
// When ctx ends it still waits for those that it has sent, so that none can overtake the clean-up.
func (c *conn) callEach(ctx context.Context, n int, request func(i int) wire091.Writer, reply wire091.Method, read func(wire091.Reader)) error {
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
func (c *conn) commit() {
	c.out = c.begin(wire091.TxCommit).End()
	c.commits++
}

// farewell starts a channel.close or connection.close that reports no error.
func (c *conn) farewell(method wire091.Method) wire091.Writer {
	return c.begin(method).Short(uint16(wire091.ReplySuccess)).ShortStr("").Short(0).Short(0)
}

// close ends the connection in good order.
func (c *conn) close(ctx context.Context) error {
	defer c.drop()
	return c.call(ctx, c.farewell(wire091.ConnectionClose), wire091.ConnectionCloseOK)
}

// drop resets the connection, if it is still open.
func (c *conn) drop() {
	if c.fd >= 0 {
		_ = unix.Close(c.fd) // the descriptor is gone whatever close returns
		c.fd = -1
	}
}
