package test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/field"
	wire "github.com/lepusmq/lepus/codec/wire091"
)

func TestBodiesOfAnySizeArriveWhole(t *testing.T) {
	t.Parallel()
	const full = defaultFrameMax - wire.FrameOverhead
	queue, publisher := newQueue(t), connect(t)
	consumer := connect(t).consume(queue, noAck)
	for _, size := range []int{0, 1, 4088, 65536, full - 1, full, full + 1, 2 * full, 1 << 20, 0} {
		body := randomBytes(size)
		publisher.publish("", queue, string(body))
		sameBytes(t, "body", consumer.next().Body, body)
	}
}

func TestBodiesAreCutToTheConsumersFrameMax(t *testing.T) {
	t.Parallel()
	const frameMax, full = 8192, 8192 - wire.FrameOverhead
	queue, publisher := newQueue(t), connect(t)
	r := connectTuned(t, tuning{channelMax: 1, frameMax: frameMax})
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", noAck))
	for _, size := range []int{full, full + 1, 3 * full, 300_000, 0} {
		body := randomBytes(size)
		publisher.publish("", queue, string(body))
		_, got := r.delivery()
		sameBytes(t, "body", got, body)
	}
	r.roundTrip(1)
}

func TestMessageSizeIsLimitedTo16MiB(t *testing.T) {
	t.Parallel()
	const limit = 16 << 20
	queue, c, body := newQueue(t), connect(t), randomBytes(limit+1)
	c.publishMessages("", queue, amqp.Publishing{Body: body[:limit]})
	sameBytes(t, "body", connect(t).consume(queue, noAck).next().Body, body[:limit])
	c.refused(c.Publish("", queue, false, false, amqp.Publishing{Body: body}),
		reply{406, "PRECONDITION_FAILED - message size 16777217 is larger than configured max size 16777216"})
}

func TestContentOfSeveralChannelsMayInterleave(t *testing.T) {
	t.Parallel()
	first, second, r := newQueue(t), newQueue(t), connectRaw(t)
	r.call(2, wire.ChannelOpenOK, openChannel(2))
	r.call(3, wire.ChannelOpenOK,
		publishFrame(1, "", first, false), publishFrame(2, "", second, false), heartbeat,
		headerFrame(2, 6, noProperties), headerFrame(1, 5, noProperties),
		bodyFrame(1, "f"), bodyFrame(2, "sec"), openChannel(3))
	r.send(bodyFrame(1, ""), bodyFrame(1, "ir"), heartbeat, bodyFrame(2, "ond"), bodyFrame(1, "st"))
	connect(t).consume(first, noAck).expect("first")
	connect(t).consume(second, noAck).expect("second")
}

// The answer to the method in front of each cut shows that the broker has read up to the cut.
func TestFramesMayBeCutAtAnyByte(t *testing.T) {
	t.Parallel()
	queue, r := newQueue(t), connectRaw(t)
	r.call(2, wire.ChannelOpenOK, openChannel(2))
	consumer := connect(t).consume(queue, noAck)
	frames := slices.Concat(publishFrame(1, "", queue, false),
		headerFrame(1, 9, withHeaders(field.Table{}.With("name", field.String("value")))),
		bodyFrame(1, "cut "), heartbeat, bodyFrame(1, "apart"))
	for cut := range frames {
		r.call(2, wire.BasicQosOK, qos(2), frames[:cut])
		r.send(frames[cut:])
		equal(t, "headers", consumer.expect("cut apart").Headers, amqp.Table{"name": "value"})
	}
}

func TestHandshakeMayArriveByteByByte(t *testing.T) {
	t.Parallel()
	r := rawOver(t, dial(t))
	trickle := func(answer wire.Method, frames ...[]byte) {
		for b := range slices.Chunk(slices.Concat(frames...), 1) {
			r.send(b)
		}
		r.expect(0, answer)
	}
	trickle(wire.ConnectionStart, []byte(wire.ProtocolHeader))
	trickle(wire.ConnectionTune, startOK(nil, "PLAIN", plainLogin(t)))
	trickle(wire.ConnectionOpenOK, tuneOK(usualTuning), openVhost(brokerURI(t).Vhost))
}

