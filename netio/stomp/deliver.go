package stomp

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
)

// A message's id is its subscription's tag, the session's id and the delivery's number, with this between them.
const idSeparator = "@@"

type subscription struct {
	*shard.Consumer
	connection *connection
	spec       shard.ConsumerSpec
	tag        string
	queue      []byte
	topic      []byte // nil unless it is to a /topic
	start      []byte // of each MESSAGE, up to the delivery's number
	idAt       int    // in start

	unacked front.Unacked

	cumulative, cancelling, ended bool
}

func (c *connection) newSubscription(p plan) (_ *subscription, err error) {
	s := &subscription{connection: c, spec: p.consumer, tag: p.tag, queue: []byte(p.consumer.Queue), topic: p.topic, cumulative: p.cumulative}
	if s.Consumer, err = c.Session.NewConsumer(p.consumer, s); err != nil {
		return nil, err
	}
	if s.start = []byte("MESSAGE\n"); strings.HasPrefix(s.tag, byID) {
		s.start = stomp.AppendHeader(s.start, c.version, "subscription", s.tag[len(byID):])
	}
	s.idAt = len(s.start) + len("message-id")
	s.start = stomp.AppendHeader(s.start, c.version, "message-id", s.tag+idSeparator+c.sessionID+idSeparator)
	s.start = s.start[:len(s.start)-1]
	s.unacked.Start(&c.Client, s.timeOut)
	if c.subscriptions == nil {
		c.subscriptions = map[string]*subscription{}
	}
	if c.subscriptions[s.tag] = s; p.queue != nil && p.queue.Reply {
		c.replies = s
	}
	c.CountReply(front.ConsumerReplyBytes)
	return s, nil
}

// Deliver implements [shard.Receiver]. Messages in a run are much alike, so the
// part of a head that follows its id is made again only from where it differs.
func (s *subscription) Deliver(deliveries []queue.Delivery) {
	c, due := s.connection, int64(0)
	if s.spec.NoAck {
		c.traffic.DeliveredNoAck += uint64(len(deliveries))
	} else {
		c.traffic.Delivered += uint64(len(deliveries))
		due = s.unacked.Due(s.Consumer)
	}
	var lastRoute, lastProperties []byte
	lastSize, destinationSize := -1, 0
	for i := range deliveries {
		d := &deliveries[i]
		route, properties, body := d.Message.Parts()
		if !bytes.Equal(route, lastRoute) {
			c.tail = stomp.AppendDestination(c.tail[:0], c.version, route)
			lastRoute, lastSize, destinationSize = route, -1, len(c.tail)
		}
		if isPlain := d.Flags&(queue.Redelivered|queue.WithOffset|queue.WithReturns) == 0; !isPlain || len(body) != lastSize || !bytes.Equal(properties, lastProperties) {
			c.tail = stomp.EndHead(c.appendHeaders(c.tail[:destinationSize], d, properties), len(body))
			if lastProperties, lastSize = properties, len(body); !isPlain {
				lastSize = -1
			}
		}
		b := s.appendID(c.Conn.Buffer(frameBytes + 2*len(s.start) + len(c.tail) + min(len(body), front.SharedBodyBytes)))
		c.Conn.Commit(append(c.AppendBody(append(b, c.tail...), d.Message, body), stomp.End...))
		if c.Conn.EndMessage(); !s.spec.NoAck {
			r := s.unacked.Next()
			r.Tag, r.From, r.Due, r.Slot, r.Logged = c.lastDelivery, s.Consumer, due, d.Slot, d.Flags&queue.Persistent != 0
		}
	}
}

// appendID numbers a delivery, and starts its frame.
func (s *subscription) appendID(b []byte) []byte {
	c, idAt := s.connection, len(b)+s.idAt
	c.lastDelivery++
	b = append(strconv.AppendUint(append(b, s.start...), c.lastDelivery, 10), '\n')
	if id := b[idAt:]; c.version == stomp.V12 && !s.spec.NoAck {
		b = append(append(b, "ack"...), id...)
	}
	return b
}

func (c *connection) appendHeaders(b []byte, d *queue.Delivery, properties []byte) []byte {
	if d.Flags&queue.Redelivered == 0 {
		b = append(b, "redelivered:false\n"...)
	} else {
		b = append(b, "redelivered:true\n"...)
		c.traffic.Redelivered++
	}
	numbered := front.NumberHeader(d.Flags)
	if numbered != "" {
		b = stomp.AppendNumber(b, c.version, numbered, d.Number)
	}
	return stomp.AppendProperties(b, c.version, c.converter.Basic(properties), numbered)
}

// Ended implements [shard.Receiver].
func (s *subscription) Ended() {
	if s.end(); s.cancelling {
		return
	}
	c, e := s.connection, &stomp.Error{Message: "Server cancelled subscription"}
	c.finishFrame(stomp.AppendHeader(c.startError(e, nil), c.version, "subscription", s.tag[len(byID):]),
		"The server has canceled a subscription.\nNo more messages will be delivered for "+strconv.Quote(describeTag(s.tag))+".\n")
}

// end forgets a subscription that gets no more messages. Nothing could acknowledge
// those that it has, so they go back, unless a transaction has them.
func (s *subscription) end() {
	c := s.connection
	if s.ended {
		return
	}
	delete(c.subscriptions, s.tag)
	if s.ended, c.recent = true, nil; c.replies == s {
		c.replies = nil
	}
	if s.unacked.Stop(); s.unacked.Len() > 0 {
		s.unacked.Sweep(c.lastDelivery, queue.Requeued, c.settle, func() {})
	}
}

func (s *subscription) timeOut(map[*shard.Consumer]bool) {
	s.connection.fail(s.connection.TimedOut(1, s.Consumer), nil)
}
