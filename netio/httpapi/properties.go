package httpapi

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

var propertyNames = []string{
	wire091.ContentType: "content_type", wire091.ContentEncoding: "content_encoding", wire091.Headers: "headers",
	wire091.DeliveryMode: "delivery_mode", wire091.Priority: "priority", wire091.CorrelationID: "correlation_id",
	wire091.ReplyTo: "reply_to", wire091.Expiration: "expiration", wire091.MessageID: "message_id", wire091.Timestamp: "timestamp",
	wire091.Type: "type", wire091.UserID: "user_id", wire091.AppID: "app_id", wire091.ClusterID: "cluster_id",
}

// properties are a message's, read from a JSON object.
type properties struct{ wire091.Properties }

// UnmarshalJSON implements [json.Unmarshaler].
func (p *properties) UnmarshalJSON(text []byte) error {
	var given map[string]json.RawMessage
	if json.Unmarshal(text, &given) != nil && string(text) != "[]" {
		return badRequest("properties must be an object")
	}
	for name, raw := range given {
		property := wire091.Property(slices.Index(propertyNames, name))
		if property < 0 {
			return badRequest("a message has no property '%.255s'", name)
		}
		if string(raw) == "null" {
			continue
		}
		value, err := encodeProperty(property, raw)
		if err != nil {
			return err
		}
		p.Set(property, value)
	}
	return nil
}

func encodeProperty(property wire091.Property, raw json.RawMessage) ([]byte, error) {
	name := propertyNames[property]
	switch property {
	case wire091.Headers:
		var headers table
		err := json.Unmarshal(raw, &headers)
		return headers, err
	case wire091.DeliveryMode, wire091.Priority, wire091.Timestamp:
		var n integer
		switch err := json.Unmarshal(raw, &n); {
		case err != nil || n < 0 || n > math.MaxUint8 && property != wire091.Timestamp:
			return nil, badRequest("%s is not a whole number in its range", name)
		case property == wire091.Timestamp:
			return field.Int(int64(n)).Data, nil
		default:
			return []byte{byte(n)}, nil
		}
	default:
		var text string
		if json.Unmarshal(raw, &text) != nil && json.Unmarshal(raw, (*json.Number)(&text)) != nil {
			return nil, badRequest("%s must be a string", name)
		}
		return []byte(text), checkShort(name, text)
	}
}

func showProperties(encoded []byte) (o object) {
	p := new(convert.Converter).Basic(encoded)
	for i, name := range propertyNames {
		value, present := p.Get(wire091.Property(i))
		if !present {
			continue
		}
		switch wire091.Property(i) {
		case wire091.Headers:
			o = append(o, member{name, table(value)})
		case wire091.DeliveryMode, wire091.Priority:
			o = append(o, member{name, int(value[0])})
		case wire091.Timestamp:
			o = append(o, member{name, binary.BigEndian.Uint64(value)})
		default:
			o = append(o, member{name, asText(value)})
		}
	}
	return o
}
