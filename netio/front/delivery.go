package front

import "github.com/lepusmq/lepus/engine/queue"

// ReplyQueue is the name that a client consumes from, and gives as reply_to, for
// direct reply-to. Behind it is a queue whose name only the request's reader learns.
const ReplyQueue = "amq.rabbitmq.reply-to"

// NumberHeader returns the header that has a delivery's number, or nothing if it has none.
func NumberHeader(flags queue.Flags) string {
	switch {
	case flags&queue.WithOffset != 0:
		return "x-stream-offset"
	case flags&queue.WithReturns != 0:
		return "x-delivery-count"
	}
	return ""
}
