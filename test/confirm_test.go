package test

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	wire "github.com/lepusmq/lepus/codec/wire091"
)

func TestOnlyAMandatoryUnroutableMessageIsReturned(t *testing.T) {
	t.Parallel()
	c := connect(t)
	exchange, returns := c.exchange("direct"), c.NotifyReturn(make(chan amqp.Return, 3))
	queue, body := c.boundQueue(exchange, "bound"), randomBytes(300_000)
	check(t, c.Publish(exchange, "bound", true, false, amqp.Publishing{Body: []byte("routed")}))
	check(t, c.Publish(exchange, "unbound", false, false, amqp.Publishing{Body: []byte("dropped")}))
	check(t, c.Publish(exchange, "unbound", true, false, amqp.Publishing{MessageId: "id", Body: body}))

	got := receive(t, "a return", returns)
	sameBytes(t, "body", got.Body, body)
	got.Body = nil
	equal(t, "return", got, amqp.Return{ReplyCode: 312, ReplyText: "NO_ROUTE", Exchange: exchange, RoutingKey: "unbound", MessageId: "id"})
	c.drain(queue, "routed")
}

func TestImmediateIsRefused(t *testing.T) {
	t.Parallel()
	c := connect(t)
	c.refused(c.Publish("", newQueue(t), false, true, amqp.Publishing{}), reply{540, "NOT_IMPLEMENTED - immediate=true"})
}

func TestConfirmsCountFromTheFirstSelect(t *testing.T) {
	t.Parallel()
	queue, r := newQueue(t), connectRaw(t)
	r.send(messageFrames(1, queue, "not counted"))
	for want := range uint64(3) {
		r.call(1, wire.ConfirmSelectOK, selectConfirms(1))
		equal(t, "confirmed tag", r.call(1, wire.BasicAck, messageFrames(1, queue, "counted")).LongLong(), want+1)
	}
}

// Messages go to no queue, one or all in turn, so their confirms fall due out of order.
func TestEachPublishIsConfirmedOnceAndAfterItsReturn(t *testing.T) {
	t.Parallel()
	const messages = 3000
	c := connect(t)
	exchange := c.exchange("direct")
	var queues []string
	for i := range 8 {
		queues = append(queues, c.boundQueue(exchange, "all", strconv.Itoa(i)))
	}
	keys := append(numbers(0, 7), "all", "none")
	keyOf := func(tag int) string { return keys[tag%len(keys)] }
	var frames [][]byte
	for tag := 1; tag <= messages; tag++ {
		frames = append(frames, publishFrame(1, exchange, keyOf(tag), true), contentFrames(1, noProperties, []byte(strconv.Itoa(tag))))
	}
	r := connectRaw(t)
	r.call(1, wire.ConfirmSelectOK, selectConfirms(1))
	sent := make(chan error, 1)
	go func() { sent <- r.write(frames...) }()

	confirmed, returned := map[int]bool{}, map[string]bool{}
	for len(confirmed) < messages {
		method, args := r.next().method()
		if method == wire.BasicReturn {
			_, body := r.content()
			equal(t, "returned twice", returned[string(body)], false)
			returned[string(body)] = true
			continue
		}
		equal(t, "method", method, wire.BasicAck)
		last, multiple := int(args.LongLong()), args.Bits().Has(0)
		if last < 1 || last > messages || confirmed[last] {
			t.Fatalf("confirm of %d, which is not pending", last)
		}
		for tag := last; tag == last || multiple && tag > 0; tag-- {
			if !confirmed[tag] && returned[strconv.Itoa(tag)] != (keyOf(tag) == "none") {
				t.Fatalf("message %d with key %q is confirmed; returned before: %t", tag, keyOf(tag), keyOf(tag) != "none")
			}
			confirmed[tag] = true
		}
	}
	check(t, <-sent)
	r.roundTrip(1)
	for _, queue := range queues {
		equal(t, "messages in a queue", c.counts(queue).Messages, 2*messages/len(keys))
	}
}

// An unroutable message is due at once, and its confirm must not cover the message before it.
func TestConfirmedMessageIsInAllItsQueues(t *testing.T) {
	t.Parallel()
	publisher := connect(t)
	exchange := publisher.exchange("direct")
	watchers := map[string]*client{}
	for range 8 {
		c := connect(t)
		queue := c.queue()
		c.bind(queue, exchange, "all")
		watchers[queue] = c
	}
	check(t, publisher.Confirm(false))
	for round := 1; round <= 50; round++ {
		confirm, err := publisher.PublishWithDeferredConfirm(exchange, "all", false, false, amqp.Publishing{})
		check(t, err)
		check(t, publisher.Publish(exchange, "none", false, false, amqp.Publishing{}))
		equal(t, "confirmed", confirm.Wait(), true)
		for queue, c := range watchers {
			equal(t, "messages in a queue", c.counts(queue).Messages, round)
		}
	}
}

func TestPublishThenCloseAtOnceLosesNothing(t *testing.T) {
	t.Parallel()
	bodies := numbers(1, 2000)
	for name, end := range map[string]func(r *raw){
		"channel.close":    func(r *raw) { r.call(1, wire.ChannelCloseOK, closeChannel(1)) },
		"connection.close": func(r *raw) { r.call(0, wire.ConnectionCloseOK, closeConnection()) },
		"channel error":    func(r *raw) { r.call(1, wire.ChannelClose, getFrame(1, "no such queue")) },
		"hang-up":          func(r *raw) { check(r.t, r.socket.Close()) },
	} {
		run(t, name, func(t *testing.T) {
			if mayLose := (departure[bool]{lepus: false, rabbitMQ: name == "hang-up"}); mayLose.want() {
				t.Skip("RabbitMQ may drop what it has not yet read from a closed socket")
			}
			queues, r := []string{newQueue(t), newQueue(t), newQueue(t)}, connectRaw(t)
			var frames [][]byte
			for _, body := range bodies {
				for _, queue := range queues {
					frames = append(frames, messageFrames(1, queue, body))
				}
			}
			r.send(frames...)
			end(r)
			for _, queue := range queues {
				connect(t).consume(queue, noAck).expect(bodies...)
			}
		})
	}
}
