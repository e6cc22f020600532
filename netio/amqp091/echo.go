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
	// mostLentBytes is above what a loop leaves unwritten for a connection.
	mostLentBytes = 256 << 10
)

// An echo is the frames of the last run of shared messages that a loop has encoded. In a fan-out the
// next consumer gets the same run, and only its tags differ. Earlier runs stay while they are on loan.
// The echo holds the last run's messages, or their addresses could come to stand for others.
type echo struct {
	messages  []message.Ref
	channel   uint16
	startSize int

	frames []byte
	starts []int // of each delivery in frames, and of the next
	loans  int
	lent   int // the deliveries up to the last that is on loan
}

// A loan is the deliveries of an echo that are a connection's whole output.
type loan struct {
	consumer *consumer // nil if there are none
	from, to int
	firstTag uint64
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
	if e.loans == 0 {
		e.lent = 0
	}
	if e.starts == nil {
		e.starts = []int{0}
	}
	e.channel, e.startSize, e.starts, e.frames = ch.number, len(c.start), e.starts[:e.lent+1], e.frames[:e.starts[e.lent]]
	for _, d := range deliveries {
		d.Message.Retain(1)
		route, properties, body := d.Message.Parts()
		e.frames = ch.appendContent(c.start.Append(e.frames, 0, false, route), d.Message, properties, body)
		e.messages, e.starts = append(e.messages, d.Message), append(e.starts, len(e.frames))
	}
	return true
}

// send gives a consumer the run, with the tags that follow its channel's last.
func (e *echo) send(c *consumer) {
	ch, to := c.channel, len(e.starts)-1
	run := loan{c, to - len(e.messages), to, ch.lastTag + 1}
	size, l := e.starts[to]-e.starts[run.from], &ch.loan
	follows := l.consumer == c && l.to == run.from
	if (follows || l.consumer == nil) && e.starts[run.from] < mostLentBytes && ch.Conn.MayPromise() {
		if !follows {
			*l = run
			e.loans++
		}
		l.to, e.lent = to, to
		ch.Conn.Promise(size, ch.connection)
		return
	}
	b := ch.Conn.Buffer(size) // first, since it ends a loan
	ch.Conn.Commit(append(b, e.framesOf(run)...))
}

// framesOf makes some deliveries a consumer's.
func (e *echo) framesOf(l loan) []byte {
	l.consumer.start.Readdress(e.frames, e.starts[l.from:l.to], l.firstTag)
	return e.frames[e.starts[l.from]:e.starts[l.to]]
}

// Lend implements [loop.Lender].
func (c *connection) Lend() []byte {
	frames := c.echo.framesOf(c.loan)
	c.loan = loan{}
	c.echo.loans--
	return frames
}

func (e *echo) drop(s *shard.Shard) {
	for _, m := range e.messages {
		s.Release(m)
	}
	e.messages = e.messages[:0]
}
