package bench

import (
	"fmt"

	"github.com/lepusmq/lepus/codec/wire091"
)

// A delivery is a message as it arrived.
type delivery struct {
	subscription            *subscription
	route, properties, body []byte
}

// A consumer assembles deliveries for the checker, and acknowledges them.
type consumer struct {
	*conn
	checker *checker
	acks    bool
	// subscriptions are indexed by their consumer tags, which are decimal numbers.
	subscriptions []subscription
	deliveryTag   uint64

	// current points into the read buffer, or into kept once that is about to be reused.
	current   delivery
	expecting wire091.FrameType
	kept      delivery
}

var ackFrame = wire091.Begin(nil, channel, wire091.BasicAck).LongLong(0).Bits().End()

// parse handles the frames that have been read.
func (c *consumer) parse() error {
	for {
		kind, payload, err := c.next()
		switch {
		case kind == noFrame:
			c.keep()
			return err
		case kind != c.expecting:
			err = c.other(kind, payload)
		case kind == wire091.FrameMethod:
			err = c.method(payload)
		case kind == wire091.FrameHeader:
			err = c.header(payload)
		default:
			err = c.body(payload)
		}
		if err != nil {
			return err
		}
	}
}

// keep copies what has come of an unfinished delivery out of the read buffer.
func (c *consumer) keep() {
	if c.expecting != wire091.FrameMethod {
		c.kept.route = append(c.kept.route[:0], c.current.route...)
		c.current.route = c.kept.route
	}
	if c.expecting == wire091.FrameBody {
		c.kept.properties = append(c.kept.properties[:0], c.current.properties...)
		c.current.properties = c.kept.properties
	}
}

func (c *consumer) method(payload []byte) error {
	method, args := wire091.ReadMethod(payload)
	if method != wire091.BasicDeliver {
		return c.other(wire091.FrameMethod, payload)
	}
	consumerTag, tag, redelivered := args.ShortStr(), args.LongLong(), args.Bits().Has(0)
	index := 0
	for _, digit := range consumerTag {
		index = min(index*10+int(digit-'0'), len(c.subscriptions))
	}
	routeStart := 4 + 1 + len(consumerTag) + 8 + 1
	switch c.deliveryTag++; {
	case routeStart > len(payload):
		return fmt.Errorf("basic.deliver: %w", wire091.ErrTruncated)
	case len(consumerTag) == 0 || index == len(c.subscriptions):
		return fmt.Errorf("%w: a delivery came for the unknown consumer %q", ErrCheck, consumerTag)
	case tag != c.deliveryTag:
		return fmt.Errorf("%w: delivery tag %d came in place of %d", ErrCheck, tag, c.deliveryTag)
	case redelivered:
		return fmt.Errorf("%w: delivery %d is marked as redelivered", ErrCheck, tag)
	}
	c.current.subscription, c.current.route = &c.subscriptions[index], payload[routeStart:]
	c.expecting = wire091.FrameHeader
	return nil
}

func (c *consumer) header(payload []byte) error {
	_, size, properties, err := wire091.ReadHeader(payload)
	if err != nil {
		return fmt.Errorf("content header: %w", err)
	}
	if size != uint64(c.checker.script.size) {
		return fmt.Errorf("%w: a body has %d bytes in place of %d", ErrCheck, size, c.checker.script.size)
	}
	c.current.properties, c.expecting = properties, wire091.FrameBody
	return nil
}

func (c *consumer) body(payload []byte) error {
	if size := c.checker.script.size; len(payload) < size || len(c.kept.body) > 0 {
		if c.kept.body = append(c.kept.body, payload...); len(c.kept.body) < size {
			return nil
		}
		payload, c.kept.body = c.kept.body, c.kept.body[:0]
	}
	c.current.body, c.expecting = payload, wire091.FrameMethod
	if c.acks {
		c.out = append(c.out, ackFrame...)
		be.PutUint64(c.out[len(c.out)-len(ackFrame)+wire091.FrameStartSize+4:], c.deliveryTag)
	}
	return c.checker.check(&c.current)
}
