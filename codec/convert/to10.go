package convert

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/codec/wire10"
)

// CopiesAnnotation has the further routing keys of a message, as the header CC has.
const CopiesAnnotation = "x-cc"

const (
	exchangeAnnotation = "x-exchange"
	keyAnnotation      = "x-routing-key"
	typeAnnotation     = "x-basic-type"
	deathsAnnotation   = "x-opt-deaths"
	deathsHeader       = "x-death"
	delayHeader        = "x-delay"
)

// A Delivery is a message as it leaves a queue.
type Delivery struct {
	Exchange, Key, Properties, Body []byte
	// NumberName, unless it is empty, is an annotation to add, with Number as its value.
	NumberName string
	Number     int64
	// Failures is how many earlier deliveries have failed.
	Failures    uint32
	Redelivered bool
	// Died says that the broker wrote the headers about its deaths.
	Died bool
}

// To10 returns any message in AMQP 1.0, as three parts, of which body is the delivery's own or nothing.
func (c *Converter) To10(d *Delivery) (head, body, tail []byte) {
	w := wire10.Writer{B: c.encoded[:0]}
	switch ProtocolOf(d.Properties) {
	case AMQP10:
		body, tail = c.writeNative(&w, d)
	case MQTT:
		c.writeMQTT(&w, d)
		body = d.Body
	default:
		body = writeBasic(&w, d, c.Basic(d.Properties))
	}
	if cap(w.B) <= 2*wire10.MaxEnvelopeSize {
		c.encoded = w.B
	}
	return w.B, body, tail
}

// ReadsBody reports whether the head that [Converter.To10] makes may depend on more of the body than its size.
func ReadsBody(properties []byte) bool {
	return !IsForeign(properties) && bytes.Contains(properties, []byte(encodedType))
}

// openAnnotations writes the header section, and starts the annotations with the broker's.
func openAnnotations(w *wire10.Writer, d *Delivery, h wire10.Header, headers field.Table) wire10.Mark {
	w.Header(h, !d.Redelivered && !d.Died, d.Failures)
	annotations := w.Describe(wire10.AnnotationsSection).Open(wire10.Map)
	writeText(w.Symbol(exchangeAnnotation), d.Exchange)
	if writeText(w.Symbol(keyAnnotation), d.Key); d.NumberName != "" {
		w.Symbol(d.NumberName).Number(wire10.Long, d.Number)
	}
	if d.Died {
		deaths, _ := headers.Get(deathsHeader)
		writeDeaths(w.Symbol(deathsAnnotation), deaths)
	}
	return annotations
}

// overrides reports whether openAnnotations has written what a message has by that name.
func (d *Delivery) overrides(name []byte) bool {
	switch string(name) {
	case exchangeAnnotation, keyAnnotation:
		return true
	case deathsAnnotation, deathsHeader:
		return d.Died
	default:
		return d.NumberName != "" && string(name) == d.NumberName
	}
}

func writeDeaths(w *wire10.Writer, deaths field.Value) {
	array := w.Open(wire10.List)
	for death := range deaths.Elements() {
		get := func(name string) field.Value { v, _ := death.Table().Get(name); return v }
		count, _ := get("count").Int()
		entry := w.Open(wire10.Map)
		if ttl, err := strconv.ParseUint(string(get("original-expiration").Data), 10, 32); err == nil {
			w.Symbol("ttl").Uint(uint32(ttl))
		}
		writeText(w.Symbol("queue"), get("queue").Data)
		w.Symbol("reason").Bytes(wire10.Symbol, get("reason").Data).Symbol("count").Number(wire10.Ulong, count)
		if time := get("time"); time.Kind == field.KindTimestamp {
			// The header has the time of only the first death of its kind.
			if WriteField(w.Symbol("first-time"), time); count == 1 {
				WriteField(w.Symbol("last-time"), time)
			}
		}
		writeText(w.Symbol("exchange"), get("exchange").Data)
		keys := w.Symbol("routing-keys").Open(wire10.List)
		for key := range get("routing-keys").Elements() {
			if utf8.Valid(key.Data) {
				w.Bytes(wire10.String, key.Data)
			}
		}
		w.CloseArray(keys, wire10.String).Close(entry)
	}
	w.CloseArray(array, wire10.Map)
}

// isAmendable reports whether the broker may rewrite a header that is also an annotation.
func isAmendable(name []byte) bool {
	return string(name) == delayHeader || bytes.HasPrefix(name, []byte("x-first-death-")) || bytes.HasPrefix(name, []byte("x-last-death-"))
}

