// Package stomp is the STOMP front end: a state machine for each connection, which
// turns frames into calls on an engine session and back. Its messages have the
// properties of AMQP 0-9-1.
//
// A connection belongs to its loop's thread, and acts on frames strictly in the order that they came.
package stomp

import (
	"bytes"
	"errors"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
	"github.com/lepusmq/lepus/netio/loop"
)

// A scratch is working memory that the connections of one loop share.
type scratch struct {
	head      stomp.Head // of the frame that is being acted on
	decoded   wire091.Properties
	tail      []byte // of the heads of a run of deliveries
	envelope  meta.Envelope
	converter convert.Converter
	_         ring.Pad
}

// Protocol returns STOMP for a listener.
func Protocol(shared *front.Server) loop.Protocol {
	s, scratches := *shared, new(front.PerLoop[scratch])
	s.Settings.HandshakeTimeout = s.Settings.STOMP.LoginTimeout
	return func(conn *loop.Conn) loop.Handler {
		// Until a version is agreed, a frame is read as the latest has it.
		c := &connection{scratch: scratches.Of(conn.Shard()), scratches: scratches, version: stomp.V12}
		c.Start(&s, conn, c)
		return c
	}
}

type phase uint8

const (
	awaitingConnect phase = iota
	running
	disconnecting // the client has said DISCONNECT, and its receipts are not all due yet
	finished
)

type connection struct {
	front.Client
	*scratch
	scratches *front.PerLoop[scratch]
	phase     phase
	version   stomp.Version
	mechanism string
	sessionID string
	heartbeat time.Duration
	traffic   shard.Traffic

	partial    stomp.Partial
	incoming   incoming
	queues     queues
	publishing publishing

	transactions map[string]*transaction
	heldBytes    int // by them all

	subscriptions map[string]*subscription // by their tags
	recent        *subscription            // the one that the last ACK was for
	replies       *subscription            // to direct reply-to, if there is one
	prefetch      int
	lastDelivery  uint64
}

// errAgain ends a frame that has made way for itself, and will be given again.
var errAgain = errors.New("the frame must come again")

func mustComeAgain(err error) bool {
	return errors.Is(err, errAgain) || errors.Is(err, front.ErrAsking)
}

// Input implements [loop.Handler].
func (c *connection) Input(b []byte) (used int, pause bool) {
	c.Hear()
	for c.phase != finished {
		if c.MustPause() || c.phase == disconnecting || c.publishing.isFull() {
			return used, true
		}
		complete := true
		if !c.incoming.open {
			var size int
			used += stomp.Gap(b[used:])
			size, complete = c.frame(b[used:])
			used += size
		}
		if c.incoming.open {
			used += c.continueBody(b[used:])
			complete = !c.incoming.open
		}
		if !complete && c.phase != finished {
			return used, c.IsEnding() || c.incoming.open && c.MustPause()
		}
	}
	return len(b), false
}

// frame acts on the frame that b starts with, and returns how much it used: the head of
// a SEND, the whole of any other frame, or nothing if that must be given again.
func (c *connection) frame(b []byte) (size int, complete bool) {
	if c.partial.Awaits(b) {
		return 0, false
	}
	if c.isRepeat(b) {
		return c.conclude(len(c.incoming.head), c.admit(), nil), true
	}
	size, err := c.head.Parse(b, c.version)
	headSize := size
	isSend := string(c.head.Command) == "SEND"
	if err == nil && size > 0 && !isSend {
		size, err = skipBody(b, size)
	}
	if err != nil {
		c.fail(err, nil)
		return 0, false
	} else if size == 0 {
		c.partial.Note(b, headSize)
		return 0, false
	}
	switch {
	case c.phase == awaitingConnect:
		err = c.firstFrame()
	case isSend:
		err = c.send(b[:size])
	default:
		err = c.request()
	}
	return c.conclude(size, err, c.receiptID()), true
}

// conclude returns how much a frame of that size has used, given how it ended.
func (c *connection) conclude(size int, err error, receipt []byte) int {
	if err != nil {
		if mustComeAgain(err) {
			return 0
		}
		c.refuse(err, receipt)
	}
	c.queues.justDeclared = false
	return size
}

// skipBody returns the size of a frame whose body means nothing, or zero if its end has yet to come.
func skipBody(b []byte, headSize int) (int, error) {
	end := bytes.IndexByte(b[headSize:], 0)
	if end < 0 && len(b)-headSize > stomp.MaxHeadBytes {
		return 0, stomp.Errorf(stomp.Malformed, "only SEND may have a body")
	} else if end < 0 {
		return 0, nil
	}
	return headSize + end + 1, nil
}

// requests has the handler of every command but SEND and those that connect. Each gives its own receipt.
var requests = map[string]func(*connection) error{
	"SUBSCRIBE": (*connection).subscribe, "UNSUBSCRIBE": (*connection).unsubscribe,
	"ACK": (*connection).acknowledge, "NACK": (*connection).acknowledge,
	"BEGIN": (*connection).begin, "COMMIT": (*connection).commit, "ABORT": (*connection).abort,
	"DISCONNECT": (*connection).disconnect,
}

func (c *connection) request() error {
	// This goes ahead while earlier work is still on its way to other cores.
	if string(c.head.Command) == "ACK" && !c.head.Has(stomp.Receipt) {
		return c.acknowledge()
	}
	if !c.Session.Fence() {
		return errAgain
	}
	if handler := requests[string(c.head.Command)]; handler != nil {
		return handler(c)
	}
	return stomp.Errorf("Bad command", "Could not interpret command %.100q\n", c.head.Command)
}

// frameBytes holds most frames that have no message.
const frameBytes = 256

// start starts a frame, which [connection.finishFrame] sends.
func (c *connection) start(command string) []byte {
	return append(append(c.Conn.Buffer(frameBytes), command...), '\n')
}

func (c *connection) finishFrame(b []byte, body string) {
	c.Reply(append(append(stomp.EndHead(b, len(body)), body...), stomp.End...))
	c.Conn.EndMessage()
}

// Blocked implements [shard.Client]. STOMP has no way to say so.
func (*connection) Blocked(string) {}

// Closed implements [loop.Handler].
func (c *connection) Closed(cause error) {
	if c.phase == running {
		c.Lost(cause, "") // many clients never say DISCONNECT
	}
	c.leave(func() {})
}
