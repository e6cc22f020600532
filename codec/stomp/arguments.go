package stomp

import (
	"bytes"
	"math"
	"strconv"

	"github.com/lepusmq/lepus/codec/field"
)

// An argument makes the value that a header stands for.
type argument func(name string, text []byte) (field.Value, error)

var queueArguments = map[string]argument{
	"x-dead-letter-exchange": asText, "x-dead-letter-routing-key": asText,
	"x-expires": asNumber, "x-message-ttl": asNumber, "x-max-priority": asNumber,
	"x-max-length": asNumber, "x-max-length-bytes": asNumber, "x-queue-type": asText,
	"x-max-age": asText, "x-stream-max-segment-size-bytes": asNumber, "x-stream-filter-size-bytes": asNumber,
}

var consumerArguments = map[string]argument{
	"x-priority": asNumber, "x-stream-offset": asOffset, "x-stream-filter": asList, "x-stream-match-unfiltered": asBool,
}

// QueueArguments returns the headers that are arguments of a queue.
func (h *Head) QueueArguments() (field.Table, error) { return h.arguments(queueArguments) }

// ConsumerArguments returns the headers that are arguments of a consumer.
func (h *Head) ConsumerArguments() (field.Table, error) { return h.arguments(consumerArguments) }

func (h *Head) arguments(known map[string]argument) (table field.Table, err error) {
	for _, header := range h.Headers {
		if read := known[string(header.Name)]; read != nil {
			value, err := read(string(header.Name), bytes.TrimSpace(header.Value))
			if err != nil {
				return nil, err
			}
			table = table.With(string(header.Name), value)
		}
	}
	return table, nil
}

func asText(_ string, text []byte) (field.Value, error) { return field.String(string(text)), nil }

func asNumber(name string, text []byte) (field.Value, error) {
	n, err := parseNumber(name, text, math.MinInt64, math.MaxInt64)
	return field.Int(n), err
}

func asBool(name string, text []byte) (field.Value, error) {
	b, err := strconv.ParseBool(string(text))
	if err != nil {
		err = Errorf("Invalid header", "'%s' must be true or false", name)
	}
	return field.Bool(b), err
}

func asList(_ string, text []byte) (field.Value, error) {
	list := field.Array()
	for item := range bytes.SplitSeq(text, []byte(",")) {
		list = list.Append(field.String(string(item)))
	}
	return list, nil
}

// asOffset leaves it to the stream to judge a word.
func asOffset(name string, text []byte) (value field.Value, err error) {
	switch what, number, _ := bytes.Cut(text, []byte("=")); string(what) {
	case "offset":
		return asNumber(name, number)
	case "timestamp":
		value, err = asNumber(name, number)
		value.Kind = field.KindTimestamp
		return value, err
	}
	return asText(name, text)
}
