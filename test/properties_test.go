package test

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/codec/field"
	wire "github.com/lepusmq/lepus/codec/wire091"
)

// everyKind has a value of each field type, under sorted names: RabbitMQ would sort them.
func everyKind() field.Table {
	const eightBytes = "\x81\x02\x03\x04\x05\x06\x07\x08"
	values := []field.Value{
		value('t', "\x01"), value('b', "\xff"), value('B', "\xff"), value('s', "\xff\xfe"), value('u', "\xff\xfe"),
		value('I', "\x80\x00\x00\x01"), value('i', "\x80\x00\x00\x01"), value('l', eightBytes),
		value('f', "\x3f\xc0\x00\x00"), value('d', "\x3f\xf8\x00\x00\x00\x00\x00\x00"), value('D', "\x02\x00\x00\x30\x39"),
		value('T', eightBytes), value('S', "not UTF-8: \xff\x00"), value('x', "\x00\xce"), value('V', ""),
		value('S', ""), value('A', ""), value('F', ""),
	}
	var table field.Table
	for i, v := range values {
		table = table.With(string(rune('A'+i)), v)
	}
	return table.With("array", field.Array(values...)).With(strings.Repeat("n", 255), field.Nested(table))
}

func TestHeadersKeepTheirOrderRepeatsAndTags(t *testing.T) {
	t.Parallel()
	const one = "\x00\x00\x00\x00\x00\x00\x00\x01"
	sent := field.Table{}.With("z", value('L', one)).With("", field.Bool(true)).With("", field.Bool(true))
	rewritten := field.Table{}.With("", field.Bool(true)).With("z", value('l', one))
	queue, r := newQueue(t), connectRaw(t)
	r.call(1, wire.BasicGetOK, publishFrame(1, "", queue, false), contentFrames(1, withHeaders(sent), nil), getFrame(1, queue))
	got, _ := r.content()
	sameBytes(t, "properties", got, withHeaders(departure[field.Table]{lepus: sent, rabbitMQ: rewritten}.want()))
}

func TestPropertiesPassThroughByteForByte(t *testing.T) {
	t.Parallel()
	values := map[wire.Property]string{
		wire.ContentType: "text/plain", wire.ContentEncoding: "", wire.Headers: string(everyKind()),
		wire.DeliveryMode: "\x02", wire.Priority: "\xff", wire.CorrelationID: "\x00\xff", wire.ReplyTo: "replies",
		wire.Expiration: "3600000", wire.MessageID: strings.Repeat("m", 255), wire.Timestamp: "\xff\xff\xff\xff\xff\xff\xff\xff",
		wire.Type: "type", wire.UserID: brokerURI(t).Username, wire.AppID: "app", wire.ClusterID: "cluster",
	}
	encodings := [][]byte{noProperties, withHeaders(nil), withHeaders(nestedTable(field.MaxDepth))}
	var all wire.Properties
	for property, data := range values {
		var alone wire.Properties
		alone.Set(property, []byte(data))
		all.Set(property, []byte(data))
		encodings = append(encodings, alone.AppendTo(nil))
	}
	encodings = append(encodings, all.AppendTo(nil))

	consumed, fetched, publisher, r := newQueue(t), newQueue(t), connectRaw(t), connectRaw(t)
	r.call(1, wire.BasicConsumeOK, consumeFrame(1, consumed, "tag", noAck))
	for _, want := range encodings {
		content := contentFrames(1, want, []byte("body"))
		arrives := func(at *raw, method wire.Method) {
			at.expect(1, method)
			got, _ := at.content()
			sameBytes(t, "properties of "+method.String(), got, want)
		}
		publisher.send(publishFrame(1, "", consumed, false), content)
		arrives(r, wire.BasicDeliver)
		publisher.send(publishFrame(1, "", fetched, false), content, getFrame(1, fetched))
		arrives(publisher, wire.BasicGetOK)
		publisher.send(publishFrame(1, "", "no such queue", true), content)
		arrives(publisher, wire.BasicReturn)
	}
}

