package bridge

import (
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
)

const timeAnnotation = "x-opt-shovelled-timestamp"

// An overlay is what a shovel sets in each message that it sends by AMQP 1.0. A section for which it has nothing keeps its bytes.
type overlay struct {
	deliveryAnnotations, annotations, application field.Table

	properties    wire10.Properties // null where a message keeps its own
	hasProperties bool
	addsTime      bool
}

func (o *overlay) isEmpty() bool {
	return len(o.deliveryAnnotations)+len(o.annotations)+len(o.application) == 0 && !o.hasProperties && !o.addsTime
}

// tick has the annotations show the time, if they are to.
func (o *overlay) tick() {
	if o.addsTime {
		o.annotations = o.annotations.AppendWithout(nil, timeAnnotation).With(timeAnnotation, field.Int(time.Now().UnixMilli()))
	}
}

// apply appends a head that [convert.Converter.To10] has made, with the overlay.
func (o *overlay) apply(b []byte, head wire10.Section) []byte {
	take := func(d wire10.Descriptor) (section wire10.Section) {
		section, head = head.Cut(d)
		return section
	}
	w := wire10.Writer{B: append(b, take(wire10.HeaderSection)...)}
	merge(&w, wire10.DeliveryAnnotationsSection, nil, o.deliveryAnnotations, wire10.Symbol)
	merge(&w, wire10.AnnotationsSection, take(wire10.AnnotationsSection), o.annotations, wire10.Symbol)
	if o.hasProperties {
		var own wire10.Properties
		own.Decode(take(wire10.PropertiesSection))
		list := w.Composite(wire10.PropertiesSection)
		for i, v := range o.properties {
			if v.Type() == wire10.Null {
				v = own[i]
			}
			w.Value(v)
		}
		w.Close(list)
	} else {
		w.B = append(w.B, take(wire10.PropertiesSection)...)
	}
	merge(&w, wire10.ApplicationSection, take(wire10.ApplicationSection), o.application, wire10.String)
	return append(w.B, head...)
}

// merge writes a section that is a map, with some entries in place of any that have their names.
func merge(w *wire10.Writer, d wire10.Descriptor, own wire10.Section, given field.Table, keys wire10.Type) {
	if len(given) == 0 {
		w.B = append(w.B, own...)
		return
	}
	entries := w.Describe(d).Open(wire10.Map)
	for key, value := range own.Value().Entries() {
		if _, replaced := given.Get(string(key.Data)); !replaced || !key.IsText() {
			w.Value(key).Value(value)
		}
	}
	for name, value := range given.All() {
		convert.WriteField(w.Bytes(keys, name), value)
	}
	w.Close(entries)
}
