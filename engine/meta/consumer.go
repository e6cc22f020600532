package meta

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/queue"
)

const (
	priorityArgument = "x-priority"
	offsetArgument   = "x-stream-offset"
	filterArgument   = "x-stream-filter"
	matchArgument    = "x-stream-match-unfiltered"
)

// Seat checks that q can have such a consumer, and completes it from its
// arguments. It returns the consumer's own ack timeout, or zero.
func (q *Queue) Seat(c *queue.Consumer, noAck bool, args field.Table) (time.Duration, error) {
	if len(args) == 0 && q.Kind == queue.Classic {
		return 0, nil
	}
	of, foreign := q.String(), []string{offsetArgument, filterArgument, matchArgument}
	if q.Kind == queue.Stream {
		foreign = []string{priorityArgument}
	}
	for _, name := range foreign {
		if _, given := args.Get(name); given {
			return 0, Errorf(PreconditionFailed, "invalid arg '%s' for %s of queue type %s", name, of, kindModules[q.Kind])
		}
	}
	priority, err := checked(args, priorityArgument, integer, of)
	if c.Priority = number(priority); err == nil && q.Kind == queue.Stream {
		c.Cursor, err = readCursor(args, of)
	}
	switch {
	case err != nil:
		return 0, err
	case q.Kind == queue.Stream && c.Prefetch == 0 && !c.Metered && !noAck:
		return 0, Errorf(PreconditionFailed, "consumer prefetch count is not set for stream %s", of)
	case q.Kind == queue.Stream && noAck:
		return 0, Errorf(NotImplemented, "automatic acknowledgement not supported by stream %s", of)
	case q.Kind != queue.Classic && c.Shared != nil && c.Shared.Active():
		return 0, Errorf(NotImplemented, "%s does not support global qos", of)
	}
	return readAckTimeout(args, of)
}

func readCursor(args field.Table, of string) (*queue.Cursor, error) {
	c := new(queue.Cursor)
	_, err := checked(args, offsetArgument, func(v field.Value, _ field.Table) string {
		if !readOffset(c, v) {
			return fmt.Sprintf(`{invalid_stream_offset_arg,{%s,<<"%s">>}}`, v.Kind, plain(v))
		}
		return ""
	}, of)
	filter, _ := args.Get(filterArgument)
	if filter.Kind == field.KindString {
		filter = field.Array(filter)
	}
	for v := range filter.Elements() {
		if v.Kind == field.KindString {
			c.Filters = append(c.Filters, string(v.Data))
		}
	}
	unfiltered, _ := args.Get(matchArgument)
	c.Unfiltered = unfiltered.IsTrue()
	return c, err
}

func readOffset(c *queue.Cursor, v field.Value) (ok bool) {
	if c.Start, ok = v.Int(); ok {
		c.Origin = queue.AtOffset
		return true
	}
	if v.Kind == field.KindTimestamp {
		c.Origin, c.Start = queue.AtTime, int64(min(binary.BigEndian.Uint64(v.Data), math.MaxInt64/1000))*1000
		return true
	}
	if c.Origin, ok = map[string]queue.Origin{"first": queue.AtOffset, "last": queue.AtLast, "next": queue.AtNext}[plain(v)]; !ok {
		c.Origin = queue.AtAge
		c.Start, ok = parseAge(plain(v))
	}
	return ok
}
