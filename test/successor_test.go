package test

import (
	"testing"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
)

// An incumbent consumes the first two messages of a queue, settles neither, and returns how it leaves.
type incumbent func(t *testing.T, at *operator, queue string) (leave func())

func holdTwo(t *testing.T, at *operator, queue string) *client {
	c := at.guest()
	check(t, c.Qos(2, 0, false))
	c.consume(queue, manualAck).expect("1", "2")
	return c
}

func holdTwoOverSTOMP(at *operator, queue string) *stompClient {
	c := at.dialSTOMP().logIn("host:" + at.vhost)
	c.subscribe("s", "/amq/queue/"+queue, "ack:client-individual", "prefetch-count:2")
	c.expect("1", "2")
	return c
}

var incumbents = map[string]incumbent{
	"channel closes": func(t *testing.T, at *operator, queue string) func() {
		c := holdTwo(t, at, queue)
		return func() { check(t, c.Close()) }
	},
	"socket closes": func(t *testing.T, at *operator, queue string) func() {
		c := holdTwo(t, at, queue)
		return func() { check(t, c.socket.Close()) }
	},
	"link detaches": func(t *testing.T, at *operator, queue string) func() {
		r := at.as10("guest", "guest").receiverWith(addressOf(queue), amqp10.ReceiverOptions{Credit: -1})
		check(t, r.IssueCredit(2))
		r.expect("1", "2")
		return r.detach
	},
	"STOMP unsubscribes": func(_ *testing.T, at *operator, queue string) func() {
		c := holdTwoOverSTOMP(at, queue)
		return func() { c.call("UNSUBSCRIBE", "", "id:s") }
	},
	"STOMP disconnects": func(_ *testing.T, at *operator, queue string) func() { return holdTwoOverSTOMP(at, queue).disconnect },
}

// testSuccessors is given where the queue's owner, the incumbent and the successor connect.
func testSuccessors(t *testing.T, places func(*testing.T) [3]*operator) {
	for _, kind := range []string{"classic", "quorum"} {
		succeed := func(t *testing.T, start incumbent) consumer {
			at := places(t)
			owner := at[0].guest()
			queue := owner.queueWith(flags{durable: true}, amqp.Table{"x-queue-type": kind, "x-single-active-consumer": true})
			owner.publish("", queue, numbers(1, 4)...)
			leave := start(t, at[1], queue)
			next := at[2].guest().consume(queue, manualAck)
			leave()
			return next
		}
		for name, start := range incumbents {
			want := []string{"1*", "2*", "3", "4"}
			if isRabbitMQ && name == "STOMP unsubscribes" { // which requeues nothing there
				want = want[2:]
			}
			run(t, kind+"/"+name, func(t *testing.T) { succeed(t, start).expect(want...) })
		}
		// A cancel requeues nothing.
		run(t, kind+"/consumer is cancelled", func(t *testing.T) {
			var c *client
			next := succeed(t, func(t *testing.T, at *operator, queue string) func() {
				c = at.guest()
				check(t, c.Qos(2, 0, false))
				held := c.consume(queue, manualAck)
				held.expect("1", "2")
				return func() { check(t, c.Cancel(held.tag, false)) }
			})
			next.expect("3", "4")
			check(t, c.Close())
			next.expect("1*", "2*")
		})
	}
}

func TestASuccessorStartsWithWhatTheActiveConsumerLeft(t *testing.T) {
	t.Parallel()
	testSuccessors(t, func(t *testing.T) [3]*operator {
		o := operateEveryProtocol(t)
		return [3]*operator{o, o, o}
	})
}
