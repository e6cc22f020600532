package test

import (
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
)

// An incumbent consumes the first two messages of a queue, settles neither, and returns how it leaves.
type incumbent func(t *testing.T, at site, queue string) (leave func())

func holdTwo(t *testing.T, at site, queue string) *client {
	c := at.connect()
	check(t, c.Qos(2, 0, false))
	c.consume(queue, manualAck).expect("1", "2")
	return c
}

func holdTwoOverSTOMP(at site, queue string) *stompClient {
	c := at.operator().dialSTOMP().logIn()
	c.subscribe("s", "/amq/queue/"+queue, "ack:client-individual", "prefetch-count:2")
	c.expect("1", "2")
	return c
}

var incumbents = map[string]incumbent{
	"channel closes": func(t *testing.T, at site, queue string) func() {
		c := holdTwo(t, at, queue)
		return func() { check(t, c.Close()) }
	},
	"socket closes": func(t *testing.T, at site, queue string) func() {
		c := holdTwo(t, at, queue)
		return func() { check(t, c.socket.Close()) }
	},
	"link detaches": func(t *testing.T, at site, queue string) func() {
		r := at.operator().as10("guest", "guest").receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: -1})
		check(t, r.IssueCredit(2))
		r.expect("1", "2")
		return r.detach
	},
	"STOMP unsubscribes": func(_ *testing.T, at site, queue string) func() {
		c := holdTwoOverSTOMP(at, queue)
		return func() { c.call("UNSUBSCRIBE", "", "id:s") }
	},
	"STOMP disconnects": func(_ *testing.T, at site, queue string) func() { return holdTwoOverSTOMP(at, queue).disconnect },
}

func testSuccessors(t *testing.T, sites []site) {
	for _, kind := range []string{"classic", "quorum"} {
		for name, start := range incumbents {
			run(t, kind+"/"+name, func(t *testing.T) {
				owner, successor := sites[0].in(t).connect(), sites[2].in(t).connect()
				queue := owner.queueWith(flags{durable: true}, amqp.Table{"x-queue-type": kind, "x-single-active-consumer": true})
				owner.publish("", queue, numbers(1, 4)...)
				leave := start(t, sites[1].in(t), queue)
				next := successor.consume(queue, manualAck)
				leave()
				next.expect("1*", "2*", "3", "4")
			})
		}
	}
}
