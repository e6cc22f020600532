package test

import (
	"strings"
	"testing"

	wire "github.com/lepusmq/lepus/codec/wire091"
)

func TestChannelNumberIsReusedWithFreshState(t *testing.T) {
	t.Parallel()
	queue, r := newQueue(t, numbers(1, 3)...), connectRaw(t)
	for range 3 {
		r.call(7, wire.ChannelOpenOK, openChannel(7))
		equal(t, "delivery tag", r.call(7, wire.BasicGetOK, getFrame(7, queue)).LongLong(), 1)
		r.content()
		r.call(7, wire.ConfirmSelectOK, selectConfirms(7))
		equal(t, "confirmed tag", r.call(7, wire.BasicAck, messageFrames(7, queue, "again")).LongLong(), 1)
		r.call(7, wire.ChannelCloseOK, closeChannel(7))
	}
}

func TestChannelsOpenUpToChannelMaxAndNoFurther(t *testing.T) {
	t.Parallel()
	for _, limit := range []uint16{2, 2047} {
		r := connectTuned(t, tuning{channelMax: limit, frameMax: defaultFrameMax})
		for channel := uint16(2); channel <= limit; channel++ {
			r.call(channel, wire.ChannelOpenOK, openChannel(channel))
		}
		r.roundTrip(limit)
		r.send(openChannel(limit + 1))
		equal(t, "ending", r.ending(),
			replyf(530, "NOT_ALLOWED - number of channels opened (%d) has reached the negotiated channel_max (%[1]d)", limit))
	}
}

func TestMisusedChannelEndsTheConnection(t *testing.T) {
	t.Parallel()
	notOpen := reply{504, "CHANNEL_ERROR - expected 'channel.open'"}
	for name, test := range map[string]struct {
		frames []byte
		want   reply
	}{
		"opened twice":       {openChannel(1), reply{504, "CHANNEL_ERROR - second 'channel.open' seen"}},
		"never opened":       {qos(2), notOpen},
		"publish, not open":  {messageFrames(2, "q", "body"), notOpen},
		"close, not open":    {closeChannel(2), notOpen},
		"channel 0":          {openChannel(0), reply{504, "CHANNEL_ERROR - unexpected method in connection state running"}},
		"second open":        {openVhost("/"), reply{504, "CHANNEL_ERROR - unexpected method in connection state running"}},
		"a broker's method":  {bare(1, wire.BasicQosOK), reply{503, "COMMAND_INVALID - unimplemented method"}},
		"flow off":           {begin(1, wire.ChannelFlow).Bits(false).End(), reply{540, "NOT_IMPLEMENTED - active=false"}},
		"prefetch size":      {begin(1, wire.BasicQos).Long(5).Short(0).Bits().End(), reply{540, "NOT_IMPLEMENTED - prefetch_size!=0 (5)"}},
		"recover to the tag": {begin(1, wire.BasicRecover).Bits(false).End(), reply{540, "NOT_IMPLEMENTED - requeue=false"}},
	} {
		run(t, name, func(t *testing.T) {
			r := connectRaw(t)
			r.send(test.frames)
			equal(t, "ending", r.ending(), test.want)
		})
	}
}

func TestFlowOnAndAccessRequestAreAnswered(t *testing.T) {
	t.Parallel()
	r := connectRaw(t)
	equal(t, "active", r.call(1, wire.ChannelFlowOK, begin(1, wire.ChannelFlow).Bits(true).End()).Bits(), 1)
	equal(t, "ticket", r.call(1, wire.AccessRequestOK, begin(1, wire.AccessRequest).ShortStr("/data").Bits().End()).Short(), 1)
}

func TestChannelErrorNamesItsMethodAndSparesOtherChannels(t *testing.T) {
	t.Parallel()
	missing, r := newName(t), connectRaw(t)
	r.call(2, wire.ChannelOpenOK, openChannel(2))
	closing := r.call(1, wire.ChannelClose, getFrame(1, missing))
	equal(t, "reply", readReply(closing), noQueue(missing))
	equal(t, "method at fault", wire.Method(closing.Long()), wire.BasicGet)
	r.roundTrip(2)
}

func TestLongReplyTextIsCutToFit(t *testing.T) {
	t.Parallel()
	name, c := strings.Repeat("n", 255), connect(t)
	c.refused(errorOf(c.inspect(name)), reply{404, noQueue(name).text[:252] + "..."})
}

func TestFramesBeforeCloseOKAreDropped(t *testing.T) {
	t.Parallel()
	queue, undeclared, r := newQueue(t), newName(t), connectRaw(t)
	r.call(1, wire.ChannelClose, getFrame(1, undeclared), messageFrames(1, queue, "behind the error"))
	r.send(messageFrames(1, queue, "late"), declareFrame(undeclared, nil), qos(1), bare(1, wire.ChannelCloseOK))
	r.call(1, wire.ChannelOpenOK, openChannel(1))
	r.call(1, wire.BasicGetEmpty, getFrame(1, queue))
	equal(t, "the queue was declared", connect(t).hasQueue(undeclared), false)
}

func TestCrossingChannelClosesAreBothAnswered(t *testing.T) {
	t.Parallel()
	r := connectRaw(t)
	r.call(1, wire.ChannelClose, getFrame(1, newName(t)), closeChannel(1))
	r.expect(1, wire.ChannelCloseOK)
	r.call(1, wire.ChannelOpenOK, bare(1, wire.ChannelCloseOK), openChannel(1))
}

func TestNoFrameFollowsTheEndOfABusyChannel(t *testing.T) {
	t.Parallel()
	const backlog = 2000
	for last, provoke := range map[wire.Method][]byte{
		wire.ChannelCloseOK: closeChannel(1),
		wire.ChannelClose:   getFrame(1, "no such queue"),
	} {
		run(t, last.String(), func(t *testing.T) {
			queue, r := newQueue(t, numbers(1, backlog)...), connectRaw(t)
			r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", manualAck))
			r.delivery()
			r.send(provoke)
			r.skipDeliveries(last)
			connect(t).awaitReady(queue, backlog)
			r.send(openChannel(2))
			mayStray := departure[bool]{lepus: false, rabbitMQ: last == wire.ChannelClose}.want()
			if strays := r.skipDeliveries(wire.ChannelOpenOK); strays > 0 && !mayStray {
				t.Errorf("%d deliveries followed %v", strays, last)
			}
		})
	}
}

// The queues sit on several shards, so that some answers take longer than others.
func TestPipelinedMethodsAreAnsweredInOrder(t *testing.T) {
	t.Parallel()
	var queues []string
	var frames [][]byte
	for range 8 {
		queue := newQueue(t)
		queues = append(queues, queue)
		frames = append(frames, inspectFrame(1, queue), qos(1), messageFrames(1, queue, queue), getFrame(1, queue))
	}
	r := connectRaw(t)
	r.send(frames...)
	for _, queue := range queues {
		equal(t, "queue", string(r.expect(1, wire.QueueDeclareOK).ShortStr()), queue)
		r.expect(1, wire.BasicQosOK)
		r.expect(1, wire.BasicGetOK)
		_, body := r.content()
		equal(t, "body", string(body), queue)
	}
}
