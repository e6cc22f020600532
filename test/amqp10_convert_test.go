package test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
)

var (
	someTime = time.UnixMilli(1_700_000_000_123)
	someUUID = amqp10.UUID{0: 0xab, 6: 0x40, 15: 1}
)

const someURN = "urn:uuid:ab000000-0000-4000-0000-000000000001"

func richMessage10() *amqp10.Message {
	return &amqp10.Message{
		Header:      &amqp10.MessageHeader{Durable: true, Priority: 7, TTL: time.Hour},
		Annotations: amqp10.Annotations{"x-list": []any{"a", int64(1)}, "x-basic-type": "order"},
		Properties: &amqp10.MessageProperties{
			MessageID: someUUID, CorrelationID: uint64(42), UserID: []byte("guest"), To: new("there"), Subject: new("about"),
			ReplyTo: new("/queues/a%20b"), ContentType: new("text/plain"), ContentEncoding: new("gzip"), CreationTime: &someTime,
			GroupID: new("app"), GroupSequence: new(uint32(3)), ReplyToGroupID: new("group"),
		},
		ApplicationProperties: map[string]any{
			"text": "é", "true": true, "null": nil, "byte": int8(-1), "ubyte": uint8(200), "short": int16(-2), "int": int32(-3), "long": int64(-4),
			"ulong": uint64(5), "float": float32(1.5), "double": 2.5, "binary": []byte("b"), "time": someTime,
		},
		Data:   [][]byte{[]byte("one "), []byte("two")},
		Footer: amqp10.Annotations{"x-sum": "1"},
	}
}

func TestAMQP10MessagesReach10ConsumersUnchanged(t *testing.T) {
	onEach(t, []kind{transientKind, quorumKind}, func(t *testing.T, k kind) {
		queue, c := k.queueOn(connect(t)), connect10(t)
		s, r := c.sender(addressOf(queue)), c.receiver(addressOf(queue))
		for _, body := range []amqp10.Message{
			{Data: [][]byte{[]byte("one"), {}, []byte("three")}}, {Data: [][]byte{[]byte("only")}},
			{Value: map[string]any{"k": int64(1)}}, {Sequence: [][]any{{"a"}, {int64(2)}}},
		} {
			sent := richMessage10()
			sent.Data, sent.Value, sent.Sequence, sent.Annotations["x-routing-key"] = body.Data, body.Value, body.Sequence, "stale"
			s.sendMessage(sent)
			got := r.next()
			sent.Header.FirstAcquirer, sent.Annotations["x-exchange"], sent.Annotations["x-routing-key"] = true, "", queue
			equal(t, "message", sectionsOf(t, got), sectionsOf(t, sent))
		}
	})
}

// sectionsOf returns a message's sections as the library decodes them.
func sectionsOf(t *testing.T, m *amqp10.Message) (decoded amqp10.Message) {
	encoded, err := m.MarshalBinary()
	check(t, err)
	check(t, decoded.UnmarshalBinary(encoded))
	return decoded
}

func TestAMQP10MessagesAreConvertedFor091(t *testing.T) {
	t.Parallel()
	queue, old := newQueue(t), connect(t)
	s, got := connect10(t).sender(addressOf(queue)), old.consume(queue, noAck)
	s.sendMessage(richMessage10())
	d := got.expect("one two")
	equal(t, "properties", []any{d.DeliveryMode, d.Priority, d.Expiration, d.MessageId, d.CorrelationId, d.UserId, d.ReplyTo, d.ContentType, d.ContentEncoding, d.Timestamp.Unix(), d.AppId, d.Type},
		[]any{uint8(2), uint8(7), "3600000", someURN, "42", "guest", "a b", "text/plain", "gzip", someTime.Unix(), "app", "order"})
	equal(t, "headers", d.Headers, amqp.Table{
		"x-list": []any{"a", int64(1)}, "text": "é", "true": true, "null": nil, "byte": int8(-1), "ubyte": uint8(200), "short": int16(-2), "int": int32(-3),
		"long": int64(-4), "ulong": int64(5), "float": float32(1.5), "double": 2.5, "binary": "b", "time": time.Unix(someTime.Unix(), 0),
	})

	long := strings.Repeat("i", 256)
	s.sendMessage(&amqp10.Message{Value: "v", Properties: &amqp10.MessageProperties{MessageID: []byte{1}, CorrelationID: long}})
	d = got.expect("\x00\x53\x77\xa1\x01v")
	equal(t, "type and ids", []any{d.Type, d.MessageId, d.CorrelationId, d.Headers}, []any{"amqp-1.0", "", "", amqp.Table{"x-message-id": []byte{1}, "x-correlation-id": long}})

	back := newQueue(t)
	old.publishMessages("", back, amqp.Publishing{Type: d.Type, Body: d.Body})
	equal(t, "value", s.receiver(addressOf(back)).next().Value, any("v"))
}

