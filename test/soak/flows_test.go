//go:build soak

package soak

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A flow is a run of numbered messages from one producer. Each of its readers must get them all.
type flow struct {
	name string
	from producer
	to   []reader
	// transient messages may go with the broker, and refused ones are rolled back or nacked.
	transient, refuses bool
	// ordered messages must come in order. Hoarded ones wait through many faults before they are read.
	ordered, hoarded bool

	sent     atomic.Uint32
	accounts []*account
}

// A reader is consumers that share the messages among them.
type reader []consumer

// newFlows returns the flows through testdata/definitions.json. Many share an exchange, so that a wrong match shows.
func newFlows() []*flow {
	type message = amqp.Publishing
	return []*flow{
		{name: "classic", from: publish091(amqpTCP, "amq.direct", "classic", nil), to: []reader{{consume091(amqpTLS, "classic"), consume10(amqpTCP, "classic")}}},
		{name: "quorum", from: publish10(amqpTLS, "/exchanges/amq.direct/quorum"), to: []reader{{consume091(amqpSHM, "quorum"), consumeSTOMP(stompWS, "quorum"), consume10(amqpTCP, "poisoned")}}},
		{name: "stream", from: publish091(amqpSHM, "amq.direct", "stream", nil), to: []reader{{read091(amqpTCP, "stream")}, {read091(amqpTLS, "stream")}}, ordered: true},
		{name: "single", from: publishSTOMP(stompWSS, "/amq/queue/single"), to: []reader{{consume091(amqpTCP, "single"), consume091(amqpSHM, "single")}}, ordered: true},
		{name: "lazy", from: publish091(amqpTLS, "", "lazy", nil), to: []reader{{consume091(amqpTCP, "lazy")}}, hoarded: true},
		{name: "hoard", from: publish10(amqpTCP, "/queues/hoard"), to: []reader{{consume10(amqpTLS, "hoard")}}, hoarded: true},
		{name: "transient", to: []reader{{consumeSTOMP(stompTCP, "transient")}}, transient: true,
			from: publish091(amqpTCP, "", "transient", func(_ *line, _ *string, m *message) { m.DeliveryMode = amqp.Transient })},
		{name: "priority", to: []reader{{consume091(amqpTCP, "priority")}},
			from: publish091(amqpTCP, "amq.match", "", func(l *line, _ *string, m *message) {
				m.Priority, m.Headers = uint8(l.IntN(6)), amqp.Table{"flow": "priority", "noise": l.Int32()}
			})},
		{name: "expiring", to: []reader{{consume091(amqpTCP, "expired")}},
			from: publish091(amqpTCP, "", "expiring", func(l *line, _ *string, m *message) { m.Expiration = strconv.Itoa(l.IntN(400)) })},
		{name: "delayed", to: []reader{{consume10(amqpSHM, "due")}},
			from: publish091(amqpTCP, "delay", "due", func(l *line, _ *string, m *message) { m.Headers = amqp.Table{"x-delay": l.Int32N(1000)} })},
		{name: "hashed", to: []reader{{consume091(amqpTCP, "hashed-1"), consume091(amqpTCP, "hashed-2")}},
			from: publish091(amqpTCP, "hash", "", func(l *line, key *string, _ *message) { *key = strconv.Itoa(l.Int()) })},
		{name: "overflowing", from: publishSTOMP(stompTCP, "/exchange/picky/unbound"), to: []reader{{consume091(amqpTCP, "short"), consumeSTOMP(stompTCP, "dropped")}}},
		{name: "refusing", from: publish091(amqpTCP, "", "full", nil), to: []reader{{consume091(amqpTCP, "full")}}, refuses: true},
		{name: "rejected", from: publish091(amqpTCP, "", "rejecting", nil), to: []reader{{consume091(amqpTCP, "rejected")}}},
		{name: "transacted", from: transact091(amqpTCP, "amq.fanout"), to: []reader{{consume091(amqpTCP, "fanned-1")}, {consume10(amqpTCP, "fanned-2")}}, refuses: true},
		{name: "mqtt3", from: publish3(mqttTLS, "plant/3/heat", 2), to: []reader{{consume3(mqttWS, "three", "plant/3/#", 2)}, {consume091(amqpTCP, "heat")}}},
		{name: "mqtt5", from: publish5(mqttWS, "plant/5/flow", 1), to: []reader{{consume5(mqttTCP, "five-1", "$share/g/+/5/flow"), consume5(mqttTLS, "five-2", "$share/g/+/5/flow")}}},
		{name: "topic", from: publish091(amqpTCP, "amq.topic", "plant.7.level", nil), to: []reader{{consume5(mqttTCP, "seven", "plant/7/+")}}},
		{name: "shovelled", from: publish091(amqpTCP, "", "heap", nil), to: []reader{{consume091(amqpTCP, "shovelled")}}},
		{name: "federated", from: publish091(amqpTCP, "", "upstream", nil), to: []reader{{consume091(amqpTCP, "federated")}}},
		{name: "http", from: publishHTTP("parked"), to: []reader{{consume091(amqpTCP, "moved")}}},
	}
}

