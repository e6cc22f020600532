package test

import (
	"encoding/binary"
	"net"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/lepusmq/lepus/codec/wire091"
)

// A flood is about 32 MiB, several times what the kernel buffers for a socket.
const floodMessages, floodBodySize = 4000, 8192

func floodBody(n int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(n)), make([]byte, floodBodySize-4)...)
}

func floodNumber(body []byte) int { return int(binary.BigEndian.Uint32(body)) }

func (c *client) flood(queue string) {
	c.t.Helper()
	messages := make([]amqp.Publishing, floodMessages)
	for n := range messages {
		messages[n].Body = floodBody(n)
	}
	c.publishMessages("", queue, messages...)
}

// stalledConsumer consumes without reading, through a receive buffer that the kernel will not grow.
func stalledConsumer(t *testing.T, queue string, noAck bool) *raw {
	t.Helper()
	r := connectRaw(t)
	if tcp, ok := r.socket.(*net.TCPConn); ok {
		check(t, tcp.SetReadBuffer(256<<10))
	}
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", noAck))
	return r
}

func TestStalledConsumerLeavesMostMessagesToOthers(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t), connect(t)
	stalled := stalledConsumer(t, queue, noAck)
	c.flood(queue)
	if ready := c.counts(queue).Messages; ready < floodMessages/2 {
		t.Fatalf("only %d of %d messages stayed in the queue", ready, floodMessages)
	}

	c.publish("", queue, string(floodBody(floodMessages)))
	seen := map[int]bool{}
	see := func(body []byte) {
		equal(t, "delivered twice", seen[floodNumber(body)], false)
		seen[floodNumber(body)] = true
	}
	for other := connect(t).consume(queue, noAck); !seen[floodMessages]; {
		see(other.next().Body)
	}
	if len(seen) < floodMessages/2 {
		t.Fatalf("the other consumer got only %d of %d messages", len(seen), floodMessages)
	}
	for len(seen) <= floodMessages {
		_, body := stalled.delivery()
		see(body)
	}
	stalled.roundTrip(1)
}

func TestPublishingWithoutReadingDoesNotDeadlock(t *testing.T) {
	t.Parallel()
	queue := newQueue(t)
	r := stalledConsumer(t, queue, noAck)
	for n := range floodMessages {
		r.send(publishFrame(1, "", queue, false), contentFrames(1, noProperties, floodBody(n)))
	}
	for n := range floodMessages {
		_, body := r.delivery()
		sameBytes(t, "body", body, floodBody(n))
	}
}

func TestSocketThatDiesInMidDeliveryRequeuesOnce(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t), connect(t)
	c.flood(queue)
	r := stalledConsumer(t, queue, manualAck)
	r.expect(1, wire.BasicDeliver)
	check(t, r.socket.Close())
	eventually(t, "counts", func() amqp.Queue { return c.counts(queue) }, amqp.Queue{Name: queue, Messages: floodMessages})

	consumer := c.consume(queue, noAck)
	for n := range floodMessages {
		d := consumer.next()
		equal(t, "message", floodNumber(d.Body), n)
		if n == 0 {
			equal(t, "redelivered", d.Redelivered, true)
		}
	}
	c.publish("", queue, "nothing is left over")
	consumer.expect("nothing is left over")
}