func TestAMQP091MessagesAreConvertedFor10(t *testing.T) {
	t.Parallel()
	queue := newQueue(t)
	connect(t).publishMessages("", queue, amqp.Publishing{
		DeliveryMode: 2, Priority: 7, Expiration: "3600000", MessageId: someURN, CorrelationId: "42", UserId: "guest", ReplyTo: "a b",
		ContentType: "text/plain", ContentEncoding: "gzip", Timestamp: someTime, AppId: "app", Type: "order", Body: []byte("body"),
		Headers: amqp.Table{
			"text": "é", "not text": "\xff", "true": true, "null": nil, "byte": int8(-1), "int": int32(-3), "long": int64(-4), "double": 2.5,
			"binary": []byte("b"), "table": amqp.Table{"left": "out"}, "x-list": []any{"a", int32(1)}, "CC": []any{"other"},
		},
	})
	equal(t, "message", sectionsOf(t, connect10(t).receiver(addressOf(queue)).next()), sectionsOf(t, &amqp10.Message{
		Header: &amqp10.MessageHeader{Durable: true, Priority: 7, TTL: time.Hour, FirstAcquirer: true},
		Annotations: amqp10.Annotations{
			"x-exchange": "", "x-routing-key": queue, "x-basic-type": "order", "x-list": []any{"a", int32(1)}, "x-cc": []any{"other"},
		},
		Properties: &amqp10.MessageProperties{
			MessageID: someUUID, CorrelationID: "42", UserID: []byte("guest"), ReplyTo: new("/queues/a%20b"), ContentType: new("text/plain"),
			ContentEncoding: new("gzip"), CreationTime: new(someTime.Truncate(time.Second)), GroupID: new("app"),
		},
		ApplicationProperties: map[string]any{
			"text": "é", "not text": []byte{0xff}, "true": true, "null": nil, "byte": int8(-1), "int": int32(-3), "long": int64(-4), "double": 2.5, "binary": []byte("b"),
		},
		Data: [][]byte{[]byte("body")},
	}))
}

func TestAMQP10MessagesExpireAndCarryTheirDeaths(t *testing.T) {
	t.Parallel()
	old, c := connect(t), connect10(t)
	exchange := old.exchange("fanout")
	for091, for10 := old.boundQueue(exchange, ""), old.boundQueue(exchange, "")
	queue := old.queueWith(flags{}, amqp.Table{"x-dead-letter-exchange": exchange})
	c.sender(addressOf(queue)).sendMessage(&amqp10.Message{
		Header: &amqp10.MessageHeader{TTL: time.Millisecond}, Data: [][]byte{{'m'}}, ApplicationProperties: map[string]any{"own": "kept"},
	})

	d := old.consume(for091, noAck).expect("m")
	death := d.Headers["x-death"].([]any)[0].(amqp.Table)
	equal(t, "for 0-9-1", []any{d.Expiration, d.Headers["own"], death["reason"], death["queue"], death["original-expiration"]}, []any{"", "kept", "expired", queue, "1"})

	m := c.receiver(addressOf(for10)).expect("m*")
	deaths := m.Annotations["x-opt-deaths"].([]map[any]any)
	equal(t, "deaths", len(deaths), 1)
	_, hasTime := deaths[0]["first-time"].(time.Time)
	equal(t, "for 1.0", []any{m.ApplicationProperties, m.Annotations["x-first-death-reason"], m.Annotations["x-last-death-queue"], m.Annotations["x-exchange"], hasTime},
		[]any{map[string]any{"own": "kept"}, "expired", queue, exchange, true})
	equal(t, "death", []any{deaths[0]["queue"], deaths[0]["count"], deaths[0]["ttl"], deaths[0]["routing-keys"]}, []any{queue, uint64(1), uint32(1), []string{queue}})
	equal(t, "time to live", m.Header.TTL, 0)
}

