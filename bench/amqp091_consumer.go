package bench

import (
	"fmt"

	"github.com/lepusmq/lepus/codec/wire091"
)

// An amqpConsumer hands deliveries to the checker, and acknowledges or rejects them.
type amqpConsumer struct {
	*amqpConn
	checker       *checker
	subscriptions []subscription // indexed by consumer tag
	acks          bool
	transactions  bool
	cancels       bool   // before it leaves
	committed     uint64 // the latest delivery tag in a commit
	deliveryTag   uint64 // the latest
	joined        []byte // a delivery that gather has put together
	get           []byte // the frame that asks for a message, if it must ask
	reply         []byte // the frames that come before the body in its answer to each message, if it answers
}

func (c *amqpConsumer) ask() {
	if !c.closing {
		c.out = append(c.out, c.get...)
	}
}

func (c *amqpConsumer) leave() {
	for i := 0; c.cancels && i < len(c.subscriptions); i++ {
		c.out = c.begin(wire091.BasicCancel).ShortStr(consumerTag(i)).Bits(true).End()
	}
	c.amqpConn.leave()
}

// With consumer tags of one size, basic.deliver has its fields at fixed places:
//
//	+---------------+---+--------------+--------------+-------------+--------------------------+
//	| class, method | 3 | consumer tag | delivery tag | redelivered | exchange and routing key |
//	+---------------+---+--------------+--------------+-------------+--------------------------+
//	0               4   5              8              16            17
const (
	deliveryTagAt = 8
	redeliveredAt = 16
	routeAt       = 17
	// firstDeliver is the first eight bytes for subscription 0. Each character of the tag adds six bits of the index.
	firstDeliver = uint64(wire091.BasicDeliver)<<32 | 3<<24 | '0'<<16 | '0'<<8 | '0'
	indexBits    = 0x3F3F3F
)

func consumerTag(index int) string {
	return string([]byte{'0' + byte(index>>12&63), '0' + byte(index>>6&63), '0' + byte(index&63)})
}

// Both frames start their arguments with the delivery tag.
var (
	ackFrame    = wire091.Begin(nil, channel, wire091.BasicAck).LongLong(0).Bits().End()
	rejectFrame = wire091.Begin(nil, channel, wire091.BasicReject).LongLong(0).Bits().End()
)

// whole returns the size of the frame that starts b, if all of it is there and it is of that kind. Otherwise it returns 0.
func whole(b []byte, kind wire091.FrameType) int {
	if len(b) < wire091.FrameOverhead {
		return 0
	}
	start := be.Uint64(b)
	end := wire091.FrameStartSize + int(uint32(start>>8))
	if start>>40 != uint64(kind)<<16|channel || end >= len(b) || b[end] != wire091.FrameEnd {
		return 0
	}
	return end + 1
}

// parse handles what has been read. An unfinished delivery stays in the buffer.
func (c *amqpConsumer) parse() error {
	for {
		if c.get == nil {
			n, err := c.deliver(c.in[c.parsed:])
			if c.parsed += n; err != nil {
				return err
			}
		}
		if more, err := c.gather(); !more || err != nil {
			if c.transactions && c.acks && c.committed < c.deliveryTag {
				c.committed = c.deliveryTag
				c.commit()
			}
			return err
		}
	}
}

// deliver takes the deliveries that start b, as long as each is three adjacent frames. It returns their size.
func (c *amqpConsumer) deliver(b []byte) (taken int, err error) {
	const start = wire091.FrameStartSize
	for {
		header := taken + whole(b[taken:], wire091.FrameMethod)
		body := header + whole(b[header:], wire091.FrameHeader)
		end := body + whole(b[body:], wire091.FrameBody)
		if header-taken <= start+routeAt || body == header || end-body != c.bodySize+wire091.FrameOverhead {
			return taken, nil
		}
		method := b[taken+start : header-1]
		digits, tag := be.Uint64(method)-firstDeliver, c.deliveryTag+1
		index := digits>>4&(63<<12) | digits>>2&(63<<6) | digits&63
		switch {
		case digits&^indexBits != 0 || index >= uint64(len(c.subscriptions)):
			return taken, errStray
		case be.Uint64(method[deliveryTagAt:]) != tag:
			return taken, fmt.Errorf("%w: delivery tag %d came in place of %d", errCheck, be.Uint64(method[deliveryTagAt:]), tag)
		case method[redeliveredAt] != 0:
			return taken, fmt.Errorf("%w: delivery %d is marked as redelivered", errCheck, tag)
		}
		if err := c.checker.check(&c.subscriptions[index], method[routeAt:], b[header+start:body-1], b[body+start:end-1]); err != nil {
			return taken, err
		}
		if c.reply != nil {
			c.out = wire091.AppendBody(append(c.out, c.reply...), channel, b[body+start:end-1], c.frameMax)
		}
		if c.deliveryTag, taken = tag, end; c.acks {
			answer := ackFrame
			if c.subscriptions[index].rejects {
				answer = rejectFrame
			}
			c.out = append(c.out, answer...)
			be.PutUint64(c.out[len(c.out)-len(answer)+start+4:], tag)
		}
	}
}

// gather takes what deliver stopped at, and reports whether enough had arrived.
// That is another method, or a delivery to be put together from its pieces. The
// frames between those pieces are seen again if it has to start over.
func (c *amqpConsumer) gather() (bool, error) {
	kind, payload, rest := cut(c.in[c.parsed:])
	method, _ := wire091.ReadMethod(payload)
	switch asked := kind == wire091.FrameMethod && c.get != nil; {
	case kind == noFrame:
		return false, nil
	case kind == wire091.FrameMethod && method == wire091.BasicDeliver:
		c.joined = append(c.joined[:0], c.in[c.parsed:len(c.in)-len(rest)]...)
	case asked && method == wire091.BasicGetOK && len(payload) > 8:
		// It differs from a delivery in lacking the consumer tag, and in ending with a count.
		c.joined = wire091.Begin(c.joined[:0], channel, wire091.BasicDeliver).ShortStr("000").Raw(payload[4 : len(payload)-4]).End()
	case asked && method == wire091.BasicGetEmpty:
		c.next()
		c.ask()
		return true, nil
	default:
		return true, c.other(c.next())
	}
	for want, missing := wire091.FrameHeader, c.bodySize; missing > 0; {
		if want == wire091.FrameBody && len(rest) < missing {
			return false, nil
		}
		switch kind, payload, rest = cut(rest); {
		case kind == noFrame:
			return false, nil
		case kind != want:
			if err := c.other(kind, payload); err != nil {
				return false, err
			}
		case kind == wire091.FrameBody:
			c.joined, missing = append(c.joined, payload...), missing-len(payload)
		default:
			if _, size, _, _ := wire091.ReadHeader(payload); size != uint64(c.bodySize) {
				return false, fmt.Errorf("%w: a body has %d bytes in place of %d", errCheck, size, c.bodySize)
			}
			c.joined = append(append(wire091.AppendFrameStart(c.joined, kind, channel, len(payload)), payload...), wire091.FrameEnd)
			c.joined, want = wire091.AppendFrameStart(c.joined, wire091.FrameBody, channel, c.bodySize), wire091.FrameBody
		}
	}
	c.joined, c.parsed = append(c.joined, wire091.FrameEnd), len(c.in)-len(rest)
	taken, err := c.deliver(c.joined)
	if err == nil && taken != len(c.joined) {
		err = fmt.Errorf("%w: a delivery is malformed", errCheck)
	}
	c.ask()
	return true, err
}