func TestBadFramesEndOnlyTheirOwnConnection(t *testing.T) {
	t.Parallel()
	// RabbitMQ's decoder crashes on these, which its client sees as 541 or as a hang-up.
	malformed := departure[[]int]{lepus: []int{501, 502}, rabbitMQ: []int{501, 541, silence.code}}.want()
	frameError, unexpected := []int{501}, []int{505}
	const key = "bad frames"
	publish := publishFrame(1, "", key, false)
	publishWith := func(properties []byte) []byte { return slices.Concat(publish, headerFrame(1, 0, properties)) }
	otherClass := headerFrame(1, 0, noProperties)
	binary.BigEndian.PutUint16(otherClass[wire.FrameStartSize:], 50)
	hugeHeaders := withHeaders(field.Table{}.With("big", field.String(strings.Repeat("x", defaultFrameMax))))

	for name, test := range map[string]struct {
		frames []byte
		codes  []int
	}{
		"wrong frame end":         {append(heartbeat[:7:7], 0), frameError},
		"unknown frame type":      {framed(9, 1, []byte("what")), frameError},
		"frame of 4 GiB":          {[]byte("\x01\x00\x01\xff\xff\xff\xff"), frameError},
		"body beyond frame_max":   {slices.Concat(publish, headerFrame(1, 1<<20, noProperties), wire.AppendFrameStart(nil, wire.FrameBody, 1, defaultFrameMax+1)), frameError},
		"header beyond frame_max": {publishWith(hugeHeaders)[:1000], frameError},
		"method without a number": {framed(wire.FrameMethod, 1, []byte{0, 60}), malformed},
		"header without a size":   {slices.Concat(publish, framed(wire.FrameHeader, 1, []byte{0, 60, 0, 0})), malformed},

		"heartbeat on a channel":   {framed(wire.FrameHeartbeat, 1, nil), unexpected},
		"header on channel 0":      {headerFrame(0, 0, noProperties), unexpected},
		"body on channel 0":        {bodyFrame(0, "x"), unexpected},
		"header without publish":   {headerFrame(1, 0, noProperties), unexpected},
		"body without publish":     {bodyFrame(1, "x"), unexpected},
		"body without header":      {slices.Concat(publish, bodyFrame(1, "x")), unexpected},
		"method for a header":      {slices.Concat(publish, qos(1)), unexpected},
		"method for a body":        {slices.Concat(publish, headerFrame(1, 2, noProperties), bodyFrame(1, "x"), qos(1)), unexpected},
		"second header":            {slices.Concat(publish, headerFrame(1, 1, noProperties), headerFrame(1, 1, noProperties)), unexpected},
		"header of another class":  {slices.Concat(publish, otherClass), unexpected},
		"body after an empty body": {slices.Concat(publishWith(noProperties), bodyFrame(1, "x")), unexpected},

		"method cut short":        {begin(1, wire.BasicQos).Short(0).End(), malformed},
		"method with extra bytes": {begin(1, wire.BasicQos).Long(0).Short(0).Bits().Long(0).End(), malformed},
		"string past the frame":   {ticketed(1, wire.BasicGet).Octet(200).Raw([]byte("short")).End(), malformed},
		"table past the frame":    {ticketed(1, wire.QueueDeclare).ShortStr("").Bits().Long(1 << 31).End(), malformed},
		"table cut short":         {declareFrame("", field.Table("\x01kI\x00")), malformed},
		"unknown field type":      {declareFrame("", field.Table("\x01k?\x00")), malformed},
		"properties cut short":    {publishWith([]byte("\x80\x00\x09text")), malformed},
		"no property flags":       {publishWith(nil), malformed},
		"bytes after properties":  {publishWith([]byte("\x00\x00extra")), malformed},
		"malformed headers":       {publishWith(withHeaders(field.Table("\x01kS\x00\x00\x00\x09x"))), malformed},
	} {
		run(t, name, func(t *testing.T) {
			queue, bystander, r := newQueue(t, "held"), connect(t), connectRaw(t)
			r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", manualAck))
			r.delivery()
			r.send(test.frames)
			if got := r.ending(); !slices.Contains(test.codes, got.code) {
				t.Errorf("ending: got %v, want a code among %v", got, test.codes)
			}
			bystander.awaitReady(queue, 1)
			bystander.drain(queue, "held*")
		})
	}
}

func TestUnknownMethodEndsTheConnection(t *testing.T) {
	t.Parallel()
	for _, method := range []wire.Method{60<<16 | 999, 999<<16 | 10} {
		r := connectRaw(t)
		r.send(bare(1, method))
		want := departure[[]int]{lepus: []int{501, 502, 503, 540}, rabbitMQ: []int{silence.code}}.want()
		if got := r.ending(); !slices.Contains(want, got.code) {
			t.Errorf("%v: got %v, want a code among %v", method, got, want)
		}
	}
}

func TestUnfinishedMessageIsNeverDelivered(t *testing.T) {
	t.Parallel()
	queue, r, c := newQueue(t), connectRaw(t), connect(t)
	witness := newQueue(t)
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, witness, "tag", noAck))
	r.send(publishFrame(1, "", queue, false), headerFrame(1, 10, noProperties), bodyFrame(1, "half"))
	check(t, r.socket.Close())
	eventually(t, "consumers of the dead connection", func() int { return c.counts(witness).Consumers }, 0)
	c.publish("", queue, "whole")
	c.drain(queue, "whole")
}
