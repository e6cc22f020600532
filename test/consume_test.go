package test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/lepusmq/lepus/codec/wire091"
)

func TestConsumersTakeTurns(t *testing.T) {
	t.Parallel()
	for name, mode := range map[string]bool{"manual ack": manualAck, "no ack": noAck} {
		run(t, name, func(t *testing.T) {
			queue := newQueue(t)
			consumers := make([]consumer, 5)
			for i := range consumers {
				consumers[i] = connect(t).consume(queue, mode)
			}
			bodies := numbers(1, 50)
			connect(t).publish("", queue, bodies...)
			for i, body := range bodies {
				consumers[i%len(consumers)].expect(body)
			}
		})
	}
}

func TestConsumeOKComesFirstAndNamesAnUntaggedConsumer(t *testing.T) {
	t.Parallel()
	queue, r := newQueue(t, "waiting"), connectRaw(t)
	tag := string(r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "", noAck)).ShortStr())
	equal(t, "tag of the delivery", string(r.expect(1, wire.BasicDeliver).ShortStr()), tag)
	r.content()
	second := string(r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "", noAck)).ShortStr())
	if !strings.HasPrefix(tag, "amq.ctag-") || tag == second {
		t.Errorf("tags %q and %q, want different ones that start with amq.ctag-", tag, second)
	}
}

func TestConsumerTagIsUniqueWithinItsChannel(t *testing.T) {
	t.Parallel()
	queue, r := newQueue(t), connectRaw(t)
	r.call(2, wire.ChannelOpenOK, openChannel(2))
	r.call(2, wire.BasicConsumeOK, consumeFrame(2, queue, "tag", noAck))
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", noAck))
	r.call(1, wire.BasicCancelOK, cancelFrame("tag"))
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", noAck))
	r.send(consumeFrame(1, newQueue(t), "tag", noAck))
	equal(t, "ending", r.ending(), reply{530, "NOT_ALLOWED - attempt to reuse consumer tag 'tag'"})
}

func TestExclusiveConsumerIsAlone(t *testing.T) {
	t.Parallel()
	const shared, exclusive = false, true
	for name, order := range map[string][2]bool{
		"shared after exclusive": {exclusive, shared},
		"exclusive after shared": {shared, exclusive},
		"exclusive twice":        {exclusive, exclusive},
	} {
		run(t, name, func(t *testing.T) {
			queue, first, second := newQueue(t), connect(t), connect(t)
			consume := func(c *client, exclusive bool) error {
				return errorOf(c.Consume(queue, "tag", noAck, exclusive, false, false, nil))
			}
			check(t, consume(first, order[0]))
			second.refused(consume(second, order[1]), replyf(403, "ACCESS_REFUSED - queue '%s' in vhost '/' in exclusive use", queue))
			check(t, first.Cancel("tag", false))
			check(t, consume(second.sibling(), order[1]))
		})
	}
}

func TestCancelOfAnUnknownTagIsAnswered(t *testing.T) {
	t.Parallel()
	equal(t, "tag", string(connectRaw(t).call(1, wire.BasicCancelOK, cancelFrame("unknown")).ShortStr()), "unknown")
}

func TestNoDeliveryFollowsCancelOKAndNoneIsLost(t *testing.T) {
	t.Parallel()
	const backlog = 3000
	for name, mode := range map[string]bool{"manual ack": manualAck, "no ack": noAck} {
		run(t, name, func(t *testing.T) {
			queue, delivered := newQueue(t, numbers(1, backlog)...), 0
			for range 4 {
				r := connectRaw(t)
				r.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", mode))
				r.send(cancelFrame("tag"))
				delivered += r.skipDeliveries(wire.BasicCancelOK)
				equal(t, "ready messages", int(readCount(r.call(1, wire.QueueDeclareOK, inspectFrame(1, queue)))), backlog-delivered)
			}
			connect(t).consume(queue, noAck).expect(numbers(delivered+1, backlog)...)
		})
	}
}

func readCount(declareOK *wire.Reader) uint32 {
	declareOK.ShortStr()
	return declareOK.Long()
}

func TestCancelLeavesDeliveriesToBeSettled(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, "acked", "requeued"), connect(t)
	consumer := c.consume(queue, manualAck)
	acked, requeued := consumer.expect("acked"), consumer.expect("requeued")
	check(t, c.Cancel(consumer.tag, false))
	equal(t, "counts", c.counts(queue), amqp.Queue{Name: queue})
	check(t, acked.Ack(false))
	check(t, requeued.Reject(true))
	c.awaitReady(queue, 1)
	c.drain(queue, "requeued*")
}

func TestConsumersOfADeletedQueueAreCancelled(t *testing.T) {
	t.Parallel()
	queue, other := newQueue(t), newQueue(t)
	watchers := make([]*raw, 4)
	for i := range watchers {
		watchers[i] = connectRaw(t)
		watchers[i].call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", manualAck))
	}
	check(t, errorOf(connect(t).QueueDelete(queue, false, false, false)))
	for _, r := range watchers {
		cancel := r.expect(1, wire.BasicCancel)
		equal(t, "tag", string(cancel.ShortStr()), "tag")
		equal(t, "no-wait", cancel.Bits().Has(0), true)
		r.call(1, wire.BasicCancelOK, cancelFrame("tag"))
		r.call(1, wire.BasicConsumeOK, consumeFrame(1, other, "tag", manualAck))
	}
}

// The client that did announce the capability shows when notifications are due.
func TestCancelNotificationNeedsTheCapability(t *testing.T) {
	t.Parallel()
	queue, modern, old := newQueue(t), connectRaw(t), rawOver(t, dial(t))
	old.handshake(usualTuning, nil)
	old.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", noAck))
	modern.call(1, wire.BasicConsumeOK, consumeFrame(1, queue, "tag", noAck))
	check(t, errorOf(connect(t).QueueDelete(queue, false, false, false)))
	modern.expect(1, wire.BasicCancel)
	old.roundTrip(1)
}

func TestGetReportsWhatIsLeftAndSharesDeliveryTags(t *testing.T) {
	t.Parallel()
	queue, c := newQueue(t, "1", "2"), connect(t)
	c.consume(newQueue(t, "first tag"), noAck).expect("first tag")
	for i, body := range []string{"1", "2"} {
		d := c.get(queue)
		equal(t, "message", []any{label(d), d.Exchange, d.RoutingKey, d.DeliveryTag, d.MessageCount},
			[]any{body, "", queue, uint64(i + 2), uint32(1 - i)})
	}
	c.drain(queue)
}
