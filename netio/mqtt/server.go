// Package mqtt is the front end of MQTT 3.1, 3.1.1 and 5: a state machine for each
// connection, which turns packets into calls on an engine session and back.
//
// It has no broker of its own. A message goes to a topic exchange, a subscription is
// a binding to one of its client's queues, and retained messages and the rest of
// a session are metadata. A connection belongs to its loop's thread, and only the one
// that holds a client identifier at the moment touches that client's session.
package mqtt

import (
	"cmp"
	"math"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/route"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/front"
	"github.com/lepusmq/lepus/netio/loop"
	"github.com/lepusmq/lepus/tuning"
)

// Unless the settings say otherwise, a virtual host's retained messages may take a
// sixteenth of the memory watermark, and it may keep a session for each 16 KiB of that watermark.
const (
	retainedShare = 16
	sessionBytes  = 16 << 10
)

type server struct {
	options      tuning.MQTT
	exchange     []byte
	keys         mqtt.Keys
	mostRetained meta.RetainedSize
	mostSessions int
	seats        seats
	keeper       keeper
	engine       *shard.Group
	stations     []station // by shard
}

// A station is what the connections of one loop share. A publish can cause a delivery, so each has its own buffers.
type station struct {
	*server
	shard *shard.Shard

	in       convert.MQTTConverter
	composed composition
	key      []byte
	passed   mqtt.Properties
	envelope meta.Envelope
	queues   []*meta.Queue
	found    []*meta.Retained

	out      convert.MQTTConverter
	topic    []byte
	outgoing mqtt.Properties

	exactKey []byte
	matching route.Scratch[*subscription]
	matched  []*subscription
	_        ring.Pad
}

// Protocol returns MQTT for a listener, and starts to end the sessions that expire.
func Protocol(common *front.Server, engine *shard.Group) loop.Protocol {
	options := common.Settings.MQTT
	_, watermark := engine.Memory()
	s := &server{
		engine: engine, options: options, exchange: []byte(options.Exchange), keys: mqtt.Keys{Sparkplug: options.Sparkplug},
		mostRetained: meta.RetainedSize{Messages: cmp.Or(int64(options.MostRetained), math.MaxInt64), Bytes: cmp.Or(options.MostRetainedBytes, watermark/retainedShare)},
		mostSessions: cmp.Or(options.MostSessions, int(watermark/sessionBytes)),
	}
	s.stations = make([]station, engine.Shards)
	for id := range s.stations {
		st := &s.stations[id]
		converter := convert.MQTTConverter{Keys: s.keys, Exchange: s.exchange}
		st.server, st.shard, st.in, st.out = s, engine.Shard(id), converter, converter
	}
	s.answerOthers()
	s.keeper.start(&s.stations[0], common.Log)
	return func(conn *loop.Conn) loop.Handler {
		c := &connection{station: &s.stations[conn.Shard().ID()], mostPacketBytes: options.MaxConnectBytes}
		c.Start(common, conn, c)
		c.ExpectInput(options.LoginTimeout)
		return c
	}
}
