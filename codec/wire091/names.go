package wire091

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/lepusmq/lepus/codec/field"
)

// PropertyNames are what RabbitMQ's API and configuration call the properties.
var PropertyNames = [...]string{
	ContentType: "content_type", ContentEncoding: "content_encoding", Headers: "headers", DeliveryMode: "delivery_mode",
	Priority: "priority", CorrelationID: "correlation_id", ReplyTo: "reply_to", Expiration: "expiration", MessageID: "message_id",
	Timestamp: "timestamp", Type: "type", UserID: "user_id", AppID: "app_id", ClusterID: "cluster_id",
}

// SetNamed sets the properties that a table has by those names. A number may be given as text, and text as a number.
func (p *Properties) SetNamed(named field.Table) error {
	for name, v := range named.All() {
		property := Property(slices.Index(PropertyNames[:], string(name)))
		if property < 0 {
			return fmt.Errorf("a message has no property '%s'", name)
		} else if v.Kind == field.KindVoid {
			continue
		}
		value, problem := encodeProperty(property, v)
		if problem != "" {
			return fmt.Errorf("%s %s", name, problem)
		}
		p.Set(property, value)
	}
	return nil
}

func encodeProperty(property Property, v field.Value) (value []byte, problem string) {
	if property == Headers {
		if !v.IsObject() {
			return nil, "must be an object"
		}
		return v.Table(), ""
	}
	if n, ok := v.Int(); ok {
		v = field.String(strconv.FormatInt(n, 10))
	} else if f, ok := v.Float(); ok {
		v = field.String(strconv.FormatFloat(f, 'f', -1, 64))
	}
	if property == DeliveryMode || property == Priority || property == Timestamp {
		switch n, err := strconv.ParseInt(string(v.Data), 10, 64); {
		case err != nil || v.Kind != field.KindString || n < 0 || n > math.MaxUint8 && property != Timestamp:
			return nil, "is not a whole number in its range"
		case property == Timestamp:
			return field.Int(n).Data, ""
		default:
			return []byte{byte(n)}, ""
		}
	}
	if v.Kind != field.KindString {
		return nil, "must be a string"
	} else if len(v.Data) > math.MaxUint8 {
		return nil, "is longer than 255 bytes"
	}
	return v.Data, ""
}