func TestAMQP10MessagesAreRoutedAndOrderedByTheirProperties(t *testing.T) {
	t.Parallel()
	with := func(body string, m amqp10.Message) *amqp10.Message {
		m.Data = [][]byte{[]byte(body)}
		return &m
	}
	run(t, "headers", func(t *testing.T) {
		old := connect(t)
		exchange, queue := old.exchange("headers"), newQueue(t)
		check(t, old.QueueBind(queue, "", exchange, false, amqp.Table{"x-match": "all-with-x", "colour": "red", "x-size": int32(3)}))
		s := connect10(t).sender("/exchanges/" + exchange)
		s.sendMessage(with("yes", amqp10.Message{ApplicationProperties: map[string]any{"colour": "red"}, Annotations: amqp10.Annotations{"x-size": uint64(3)}}))
		s.outcome(with("no", amqp10.Message{ApplicationProperties: map[string]any{"colour": "red"}}))
		old.drain(queue, "yes")
	})
	run(t, "copies", func(t *testing.T) {
		first, second := newQueue(t), newQueue(t)
		connect10(t).sender(addressOf(first)).sendMessage(with("m", amqp10.Message{Annotations: amqp10.Annotations{"x-cc": []any{second}}}))
		connect(t).drain(first, "m")
		equal(t, "CC", connect(t).get(second).Headers["CC"], any([]any{second}))
	})
	run(t, "priority", func(t *testing.T) {
		old := connect(t)
		queue := old.queueWith(flags{}, amqp.Table{"x-max-priority": 9})
		s := connect10(t).sender(addressOf(queue))
		s.sendMessage(with("low", amqp10.Message{Header: &amqp10.MessageHeader{Priority: 1}}))
		s.sendMessage(with("high", amqp10.Message{Header: &amqp10.MessageHeader{Priority: 8}}))
		old.drain(queue, "high", "low")
	})
	run(t, "hash", func(t *testing.T) {
		broker := startOwnBroker(t, nil)
		old := broker.connect("tcp")
		exchange := old.exchangeWith("x-consistent-hash", flags{}, amqp.Table{"hash-property": "message_id"})
		queues := []string{old.queue(), old.queue()}
		old.bind(queues[0], exchange, "1")
		old.bind(queues[1], exchange, "1")
		s := connect10Over(t, broker.dial("tcp"), amqp10.ConnOptions{}).sender("/exchanges/" + exchange)
		for n, id := range numbers(0, 39) {
			s.sendMessage(with(id, amqp10.Message{Properties: &amqp10.MessageProperties{MessageID: uint64(n)}}))
			old.publishMessages(exchange, "", amqp.Publishing{MessageId: id, Body: []byte(id)})
		}
		for _, queue := range queues {
			count := old.counts(queue).Messages
			equal(t, "the queue has a share", count > 0, true)
			for range count / 2 {
				equal(t, "the next of a pair", old.get(queue).Body, old.get(queue).Body)
			}
		}
	})
	run(t, "delay", func(t *testing.T) {
		broker := startOwnBroker(t, nil)
		old, c := broker.connect("tcp"), connect10Over(t, broker.dial("tcp"), amqp10.ConnOptions{})
		exchange, queue := old.exchangeWith("x-delayed-message", flags{}, amqp.Table{"x-delayed-type": "fanout"}), old.queue()
		old.bind(queue, exchange, "")
		s := c.sender("/exchanges/" + exchange)
		s.sendMessage(with("late", amqp10.Message{Annotations: amqp10.Annotations{"x-delay": int64(3_600_000)}}))
		s.sendMessage(with("soon", amqp10.Message{Annotations: amqp10.Annotations{"x-delay": int64(5)}}))
		equal(t, "delay", c.receiver(addressOf(queue)).expect("soon").Annotations["x-delay"], any(int64(-5)))
	})
}

