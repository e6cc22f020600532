package test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Which queue a key hashes to differs between lepus and RabbitMQ, so no test here names it.

const consistentHash = "x-consistent-hash"

// A hashRing is a consistent-hash exchange and its queues.
type hashRing struct {
	*client
	exchange string
	queues   []string
}

func newHashRing(c *client, args amqp.Table, weights ...string) *hashRing {
	c.t.Helper()
	ring := &hashRing{client: c, exchange: c.exchangeWith(consistentHash, flags{durable: true}, args)}
	for _, weight := range weights {
		ring.add(weight)
	}
	return ring
}

func (r *hashRing) add(weight string) string {
	r.t.Helper()
	queue := durableKind.queueOn(r.client)
	r.bind(queue, r.exchange, weight)
	r.queues = append(r.queues, queue)
	return queue
}

// A stamper makes the nth of some messages that differ in one respect.
type stamper func(n int, message *amqp.Publishing) (key string)

func byKey(n int, _ *amqp.Publishing) string { return strconv.Itoa(n) }

// homes publishes that many messages, and returns the one queue that each reaches.
func (r *hashRing) homes(count int, stamp stamper) []string {
	r.t.Helper()
	for n := range count {
		message := amqp.Publishing{Body: []byte(strconv.Itoa(n))}
		check(r.t, r.Publish(r.exchange, stamp(n, &message), false, false, message))
	}
	homes, found := make([]string, count), 0
	for _, queue := range r.queues {
		r.publish("", queue, "end")
		consumer := r.consume(queue, noAck)
		for d := consumer.next(); label(d) != "end"; d = consumer.next() {
			n, err := strconv.Atoi(label(d))
			check(r.t, err)
			equal(r.t, "another queue with the same message", homes[n], "")
			homes[n] = queue
			found++
		}
		check(r.t, r.Cancel(consumer.tag, false))
	}
	equal(r.t, "messages routed", found, count)
	return homes
}

func shares(homes []string) map[string]int {
	counts := map[string]int{}
	for _, queue := range homes {
		counts[queue]++
	}
	return counts
}

func TestConsistentHashSharesKeysByWeight(t *testing.T) {
	t.Parallel()
	ring := newHashRing(connect(t), nil, "10", "20", "50")
	homes := ring.homes(4000, byKey)
	for i, want := range []int{500, 1000, 2500} {
		// The margin is at least six standard deviations.
		if got := shares(homes)[ring.queues[i]]; got < want-200 || got > want+200 {
			t.Errorf("queue %d got %d keys, want about %d", i, got, want)
		}
	}
	ring.client = connect(t)
	equal(t, "queues on another connection", ring.homes(200, byKey), homes[:200])
}

func TestNewQueueTakesKeysOnlyForItselfAndGivesThemBack(t *testing.T) {
	t.Parallel()
	ring := newHashRing(connect(t), nil, "1", "1", "1")
	before := ring.homes(400, byKey)
	added := ring.add("1")
	after := ring.homes(400, byKey)
	for n := range before {
		if after[n] != added {
			equal(t, fmt.Sprint("queue of key ", n), after[n], before[n])
		}
	}
	equal(t, "queues in use", len(shares(after)), 4)
	check(t, ring.QueueUnbind(added, "1", ring.exchange, nil))
	equal(t, "queues after the unbind", ring.homes(400, byKey), before)

	check(t, errorOf(ring.QueueDelete(ring.queues[0], false, false, false)))
	ring.queues = ring.queues[1:]
	equal(t, "queues in use after a delete", len(shares(ring.homes(400, byKey))), 2)
}

func TestConsistentHashMayReadAHeaderOrPropertyInstead(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		args amqp.Table
		set  func(m *amqp.Publishing, n int)
	}{
		"text header":    {amqp.Table{"hash-header": "user"}, func(m *amqp.Publishing, n int) { m.Headers = amqp.Table{"user": fmt.Sprint(n)} }},
		"integer header": {amqp.Table{"hash-header": "x-user"}, func(m *amqp.Publishing, n int) { m.Headers = amqp.Table{"x-user": n} }},
		"message_id":     {amqp.Table{"hash-property": "message_id"}, func(m *amqp.Publishing, n int) { m.MessageId = fmt.Sprint(n) }},
		"correlation_id": {amqp.Table{"hash-property": "correlation_id"}, func(m *amqp.Publishing, n int) { m.CorrelationId = fmt.Sprint(n) }},
		"timestamp":      {amqp.Table{"hash-property": "timestamp"}, func(m *amqp.Publishing, n int) { m.Timestamp = time.Unix(int64(n+1), 0) }},
	} {
		run(t, name, func(t *testing.T) {
			ring := newHashRing(connect(t), test.args, "1", "1", "1")
			homes := ring.homes(200, func(n int, m *amqp.Publishing) string {
				test.set(m, n%100)
				return byKey(n, m)
			})
			equal(t, "queues of the same values under other keys", homes[100:], homes[:100])
			equal(t, "queues in use", len(shares(homes)), 3)
			equal(t, "queues in use when the value is missing", len(shares(ring.homes(50, byKey))), 1)
		})
	}
}

func TestConsistentHashWithoutBindingsRoutesNothing(t *testing.T) {
	t.Parallel()
	ring := newHashRing(connect(t), nil)
	equal(t, "returned", ring.returns(ring.exchange, "key", persistent("lost")), true)
}

func TestConsistentHashMayFeedAnExchange(t *testing.T) {
	t.Parallel()
	ring := newHashRing(connect(t), nil)
	next := ring.client.exchange("direct")
	ring.bindExchange(next, ring.exchange, "1")
	queue := ring.boundQueue(next, "key")
	ring.publish(ring.exchange, "key", "passed on")
	ring.drain(queue, "passed on")
}

func TestConsistentHashMisuseIsRefused(t *testing.T) {
	t.Parallel()
	for text, args := range map[string]amqp.Table{
		"Unsupported property: app_id":                         {"hash-property": "app_id"},
		"hash-header and hash-property are mutually exclusive": {"hash-property": "message_id", "hash-header": "user"},
	} {
		c := connect(t)
		c.refused(c.declareExchange(newName(t), consistentHash, flags{}, args), precondition("%s", text))
	}
	for weight, text := range map[string]string{
		"0":     "The binding key must be greater than 0",
		"-1":    "The binding key must be greater than 0",
		"heavy": `The binding key must be an integer: <<"heavy">>`,
		"":      "The binding key must be an integer: <<>>",
	} {
		ring := newHashRing(connect(t), nil)
		ring.refused(ring.QueueBind(ring.queue(), weight, ring.exchange, false, nil), precondition("%s", text))
	}
}
