package bench

import (
	"bytes"
	"context"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// In an RPC the consumer answers each message with its body and no properties, and the publisher
// consumes the answers. To the checker they are a second queue that gets a copy of every message.
const (
	directReplyTo = "amq.rabbitmq.reply-to"
	replyQueue    = 1
)

// serveRequests has a consumer answer to the address that the broker puts into the first request.
func (d *amqpDriver) serveRequests(c *amqpConsumer) {
	c.subscriptions[0].amendment = &amendment{property: wire091.ReplyTo, passed: make([][]byte, 1), valid: func(_, address field.Table, n uint64) bool {
		publish := wire091.Begin(nil, channel, wire091.BasicPublish).Short(0).ShortStr("").ShortStr(string(address)).Bits().End()
		c.reply = wire091.AppendHeader(publish, channel, c.bodySize, new(wire091.Properties).AppendTo(nil))
		d.replies.route, _, _ = d.parts(c.reply)
		return n == 0 && bytes.HasPrefix(address, []byte(directReplyTo+"."))
	}}
}

// awaitReplies makes a publisher the consumer of its answers.
func (d *amqpDriver) awaitReplies(ctx context.Context, conn *amqpConn, checker *checker) (client, error) {
	bare := &amendment{property: wire091.ReplyTo, passed: make([][]byte, 1), valid: func(_, address field.Table, _ uint64) bool { return address == nil }}
	c := &amqpConsumer{amqpConn: conn, checker: checker, subscriptions: []subscription{{queue: replyQueue, arrived: checker.arrived[replyQueue], amendment: bare}}}
	c.bodySize, d.replies = d.workload.Size, &c.subscriptions[0]
	consume := c.begin(wire091.BasicConsume).Short(0).ShortStr(directReplyTo).ShortStr(consumerTag(0)).Bits(false, true).Table(nil)
	return c, c.call(ctx, consume, wire091.BasicConsumeOK)
}
