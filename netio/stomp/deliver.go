package stomp

import (
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/engine/meta"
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

	unacked    front.Unacked
	stagedUpTo uint64 // every receipt up to it is in a transaction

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

// Deliver implements [shard.Receiver].
func (s *subscription) Deliver(deliveries []queue.Delivery) {
	for i := range deliveries {
		s.deliver(&deliveries[i])
	}
}

func (s *subscription) deliver(d *queue.Delivery) {
	c := s.connection
	c.lastDelivery++
	route, properties, body := d.Message.Parts()
	b := c.Conn.Buffer(frameBytes + 2*(len(s.start)+len(route)+len(properties)) + min(len(body), front.SharedBodyBytes))
	idAt := len(b) + s.idAt
	b = append(strconv.AppendUint(append(b, s.start...), c.lastDelivery, 10), '\n')
	if s.spec.NoAck {
		c.traffic.DeliveredNoAck++
	} else {
		c.traffic.Delivered++
		s.unacked.Await(front.Receipt{Tag: c.lastDelivery, From: s.Consumer, Slot: d.Slot, Logged: d.Flags&queue.Persistent != 0})
		if id := b[idAt:]; c.version == stomp.V12 {
			b = append(append(b, "ack"...), id...)
		}
	}
	if b = stomp.AppendDestination(b, c.version, route); d.Flags&queue.Redelivered == 0 {
		b = append(b, "redelivered:false\n"...)
	} else {
		b = append(b, "redelivered:true\n"...)
		c.traffic.Redelivered++
	}
	numbered := front.NumberHeader(d.Flags)
	if numbered != "" {
		b = stomp.AppendNumber(b, c.version, numbered, d.Number)
	}
	b = stomp.EndHead(stomp.AppendProperties(b, c.version, c.converter.Basic(properties), numbered), len(body))
	c.Conn.Commit(append(c.AppendBody(b, d.Message, body), stomp.End...))
	c.Conn.EndMessage()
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
	c := s.connection
	c.fail(meta.Errorf(meta.PreconditionFailed, "delivery acknowledgement on channel 1 timed out. Timeout value used: %d ms. "+
		"This timeout value can be configured, see consumers doc guide to learn more", c.AckTimeout(s.Consumer).Milliseconds()), nil)
}
