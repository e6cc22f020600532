package httpapi

import (
	"encoding/binary"
	"encoding/json"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/netio/definitions"
)

// properties are a message's, read from a JSON object.
type properties struct{ wire091.Properties }

// UnmarshalJSON implements [json.Unmarshaler].
func (p *properties) UnmarshalJSON(text []byte) error {
	var named definitions.Table
	if err := json.Unmarshal(text, &named); err != nil {
		return err
	} else if err := p.SetNamed(field.Table(named)); err != nil {
		return badRequest("%s", err)
	}
	return nil
}

func showProperties(encoded []byte) (o object) {
	p := new(convert.Converter).Basic(encoded)
	for i, name := range wire091.PropertyNames {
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
