package test

import (
	"slices"

	"github.com/lepusmq/lepus/codec/field"
	wire "github.com/lepusmq/lepus/codec/wire091"
)

// The frames that a raw client sends. Those that take no channel go on channel 1, or on 0 if they must.

var (
	heartbeat    = []byte(wire.Heartbeat)
	noProperties = []byte(wire.NoProperties)
)

func begin(channel uint16, m wire.Method) wire.Writer { return wire.Begin(nil, channel, m) }

// ticketed begins a method whose first field is the obsolete access ticket.
func ticketed(channel uint16, m wire.Method) wire.Writer { return begin(channel, m).Short(0) }

func bare(channel uint16, m wire.Method) []byte { return begin(channel, m).End() }

func framed(kind wire.FrameType, channel uint16, payload []byte) []byte {
	return slices.Concat(wire.AppendFrameStart(nil, kind, channel, len(payload)), payload, []byte{wire.FrameEnd})
}

func startOK(properties field.Table, mechanism, response string) []byte {
	return begin(0, wire.ConnectionStartOK).Table(properties).ShortStr(mechanism).LongStr(response).ShortStr("en_US").End()
}

func tuneOK(tune tuning) []byte {
	return begin(0, wire.ConnectionTuneOK).Short(tune.channelMax).Long(tune.frameMax).Short(tune.heartbeat).End()
}

func openVhost(vhost string) []byte {
	return begin(0, wire.ConnectionOpen).ShortStr(vhost).ShortStr("").Bits(false).End()
}

func closeConnection() []byte {
	return begin(0, wire.ConnectionClose).Short(200).ShortStr("").Long(0).End()
}

func openChannel(channel uint16) []byte { return begin(channel, wire.ChannelOpen).ShortStr("").End() }

func closeChannel(channel uint16) []byte {
	return begin(channel, wire.ChannelClose).Short(200).ShortStr("").Long(0).End()
}

func qos(channel uint16) []byte {
	return begin(channel, wire.BasicQos).Long(0).Short(0).Bits(false).End()
}

func selectConfirms(channel uint16) []byte {
	return begin(channel, wire.ConfirmSelect).Bits(false).End()
}

func declareFrame(queue string, args field.Table) []byte {
	return ticketed(1, wire.QueueDeclare).ShortStr(queue).Bits().Table(args).End()
}

func inspectFrame(channel uint16, queue string) []byte {
	return ticketed(channel, wire.QueueDeclare).ShortStr(queue).Bits(true).Table(nil).End()
}

func consumeFrame(channel uint16, queue, tag string, noAck bool) []byte {
	return ticketed(channel, wire.BasicConsume).ShortStr(queue).ShortStr(tag).Bits(false, noAck).Table(nil).End()
}

func cancelFrame(tag string) []byte {
	return begin(1, wire.BasicCancel).ShortStr(tag).Bits(false).End()
}

func getFrame(channel uint16, queue string) []byte {
	return ticketed(channel, wire.BasicGet).ShortStr(queue).Bits(noAck).End()
}

func publishFrame(channel uint16, exchange, key string, mandatory bool) []byte {
	return ticketed(channel, wire.BasicPublish).ShortStr(exchange).ShortStr(key).Bits(mandatory).End()
}

func headerFrame(channel uint16, bodySize int, properties []byte) []byte {
	return wire.AppendHeader(nil, channel, bodySize, properties)
}

func bodyFrame(channel uint16, body string) []byte {
	return framed(wire.FrameBody, channel, []byte(body))
}

func contentFrames(channel uint16, properties, body []byte) []byte {
	return wire.AppendBody(headerFrame(channel, len(body), properties), channel, body, defaultFrameMax)
}

// messageFrames publishes to a queue through the default exchange.
func messageFrames(channel uint16, queue, body string) []byte {
	return append(publishFrame(channel, "", queue, false), contentFrames(channel, noProperties, []byte(body))...)
}

func withHeaders(headers field.Table) []byte {
	var properties wire.Properties
	properties.Set(wire.Headers, headers)
	return properties.AppendTo(nil)
}

// value returns a field of any kind from its encoded data.
func value(kind field.Kind, data string) field.Value {
	return field.Value{Kind: kind, Data: []byte(data)}
}

// nestedTable returns that many tables, each inside the one before.
func nestedTable(depth int) field.Table {
	var table field.Table
	for range depth - 1 {
		table = field.Table{}.With("inner", field.Nested(table))
	}
	return table
}
