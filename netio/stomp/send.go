package stomp

import (
	"bytes"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/front"
)

// incoming is the SEND whose body is arriving. One with a content-length goes straight into its message.
type incoming struct {
	open    bool
	wanted  bool // or else the frame has been refused, and its body is passed over
	left    int  // of the content-length, or -1 if the body ends at a NUL
	room    int  // for such a body
	message message.Ref

	route       []byte
	outlet      front.Outlet
	traits      message.Traits
	transaction *transaction
	receipt     []byte // nil if there is none
	receiptRoom []byte

	// A body of unknown size that outlasts one read gathers behind a copy of its properties.
	gathered       []byte
	propertiesSize int
}

// send acts on the head of a SEND.
func (c *connection) send(headSize int) error {
	if !c.Session.MayPublish(c.heldBytes) {
		if c.Session.IsBlocked() {
			return errAgain
		}
		return meta.Errorf(meta.Exhausted, "the broker is low on memory, and uncommitted transactions hold too much of it")
	}
	in := &c.incoming
	size, err := c.head.BodySize()
	if in.room = c.Settings.STOMP.MaxFrameBytes - headSize - 1; err == nil {
		err = c.checkSize(max(size, 0))
	}
	if err != nil {
		c.fail(err, c.receiptID())
		return nil
	}
	if err = c.prepare(); err == nil && size >= 0 {
		err = c.newMessage(c.properties, size)
	}
	if err == nil || !mustComeAgain(err) {
		in.open, in.wanted, in.left = true, err == nil, size
	}
	return err
}

func (c *connection) checkSize(bodySize int) error {
	switch {
	case bodySize > c.incoming.room:
		return stomp.Errorf("Frame too large", "a frame has more than the %d bytes of stomp.max_frame_size", c.Settings.STOMP.MaxFrameBytes)
	case bodySize > c.Settings.MaxMessageSize:
		return meta.Errorf(meta.PreconditionFailed, "message size %d is larger than configured max size %d", bodySize, c.Settings.MaxMessageSize)
	}
	return nil
}

// prepare checks the headers, and leaves the route and the properties of the message.
func (c *connection) prepare() (err error) {
	in, h := &c.incoming, &c.head
	if h.Has(stomp.MessageID) {
		return stomp.Errorf("Invalid header", "'message-id' is not allowed on 'SEND'.\n")
	}
	if in.transaction, err = c.transactionOf(); err != nil {
		return err
	}
	kind, err := c.readDestination()
	if err != nil {
		return err
	}
	if err := c.readProperties(); err != nil {
		return err
	}
	exchange, key := stomp.SplitRoute(in.route)
	if err := c.Aim(&in.outlet, exchange); err != nil {
		return err
	}
	c.envelope.Keys = append(c.envelope.Keys[:0], key)
	if err := c.PermitKeys(&in.outlet, c.envelope.Keys); err != nil {
		return err
	}
	if kind == stomp.Queue && !c.queues.isDeclared(key) {
		return c.declare(string(key))
	}
	if in.receipt = c.receiptID(); in.receipt != nil {
		in.receiptRoom = append(append(in.receiptRoom[:0], 0), in.receipt...) // never nil
		in.receipt = in.receiptRoom[1:]
	}
	return nil
}

// readDestination leaves the route of the frame's destination.
func (c *connection) readDestination() (stomp.Kind, error) {
	destination, ok := c.head.Get(stomp.Destination)
	if !ok {
		return 0, stomp.Errorf("Missing destination", "%q must include a 'destination' header\n", c.head.Command)
	}
	route, kind, err := stomp.AppendRoute(c.incoming.route[:0], destination, c.Settings.STOMP.TopicExchange)
	if c.incoming.route = route; err == nil && kind == stomp.TempQueue {
		err = stomp.Errorf("Invalid destination", "'%s' is not a valid destination for '%s'\n", destination, c.head.Command)
	}
	return kind, err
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
	c.properties = p.AppendTo(c.properties[:0])
	return nil
}

func (c *connection) newMessage(properties []byte, bodySize int) (err error) {
	in := &c.incoming
	if in.message, err = c.Shard.NewMessage(in.route, properties, bodySize); err == nil {
		in.message.SetTraits(in.traits)
	}
	return err
}

// continueBody takes what b has of the open body, and returns its size. The first call follows
// [connection.send] at once, while the properties are still in the scratch.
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
	used, properties, body := min(len(part)+1, len(b)), c.properties, part
	if in.open = !ends; !in.wanted {
		return used
	}
	if in.gathered != nil || !ends {
		if in.gathered == nil {
			in.gathered, in.propertiesSize = bytes.Clone(properties), len(properties)
		}
		in.gathered = append(in.gathered, part...)
		properties, body = in.gathered[:in.propertiesSize], in.gathered[in.propertiesSize:]
	}
	err := c.checkSize(len(body))
	if err == nil && ends {
		in.gathered, err = nil, c.newMessage(properties, len(body))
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
	_, key := stomp.SplitRoute(route)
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
