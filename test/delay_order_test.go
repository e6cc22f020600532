package test

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/test/clustertest"
)

// A client cannot see when its message arrived, only that it was between the publish before it and its confirm.
func TestAReplicatedDelayKeepsTheOrderOfMoreMessagesThanFitInMemory(t *testing.T) {
	if t.Parallel(); isExternal {
		t.Skip("needs brokers of its own")
	}
	const batches, batch = 20, 100
	at := site{t, clustertest.Start(t, 3, settings{"cluster.link_timeout": "20000", "store.memory_budget": "64KB"})[0]}
	at.awaitRunning(3)
	c := at.connect()
	exchange := c.exchangeWith("x-delayed-message", flags{durable: true}, amqp.Table{"x-delayed-type": "fanout"})
	queue := c.queueWith(flags{durable: true}, nil)
	check(t, c.QueueBind(queue, "", exchange, false, nil))
	check(t, c.Confirm(false))

	var earliest, latest []time.Time
	random, before := rand.New(rand.NewPCG(1, 0)), time.Now()
	for range batches {
		var delays []time.Duration
		var confirms []*amqp.DeferredConfirmation
		sent := time.Now()
		for i := range batch {
			ms := 2000 + random.IntN(500)
			confirm, err := c.PublishWithDeferredConfirm(exchange, "", false, false, amqp.Publishing{
				Headers: amqp.Table{"x-delay": ms}, MessageId: strconv.Itoa(len(latest) + i), Body: make([]byte, 1000), DeliveryMode: amqp.Persistent,
			})
			check(t, err)
			delays, confirms = append(delays, time.Duration(ms)*time.Millisecond), append(confirms, confirm)
		}
		for i, confirm := range confirms {
			equal(t, "confirmed", confirm.Wait(), true)
			earliest, latest = append(earliest, before.Add(delays[i])), append(latest, time.Now().Add(delays[i]))
		}
		before = sent
	}

	deliveries, seen, passed := c.consume(queue, noAck), map[int]bool{}, time.Time{}
	for range latest {
		id, err := strconv.Atoi(deliveries.next().MessageId)
		if check(t, err); seen[id] || latest[id].Before(passed) {
			t.Fatalf("message %d comes twice, or after one that was due %v later", id, passed.Sub(latest[id]))
		}
		if seen[id] = true; earliest[id].After(passed) {
			passed = earliest[id]
		}
	}
}
