package stomp

import (
	"bytes"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/buffer"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/front"
)

// incoming is the latest SEND. A publisher's frames are much alike, so what was
// made of its head, or else of its destination, serves again when that is repeated.
type incoming struct {
	head        []byte // empty if it depends on more than its text
	destination []byte
	kind        stomp.Kind
	route       []byte
	properties  []byte
	traits      message.Traits
	size        int // the content-length, or -1 if the body ends at a NUL
	room        int // for the body
	transaction *transaction
	receipt     []byte // nil if there is none
	receiptRoom []byte
	outlet      front.Outlet

	open     bool        // its body is arriving
	wanted   bool        // or else the frame has been refused, and its body is passed over
	left     int         // of the size
	message  message.Ref // which a body with a size goes straight into
	gathered []byte      // of one without, if that outlasts a read
}

// keptHeadBytes is the largest head that is kept in case it is repeated.
const keptHeadBytes = 1 << 10

// isRepeat reports whether b starts with the head of the latest SEND, and there is nothing to declare for it.
func (c *connection) isRepeat(b []byte) bool {
	in := &c.incoming
	return len(in.head) > 0 && bytes.HasPrefix(b, in.head) && !c.mustDeclare()
}

func (c *connection) mustDeclare() bool {
	_, key := wire091.SplitRoute(c.incoming.route)
	return c.incoming.kind == stomp.Queue && !c.queues.isDeclared(key)
}

// send acts on a head that has just been parsed.
func (c *connection) send(head []byte) (err error) {
	in, h := &c.incoming, &c.head
	in.head, in.room = in.head[:0], c.Settings.STOMP.MaxFrameBytes-len(head)-1
	if in.size, err = h.BodySize(); err == nil {
		err = c.checkSize(max(in.size, 0))
	}
	if err != nil {
		c.fail(err, c.receiptID())
		return nil
	}
	if err = c.readSend(); err != nil {
		in.open, in.wanted, in.left = !mustComeAgain(err), false, in.size
		return err
	}
	if len(head) <= keptHeadBytes && in.receipt == nil && in.transaction == nil && !h.Has(stomp.ReplyTo) && !h.Has(stomp.UserID) {
		in.head = append(in.head, head...)
	}
	return c.admit()
}

// admit lets the body of a SEND in, if the client may publish it now. A refusal ends the connection.
func (c *connection) admit() (err error) {
	in := &c.incoming
	if !c.Session.MayPublish(c.heldBytes) {
		if c.Session.IsBlocked() {
			return errAgain
		}
		return front.ErrUncommitted
	}
	exchange, key := wire091.SplitRoute(in.route)
	if err := c.Aim(&in.outlet, exchange); err != nil {
		return err
	}
	c.envelope.Keys = append(c.envelope.Keys[:0], key)
	if err = c.PermitKeys(&in.outlet, c.envelope.Keys); err == nil && in.size >= 0 {
		if err = c.Receive(in.size); err == nil {
			err = c.newMessage(in.size)
		}
	}
	in.open, in.wanted, in.left = err == nil, true, in.size
	return err
}

func (c *connection) checkSize(bodySize int) error {
	switch {
	case bodySize > c.incoming.room:
		return stomp.Errorf("Frame too large", "a frame has more than the %d bytes of stomp.max_frame_size", c.Settings.STOMP.MaxFrameBytes)
	case bodySize > c.Settings.MaxMessageSize:
		return c.TooLarge(uint64(bodySize))
	}
	return nil
}

// readSend checks the headers, and leaves the route and the properties of the message.
func (c *connection) readSend() (err error) {
	in, h := &c.incoming, &c.head
	if h.Has(stomp.MessageID) {
		return stomp.Errorf("Invalid header", "'message-id' is not allowed on 'SEND'.\n")
	}
	if in.transaction, err = c.transactionOf(); err != nil {
		return err
	}
	if destination, _ := h.Get(stomp.Destination); len(destination) == 0 || !bytes.Equal(destination, in.destination) {
		in.destination = in.destination[:0]
		if in.route, in.kind, err = c.readDestination(in.route[:0]); err != nil {
			return err
		}
		in.destination = append(in.destination, destination...)
	}
	if c.mustDeclare() {
		_, key := wire091.SplitRoute(in.route)
		return c.declare(string(key))
	}
	if in.receipt = c.receiptID(); in.receipt != nil {
		in.receiptRoom = append(append(in.receiptRoom[:0], 0), in.receipt...) // never nil
		in.receipt = in.receiptRoom[1:]
	}
	return c.readProperties()
}

