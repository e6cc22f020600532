package stomp

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

const persistentMode = 2

// texts has the property of each header that is one as it stands.
var texts = [...]wire091.Property{
	ContentType: wire091.ContentType, ContentEncoding: wire091.ContentEncoding, CorrelationID: wire091.CorrelationID,
	ReplyTo: wire091.ReplyTo, Expiration: wire091.Expiration, AMQPMessageID: wire091.MessageID,
	Type: wire091.Type, UserID: wire091.UserID, AppID: wire091.AppID,
}

// numbers has the property of each of the others.
var numbers = [...]wire091.Property{Persistent: wire091.DeliveryMode, Priority: wire091.Priority, Timestamp: wire091.Timestamp}

var (
	textProperties   = wire091.SetOf(texts[Other+1:]...)
	numberProperties = wire091.SetOf(numbers[Persistent:]...)
)

// Properties points p at the properties of the message that a SEND carries.
func (h *Head) Properties(p *wire091.Properties) error {
	*p, h.table = wire091.Properties{}, h.table[:0]
	for i := range h.Headers {
		switch header := &h.Headers[i]; {
		case header.Known == Other || header.Known > Destination:
			if len(header.Name) > math.MaxUint8 {
				return Errorf("Invalid header", "the name '%.300s' has more than %d bytes", header.Name, math.MaxUint8)
			}
			t := append(append(h.table, byte(len(header.Name))), header.Name...)
			h.table = append(binary.BigEndian.AppendUint32(append(t, byte(field.KindString)), uint32(len(header.Value))), header.Value...)
		case int(header.Known) >= len(texts):
			if err := h.setNumber(p, header.Known); err != nil {
				return err
			}
		case len(header.Value) > math.MaxUint8:
			return Errorf("Invalid header", "'%s' has more than %d bytes", header.Name, math.MaxUint8)
		default:
			p.Set(texts[header.Known], header.Value)
		}
	}
	p.Set(wire091.Headers, h.table)
	return nil
}

func (h *Head) setNumber(p *wire091.Properties, name Name) (err error) {
	var n int64
	switch name {
	case Persistent:
		if h.Bool(name, false) {
			p.Set(wire091.DeliveryMode, append(h.numbers[:0], persistentMode))
		}
	case Priority:
		n, err = h.Number(name, math.MaxUint8)
		p.Set(wire091.Priority, append(h.numbers[1:1], byte(n)))
	case Timestamp:
		n, err = h.Number(name, math.MaxInt64)
		p.Set(wire091.Timestamp, binary.BigEndian.AppendUint64(h.numbers[2:2], uint64(n)))
	default:
	}
	return err
}

// AppendProperties appends the headers for a message's properties. Of its own headers it leaves
// out those that have no text, and those that would pass for the broker's, such as the one named without.
func AppendProperties(b []byte, v Version, p *wire091.Properties, without string) []byte {
	for headers := p.Headers(); len(headers) > 0; {
		var name []byte
		var value field.Value
		name, value, headers = headers.Next()
		switch {
		case isBrokers(nameOf(name), p), without != "" && string(name) == without:
		case value.Kind == field.KindString:
			b = AppendHeader(b, v, name, value.Data)
		case value.Kind == field.KindBool:
			b = AppendHeader(b, v, name, strconv.FormatBool(value.IsTrue()))
		default:
			if n, ok := value.Int(); ok {
				b = AppendNumber(b, v, name, n)
			}
		}
	}
	if p.HasAny(textProperties) {
		b = appendTexts(b, v, p)
	}
	if p.HasAny(numberProperties) {
		b = appendNumbers(b, v, p)
	}
	return b
}

// isBrokers reports whether a header in a MESSAGE is the broker's to write. Of a
// repeated one the first counts, and readers trust user-id because the broker checks it.
func isBrokers(n Name, p *wire091.Properties) (is bool) {
	switch {
	case n == Other || n > Ack:
	case n >= Destination || n == UserID:
		is = true
	case n >= Persistent:
		_, is = p.Get(numbers[n])
	default:
		_, is = p.Get(texts[n])
	}
	return is
}

func appendTexts(b []byte, v Version, p *wire091.Properties) []byte {
	for name := Other + 1; int(name) < len(texts); name++ {
		value, ok := p.Get(texts[name])
		if !ok {
			continue
		}
		if kind, _, isDestination := cutKind(value); name == ReplyTo && (!isDestination || kind == TempQueue) {
			const prefix = "/reply-queue/"
			var destination [len(prefix) + math.MaxUint8]byte
			b = AppendHeader(b, v, names[name], append(append(destination[:0], prefix...), value...))
		} else {
			b = AppendHeader(b, v, names[name], value)
		}
	}
	return b
}

func appendNumbers(b []byte, v Version, p *wire091.Properties) []byte {
	if mode, ok := p.Get(wire091.DeliveryMode); ok && mode[0] == persistentMode {
		b = append(b, "persistent:true\n"...)
	} else if ok {
		b = AppendNumber(b, v, names[Persistent], int64(mode[0]))
	}
	if priority, ok := p.Get(wire091.Priority); ok {
		b = AppendNumber(b, v, names[Priority], int64(priority[0]))
	}
	if timestamp, ok := p.Get(wire091.Timestamp); ok {
		b = append(strconv.AppendUint(append(b, "timestamp:"...), binary.BigEndian.Uint64(timestamp), 10), '\n')
	}
	return b
}
