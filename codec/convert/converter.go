package convert

import (
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// A Converter has the buffers that conversions need, and allocates only to grow
// them. What it returns is valid until its next use. The zero value is ready.
type Converter struct {
	foreign Foreign
	basic   wire091.Properties
	values  []byte // those of basic that had to be made; it only grows during a conversion
	headers field.Table
	encoded []byte
}

// toBasic has, for each foreign protocol, what fills c.basic from c.foreign. The headers are set already.
var toBasic = [...]func(c *Converter){
	AMQP10: basicFrom10,
	MQTT:   basicFromMQTT,
}

// Basic returns any message's properties as those of AMQP 0-9-1.
func (c *Converter) Basic(properties []byte) *wire091.Properties {
	if !IsForeign(properties) {
		_ = c.basic.Decode(properties)
		return &c.basic
	}
	c.basic, c.values = wire091.Properties{}, c.values[:0]
	if c.foreign.Decode(properties); len(c.foreign.Headers) > 0 {
		c.basic.Set(wire091.Headers, c.foreign.Headers)
	}
	if toBasic[c.foreign.Protocol](c); c.foreign.TTLVoid {
		c.basic.Clear(wire091.Expiration)
	}
	return &c.basic
}

// set gives a property the value that was appended to c.values to make grown.
func (c *Converter) set(property wire091.Property, grown []byte) {
	c.basic.Set(property, grown[len(c.values):len(grown):len(grown)])
	c.values = grown
}

// omittedHeader counts the headers that a consumer's frame had no room for.
const omittedHeader = "x-omitted-headers"

// headerRoom is kept for omittedHeader and for the header that numbers a delivery.
const headerRoom = 64

// To091 returns any message's properties encoded for AMQP 0-9-1. A content header
// cannot be split, so converted ones leave out the headers that would take its
// frame beyond frameMax, unless that is zero.
func (c *Converter) To091(properties []byte, frameMax int) []byte {
	if !IsForeign(properties) {
		return properties
	}
	p := c.Basic(properties)
	c.encoded = p.AppendTo(c.encoded[:0])
	if excess := wire091.HeaderFrameSize(c.encoded) + headerRoom - frameMax; frameMax > 0 && excess > 0 {
		c.headers = appendFitting(c.headers[:0], p.Headers(), len(p.Headers())-excess)
		p.Set(wire091.Headers, c.headers)
		c.encoded = p.AppendTo(c.encoded[:0])
	}
	return c.encoded
}

func appendFitting(dst, headers field.Table, room int) field.Table {
	omitted := 0
	for len(headers) > 0 {
		_, _, rest := headers.Next()
		if entry := headers[:len(headers)-len(rest)]; len(entry) <= room {
			dst, room = append(dst, entry...), room-len(entry)
		} else {
			omitted++
		}
		headers = rest
	}
	return dst.With(omittedHeader, field.Int(int64(omitted)))
}
