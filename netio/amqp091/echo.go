package amqp091

import (
	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

const (
	// Shorter runs, and larger messages, gain less from an echo than it costs.
	shortestEcho  = 4
	echoedMessage = 512
)

// An echo is the frames of the last run of shared messages that a loop has encoded. In a
// fan-out the next consumer gets the same run, and only its tags differ, so it takes one copy.
// The echo holds the messages, or their addresses could come to stand for others.
type echo struct {
	messages  []message.Ref
	starts    []int // of each delivery in frames
	frames    []byte
	channel   uint16
	startSize int
}

// holds reports whether the echo has, or can be made to have, those deliveries for a consumer.
func (e *echo) holds(c *consumer, deliveries []queue.Delivery) bool {
	if len(deliveries) < shortestEcho {
		return false
	}
	same := len(deliveries) == len(e.messages) && e.channel == c.channel.number && e.startSize == len(c.start)
	for i := range deliveries {
		if deliveries[i].Flags&(queue.Redelivered|numbered) != 0 {
			return false
		}
		same = same && deliveries[i].Message == e.messages[i]
	}
	return same || deliveries[0].Message.IsShared() && e.record(c, deliveries)
}

func (e *echo) record(c *consumer, deliveries []queue.Delivery) bool {
	for _, d := range deliveries {
		if d.Message.Size() > echoedMessage || convert.IsForeign(d.Message.Properties()) {
			return false
		}
	}
	ch := c.channel
	e.drop(ch.Shard)
	e.channel, e.startSize = ch.number, len(c.start)
	for _, d := range deliveries {
		d.Message.Retain(1)
		e.messages, e.starts = append(e.messages, d.Message), append(e.starts, len(e.frames))
		route, properties, body := d.Message.Parts()
		e.frames = ch.appendContent(c.start.Append(e.frames, 0, false, route), d.Message, properties, body)
	}
	return true
}

// send gives a consumer the run, with the tags that follow its channel's last.
func (e *echo) send(c *consumer) {
	conn := c.channel.Conn
	b := append(conn.Buffer(len(e.frames)), e.frames...)
	c.start.Readdress(b[len(b)-len(e.frames):], e.starts, c.channel.lastTag+1)
	conn.Commit(b)
}

func (e *echo) drop(s *shard.Shard) {
	for _, m := range e.messages {
		s.Release(m)
	}
	e.messages, e.starts, e.frames = e.messages[:0], e.starts[:0], e.frames[:0]
}