// links are a shovel and a federated queue, each with one end on a socket.
var links = [][2]string{
	{"parameters/shovel/%2F/soak", `{"value":{"src-uri":"amqp://","src-queue":"heap","dest-uri":"amqp://127.0.0.1","dest-queue":"shovelled","reconnect-delay":1}}`},
	{"parameters/federation-upstream/%2F/soak", `{"value":{"uri":"amqp://127.0.0.1","queue":"upstream","reconnect-delay":1}}`},
	{"policies/%2F/federation", `{"pattern":"^federated$","priority":1,"definition":{"federation-upstream":"soak"}}`},
}

// produce publishes some batches.
func (s *soak) produce(l *line, f *flow) {
	s.mayVanish(l, 100<<10)
	publish, answered := f.from(l), f.sent.Load()
	note := func(v verdict) {
		answered++
		for _, a := range f.accounts {
			s.expect(f.name, a.noteVerdict(answered, v))
		}
	}
	defer func() {
		for answered < f.sent.Load() {
			note(unanswered)
		}
	}()
	for range l.IntN(60) {
		var answers []func() bool
		for range 1 + l.IntN(16) {
			answers = append(answers, publish(bodyOf(f.name, f.sent.Add(1))))
		}
		for _, taken := range answers {
			if taken() {
				note(confirmed)
			} else {
				note(refused)
			}
		}
		l.pause(300 * time.Millisecond)
	}
}

// consume takes some messages, slowly if it dribbles, and hands a few back.
func (s *soak) consume(l *line, a *account, c consumer) {
	next, taken := c(l), []uint32(nil)
	for range 1 + l.IntN(500) {
		for s.stalled.Load() || a.hoarded && s.hoarding.Load() {
			l.pause(100 * time.Millisecond)
		}
		d := next()
		number, err := numberOf(a.name, d.body)
		if s.expect(a.name, err); d.requeue != nil && !a.ordered && l.oneIn(20) {
			check(d.requeue())
			continue
		}
		s.expect(a.name, a.noteDelivery(number, s.outages.Load()%2 == 1))
		taken = append(taken, number)
		check(d.ack())
	}
	if l.bye == nil || l.oneIn(4) {
		// The broker has had all the earlier acknowledgements, or it would not have sent these.
		a.noteVanishing(taken[max(0, len(taken)-prefetch):])
		check(errVanished)
	}
}

// mayVanish has one line in four end in the midst of what it writes.
func (s *soak) mayVanish(l *line, withinBytes int64) {
	if l.oneIn(4) {
		l.spent = func() { l.cut(errVanished) }
		l.allowance.Store(l.Int64N(withinBytes))
	}
}

func (s *soak) expect(who string, fault error) {
	if fault != nil {
		s.fail(fmt.Errorf("%s: %w", who, fault))
	}
}