// readDestination appends the route of the frame's destination.
func (c *connection) readDestination(route []byte) ([]byte, stomp.Kind, error) {
	destination, ok := c.head.Get(stomp.Destination)
	if !ok {
		return nil, 0, stomp.Errorf("Missing destination", "%q must include a 'destination' header\n", c.head.Command)
	}
	route, kind, err := stomp.AppendRoute(route, destination, c.Settings.STOMP.TopicExchange)
	if err == nil && kind == stomp.TempQueue {
		err = stomp.Errorf("Invalid destination", "'%s' is not a valid destination for '%s'\n", destination, c.head.Command)
	}
	return route, kind, err
}

func (c *connection) readProperties() (err error) {
	h, p := &c.head, &c.decoded
	if err := h.Properties(p); err != nil {
		return err
	}
	if c.incoming.traits, err = front.ReadTraits(p); err != nil {
		return err
	}
	for _, name := range [...]stomp.Name{stomp.CC, stomp.BCC} {
		if h.Has(name) {
			return meta.Errorf(meta.PreconditionFailed, "invalid message: {unacceptable_type_in_header,%q,longstr}", name)
		}
	}
	if claimed, ok := h.Get(stomp.UserID); ok && string(claimed) != c.User.Name {
		if err := c.User.CheckUserID(string(claimed)); err != nil {
			return err
		}
	}
	if replyTo, ok := h.Get(stomp.ReplyTo); ok {
		if replyTo, err = c.redirectReplies(replyTo); err != nil {
			return err
		}
		p.Set(wire091.ReplyTo, replyTo)
	}
	c.incoming.properties = p.AppendTo(c.incoming.properties[:0])
	return nil
}

func (c *connection) newMessage(bodySize int) (err error) {
	in := &c.incoming
	if in.message, err = c.Shard.NewMessage(in.route, in.properties, bodySize); err == nil {
		in.message.SetTraits(in.traits)
	}
	return err
}

// continueBody takes what b has of the open body, and returns its size.
func (c *connection) continueBody(b []byte) int {
	in := &c.incoming
	if in.left < 0 {
		return c.gather(b)
	}
	n := min(len(b), in.left)
	if in.wanted {
		body := in.message.Body()
		copy(body[len(body)-in.left:], b[:n])
	}
	if in.left -= n; n == len(b) {
		return n
	}
	if in.open = false; b[n] != 0 {
		c.fail(stomp.Errorf(stomp.Malformed, "a body is longer than its content-length"), nil)
	} else if in.wanted {
		c.dispatch()
	}
	return n + 1
}

// gather is continueBody for a body that ends at a NUL.
func (c *connection) gather(b []byte) int {
	in := &c.incoming
	part, _, ends := bytes.Cut(b, []byte{0})
	used, body := min(len(part)+1, len(b)), part
	if in.open = !ends; !in.wanted {
		return used
	}
	if !ends && c.Receive(len(in.gathered)+len(part)) != nil {
		return 0
	}
	if in.gathered != nil || !ends {
		in.gathered = buffer.Gather(in.gathered, part, c.Settings.MaxMessageSize)
		body = in.gathered
	}
	err := c.checkSize(len(body))
	if err == nil && ends {
		defer buffer.Drop(in.gathered)
		in.gathered, err = nil, c.newMessage(len(body))
	}
	if err != nil {
		c.fail(err, in.receipt)
	} else if ends {
		copy(in.message.Body(), body)
		c.dispatch()
	}
	return used
}

// dispatch sends a complete message on its way, or adds it to its transaction.
func (c *connection) dispatch() {
	in := &c.incoming
	m := in.message
	c.Received(0)
	if in.message = 0; in.transaction != nil {
		if err := c.hold(in.transaction, m); err != nil {
			c.fail(err, in.receipt)
		}
	} else if queues, err := c.route(&in.outlet, m); err != nil {
		c.fail(err, in.receipt)
	} else {
		c.publish(m, queues, in.receipt)
	}
}

// route returns the queues for a message. If it fails, it releases the message.
func (c *connection) route(outlet *front.Outlet, m message.Ref) ([]*meta.Queue, error) {
	route, properties, _ := m.Parts()
	_, key := wire091.SplitRoute(route)
	e := &c.envelope
	e.Keys, e.Properties, e.Headers = append(e.Keys[:0], key), properties, wire091.HeadersOf(properties)
	queues, err := c.Route(outlet, e, &c.traffic, false)
	if err != nil {
		c.Shard.Release(m)
	}
	return queues, err
}

func (c *connection) dropIncoming() {
	in := &c.incoming
	if in.outlet.Tally(); in.message != 0 {
		c.Shard.Release(in.message)
	}
	*in = incoming{}
}
