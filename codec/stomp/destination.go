package stomp

import (
	"bytes"
	"math"

	"github.com/lepusmq/lepus/codec/wire091"
)

// A Kind is what a destination starts with.
type Kind uint8

// The kinds.
const (
	Exchange Kind = iota
	Topic
	Queue         // is declared on first use
	ExistingQueue // is not
	ReplyQueue    // is how an existing queue is named in reply-to
	TempQueue     // stands for a queue of the connection's own, in reply-to
)

var kinds = [...]struct{ prefix, name string }{
	Exchange: {"/exchange", "exchange"}, Topic: {"/topic", "topic"}, Queue: {"/queue", "queue"},
	ExistingQueue: {"/amq/queue", "amqqueue"}, ReplyQueue: {"/reply-queue", "reply_queue"}, TempQueue: {"/temp-queue", "temp_queue"},
}

// TempQueuePrefix starts the destination of a [TempQueue].
const TempQueuePrefix = "/temp-queue/"

// cutKind splits a destination after its prefix. The rest is empty or starts with a slash.
func cutKind(destination []byte) (kind Kind, rest []byte, ok bool) {
	for kind := range kinds {
		prefix := kinds[kind].prefix
		if n := len(prefix); len(destination) >= n && (len(destination) == n || destination[n] == '/') && string(destination[:n]) == prefix {
			return Kind(kind), destination[n:], true
		}
	}
	return 0, nil, false
}

// AppendRoute appends the exchange and the routing key that a destination stands
// for, each after a byte with its length. A queue's name is a key of the default exchange.
func AppendRoute(route, destination []byte, topicExchange string) ([]byte, Kind, error) {
	kind, rest, known := cutKind(destination)
	var exchange, key []byte
	valid := len(rest) > 1
	switch {
	case len(destination) == 0:
		return nil, 0, Errorf("Invalid destination", "Destination cannot be blank")
	case !known && bytes.IndexByte(destination, '/') >= 0:
		return nil, 0, Errorf("Unknown destination",
			"'%s' is not a valid destination.\nValid destination types are: /temp-queue, /exchange, /topic, /queue, /amq/queue, /reply-queue/.\n", destination)
	case !known:
		kind, key, valid = Queue, destination, true
	case valid && kind == Exchange:
		exchange, key, _ = bytes.Cut(rest[1:], []byte("/"))
		valid = len(exchange) > 0
	case valid:
		key = rest[1:]
	}
	if !valid || kind != ReplyQueue && bytes.IndexByte(key, '/') >= 0 {
		return nil, 0, Errorf("Invalid destination", "'%s' is not a valid %s destination\n", rest, kinds[kind].name)
	}
	if kind == Topic {
		route = append(append(route, byte(len(topicExchange))), topicExchange...)
	} else {
		route, valid = appendPart(route, exchange)
	}
	route, fits := appendPart(route, key)
	if !valid || !fits {
		return nil, 0, Errorf("Invalid destination", "'%.300s' has a part of more than %d bytes\n", destination, math.MaxUint8)
	}
	return route, kind, nil
}

// appendPart undoes the one escape that RabbitMQ does.
func appendPart(route, part []byte) (_ []byte, fits bool) {
	at := len(route)
	route = append(route, 0)
	for bytes.IndexByte(part, '%') >= 0 {
		before, after, found := bytes.Cut(part, []byte("%2F"))
		if !found {
			break
		}
		route, part = append(append(route, before...), '/'), after
	}
	route = append(route, part...)
	size := len(route) - at - 1
	route[at] = byte(size)
	return route, size <= math.MaxUint8
}

// AppendDestination appends the destination header of a message that was published by a route.
func AppendDestination(b []byte, v Version, route []byte) []byte {
	switch exchange, key := wire091.SplitRoute(route); {
	case len(exchange) == 0:
		b = appendQuoted(append(b, "destination:/queue/"...), v, key)
	case string(exchange) == "amq.topic":
		b = appendQuoted(append(b, "destination:/topic/"...), v, key)
	default:
		if b = appendQuoted(append(b, "destination:/exchange/"...), v, exchange); len(key) > 0 {
			b = appendQuoted(append(b, '/'), v, key)
		}
	}
	return append(b, '\n')
}

// quoted marks the bytes that a destination does not have as they are.
var quoted = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c > 127 || c == '/' || c == '%' || escapes[c] != 0
	}
	return table
}()

func appendQuoted(b []byte, v Version, part []byte) []byte {
	const hex = "0123456789ABCDEF"
	start := 0
	for i, c := range part {
		if !quoted[c] {
			continue
		}
		if b, start = append(b, part[start:i]...), i+1; c == ':' || c == '\\' {
			b, _ = appendEscaped(b, part[i:start], v == V10, v == V10)
		} else {
			b = append(b, '%', hex[c>>4], hex[c&15])
		}
	}
	return append(b, part[start:]...)
}