func TestAMQP10CannotSteerADeadLetterWithUncheckedKeys(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, nil)
	old, c := broker.connect("tcp"), connect10Over(t, broker.dial("tcp"), amqp10.ConnOptions{})
	exchange, victim, dead := old.exchange("direct"), old.queue(), old.queue()
	queue := quorumKind.queueOn(old, amqp.Table{"x-dead-letter-exchange": ""})
	old.bind(queue, exchange, dead)
	s, r := c.sender("/exchanges/"+exchange+"/"+dead), c.receiver(addressOf(queue))
	s.sendMessage(&amqp10.Message{Data: [][]byte{{'1'}}, ApplicationProperties: map[string]any{"CC": []any{victim}}})
	check(t, r.RejectMessage(r.ctx, r.expect("1"), nil))
	old.awaitReady(dead, 1)
	s.send("2")
	// The library may report the session's end already here.
	_ = r.ModifyMessage(r.ctx, r.expect("2"), &amqp10.ModifyMessageOptions{UndeliverableHere: true, Annotations: amqp10.Annotations{"x-cc": []any{victim}}})
	equal(t, "condition", conditionOf(errorOf(r.Receive(r.ctx, nil))), "amqp:invalid-field")
	old.drain(victim)
}

func TestConvertedHeadersStayWithinFrameMax(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, nil)
	old := connectOver(t, broker.dial("tcp"), amqp.Config{FrameSize: 4096})
	queue := old.queue()
	connect10Over(t, broker.dial("tcp"), amqp10.ConnOptions{}).sender(addressOf(queue)).sendMessage(&amqp10.Message{
		Data: [][]byte{{'m'}}, ApplicationProperties: map[string]any{"small": "kept", "large": strings.Repeat("x", 4096)},
	})
	equal(t, "headers", old.get(queue).Headers, amqp.Table{"small": "kept", "x-omitted-headers": int64(1)})
}

func TestTheAPIShowsAnAMQP10MessageAs091Would(t *testing.T) {
	t.Parallel()
	o := operate(t)
	check(t, o.guest().declareQueue("q", flags{}, nil))
	o.as10("guest", "guest").sender("/queues/q").sendMessage(&amqp10.Message{
		Header: &amqp10.MessageHeader{Durable: true, Priority: 4}, Properties: &amqp10.MessageProperties{MessageID: "id"},
		Data: [][]byte{{'m'}}, ApplicationProperties: map[string]any{"own": "kept"},
	})
	_, answer := o.request(http.MethodPost, object{"count": 1, "ackmode": "ack_requeue_false", "encoding": "auto"}, "queues", o.vhost, "q", "get")
	var shown []object
	check(t, json.Unmarshal([]byte(answer), &shown))
	equal(t, "message", []any{shown[0]["payload"], shown[0]["properties"]}, []any{"m", object{"delivery_mode": 2.0, "message_id": "id", "headers": object{"own": "kept"}}})
}

func TestAMQP10MessagesAndTheirAnnotationsSurviveARestart(t *testing.T) {
	t.Parallel()
	n := startNode(t, nil)
	queue, c := n.declared(quorumKind), connect10Over(t, n.broker.dial("tcp"), amqp10.ConnOptions{})
	sent := richMessage10()
	c.sender(addressOf(queue)).sendMessage(sent)
	r := c.receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: -1})
	check(t, r.IssueCredit(1))
	check(t, r.ModifyMessage(r.ctx, r.next(), &amqp10.ModifyMessageOptions{Annotations: amqp10.Annotations{"x-why": "later"}}))
	r.detach()
	n.restart()
	got := connect10Over(t, n.broker.dial("tcp"), amqp10.ConnOptions{}).receiver(addressOf(queue)).next()
	sent.Annotations["x-exchange"], sent.Annotations["x-routing-key"], sent.Annotations["x-why"], sent.Annotations["x-delivery-count"] = "", queue, "later", int64(1)
	equal(t, "message", sectionsOf(t, got), sectionsOf(t, sent))
	n.drain(queue)
}