func (c *Converter) writeNative(w *wire10.Writer, d *Delivery) (body, tail []byte) {
	var n native10
	f := &c.foreign
	f.Decode(d.Properties)
	n.decode(f)
	annotations := openAnnotations(w, d, n.header, f.Headers)
	for key, value := range n.annotations.Value().Entries() {
		if !d.overrides(key.Data) && (!f.Amended || !isAmendable(key.Data)) {
			w.Value(key).Value(value)
		}
	}
	if f.Amended {
		writeExtensions(w, f.Headers, isAmendable)
	}
	w.Close(annotations)
	w.B = append(append(w.B, n.properties...), n.application...)
	// The content of the only data section is left where it is. Those of several are copied.
	for data, rest := n.data, d.Body; len(data) > 0; {
		head, after := cutSized(data)
		size, width := binary.Uvarint(after)
		if w.B = append(w.B, head...); len(data) == len(n.data) && len(after) == width {
			break
		}
		if w.B, rest, data = append(w.B, rest[:size]...), rest[size:], after[width:]; len(data) == 0 {
			return nil, n.footer
		}
	}
	return d.Body, n.footer
}

// writeExtensions writes as annotations the headers that are wanted.
func writeExtensions(w *wire10.Writer, headers field.Table, wanted func(name []byte) bool) {
	for name, value := range headers.All() {
		if wanted(name) {
			writeEntry(w, wire10.Symbol, name, value)
		}
	}
}

func basicHeader(p *wire091.Properties) (h wire10.Header) {
	if mode, ok := p.Get(wire091.DeliveryMode); ok {
		h.Durable = mode[0] == 2
	}
	if priority, ok := p.Get(wire091.Priority); ok {
		h.Priority, h.HasPriority = priority[0], true
	}
	if text, ok := p.Get(wire091.Expiration); ok {
		ms, _ := strconv.ParseInt(string(text), 10, 64)
		h.TTL, h.HasTTL = uint32(min(ms, math.MaxUint32)), true
	}
	return h
}

func writeBasic(w *wire10.Writer, d *Delivery, p *wire091.Properties) (body []byte) {
	headers := p.Headers()
	kind, hasKind := p.Get(wire091.Type)
	annotations := openAnnotations(w, d, basicHeader(p), headers)
	writeExtensions(w, headers, func(name []byte) bool {
		return isExtension(name) && !d.overrides(name) && (!hasKind || string(name) != typeAnnotation) && string(name) != CopiesAnnotation
	})
	if copies, _ := headers.Get("CC"); copies.Kind == field.KindArray {
		WriteField(w.Symbol(CopiesAnnotation), copies)
	}
	if hasKind {
		writeText(w.Symbol(typeAnnotation), kind)
	}
	writeProperties(w.Close(annotations), p)
	writeApplication(w, headers)
	if string(kind) != encodedType || !isEncodedBody(d.Body) {
		w.DataHead(len(d.Body))
	}
	return d.Body
}

func isEncodedBody(body []byte) bool {
	var m wire10.Message
	return m.Decode(body) == nil && len(m.Body) == len(body)
}

var sharedProperties = wire091.SetOf(wire091.MessageID, wire091.UserID, wire091.ReplyTo, wire091.CorrelationID,
	wire091.ContentType, wire091.ContentEncoding, wire091.Timestamp, wire091.AppID)

func writeProperties(w *wire10.Writer, p *wire091.Properties) {
	if !p.HasAny(sharedProperties) {
		return
	}
	write := func(property wire091.Property, t wire10.Type) {
		value, ok := p.Get(property)
		switch isID := property == wire091.MessageID || property == wire091.CorrelationID; {
		case !ok:
			w.Null()
		case isID:
			writeID(w, value)
		case property == wire091.ReplyTo:
			var address [len(wire10.QueuePrefix) + 3*math.MaxUint8]byte
			w.Bytes(t, wire10.AppendQueueAddress(address[:0], value))
		case t == wire10.Timestamp:
			w.Number(t, milliseconds(value))
		case t == wire10.Binary || utf8.Valid(value):
			w.Bytes(t, value)
		default:
			w.Null()
		}
	}
	list := w.Composite(wire10.PropertiesSection)
	write(wire091.MessageID, wire10.String)
	write(wire091.UserID, wire10.Binary)
	w.Null().Null()
	write(wire091.ReplyTo, wire10.String)
	write(wire091.CorrelationID, wire10.String)
	write(wire091.ContentType, wire10.Symbol)
	write(wire091.ContentEncoding, wire10.Symbol)
	w.Null()
	write(wire091.Timestamp, wire10.Timestamp)
	write(wire091.AppID, wire10.String)
	w.Close(list)
}

func writeID(w *wire10.Writer, id []byte) {
	if uuid, ok := parseURN(id); ok {
		w.Fixed(wire10.UUID, uuid[:])
	} else {
		writeText(w, id)
	}
}

func writeApplication(w *wire10.Writer, headers field.Table) {
	before := len(w.B)
	entries := w.Describe(wire10.ApplicationSection).Open(wire10.Map)
	for name, value := range headers.All() {
		if !isExtension(name) && value.Kind != field.KindArray && value.Kind != field.KindTable {
			writeEntry(w, wire10.String, name, value)
		}
	}
	if w.Count() == 0 {
		w.B = w.B[:before]
	} else {
		w.Close(entries)
	}
}