func TestArgumentsMayHoldEveryFieldType(t *testing.T) {
	t.Parallel()
	queue, r := newName(t), connectRaw(t)
	args := field.Table{}.With("custom", field.Nested(everyKind()))
	equal(t, "queue", string(r.call(1, wire.QueueDeclareOK, declareFrame(queue, args)).ShortStr()), queue)
}

func TestTablesNestOnlySoDeep(t *testing.T) {
	t.Parallel()
	for _, depth := range []int{field.MaxDepth + 1, 2000} {
		r, properties := connectRaw(t), withHeaders(nestedTable(depth))
		r.send(publishFrame(1, "", "no such queue", true), contentFrames(1, properties, nil))
		if accepted := (departure[bool]{lepus: false, rabbitMQ: true}); accepted.want() {
			r.expect(1, wire.BasicReturn)
		} else if got := r.ending(); got.code != 501 && got.code != 502 {
			t.Errorf("depth %d: got %v, want 501 or 502", depth, got)
		}
	}
}

func TestDeliveryNamesItsExchangeKeyAndConsumer(t *testing.T) {
	t.Parallel()
	c := connect(t)
	exchange := c.exchange("topic")
	consumer := connect(t).consume(c.boundQueue(exchange, "#"), manualAck)
	for i, key := range []string{"a.b", "", strings.Repeat("k", 255)} {
		c.publish(exchange, key, "body")
		d := consumer.expect("body")
		equal(t, "envelope", []any{d.Exchange, d.RoutingKey, d.ConsumerTag, d.DeliveryTag}, []any{exchange, key, consumer.tag, uint64(i + 1)})
	}
}

func TestInvalidPropertiesAreRefused(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		message amqp.Publishing
		text    string
	}{
		"another user_id":     {amqp.Publishing{UserId: "other"}, "user_id property set to 'other' but authenticated user was '" + brokerURI(t).Username + "'"},
		"expiration in words": {amqp.Publishing{Expiration: "soon"}, "invalid expiration 'soon': no_integer"},
		"expiration and unit": {amqp.Publishing{Expiration: "10s"}, `invalid expiration '10s': {leftover_string,"s"}`},
		"negative expiration": {amqp.Publishing{Expiration: "-1"}, "invalid expiration '-1': {value_negative,-1}"},
		"endless expiration":  {amqp.Publishing{Expiration: "315360000001"}, "invalid expiration '315360000001': {value_too_large,315360000001}"},
		"CC not an array":     {amqp.Publishing{Headers: amqp.Table{"CC": "key"}}, `invalid message: {unacceptable_type_in_header,"CC",longstr}`},
		"BCC not an array":    {amqp.Publishing{Headers: amqp.Table{"BCC": true}}, `invalid message: {unacceptable_type_in_header,"BCC",bool}`},
	} {
		run(t, name, func(t *testing.T) {
			queue, c := newQueue(t), connect(t)
			c.refused(c.Publish("", queue, false, false, test.message), precondition("%s", test.text))
			c.sibling().drain(queue)
		})
	}
}

func TestExpiredMessagesAreNeverDelivered(t *testing.T) {
	t.Parallel()
	fetched, consumed, c := newQueue(t), newQueue(t), connect(t)
	for _, queue := range []string{fetched, consumed} {
		c.publishMessages("", queue,
			amqp.Publishing{Expiration: "1", Body: []byte("expired at the head")},
			amqp.Publishing{Expiration: "3600000", Body: []byte("fresh")},
			amqp.Publishing{Expiration: "1", Body: []byte("expired behind")},
			amqp.Publishing{Body: []byte("lasting")})
	}
	// The condition is time itself, and a slow machine only adds to it.
	<-time.After(50 * time.Millisecond)
	c.drain(fetched, "fresh", "lasting")
	c.consume(consumed, noAck).expect("fresh", "lasting")
}

func TestExpirationZeroReachesAWaitingConsumer(t *testing.T) {
	t.Parallel()
	queue := newQueue(t)
	consumer := connect(t).consume(queue, manualAck)
	connect(t).publishMessages("", queue, amqp.Publishing{Expiration: "0", Body: []byte("now")})
	consumer.expect("now")
}
