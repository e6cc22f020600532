package test

import (
	"fmt"
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestSTOMPAckModes(t *testing.T) {
	t.Parallel()
	for mode, left := range map[string][]string{"auto": nil, "client": {"3*"}, "client-individual": {"1*", "3*"}} {
		run(t, mode, func(t *testing.T) {
			c, queue := connectSTOMP(t), newQueue(t, numbers(1, 3)...)
			c.subscribe("s", "/amq/queue/"+queue, "ack:"+mode)
			second := c.expect(numbers(1, 3)...)[1]
			if _, has := second.headers["ack"]; has != (mode != "auto") {
				t.Fatalf("headers: %v", second.headers)
			} else if has {
				c.settle("ACK", second)
			}
			c.disconnect()
			other := connect(t)
			other.awaitReady(queue, len(left))
			other.drain(queue, left...)
		})
	}
}

func TestSTOMPCumulativeAckSparesOtherSubscriptions(t *testing.T) {
	t.Parallel()
	c, first, second, other := connectSTOMP(t), newQueue(t, "1"), newQueue(t, "2"), connect(t)
	c.subscribe("a", "/amq/queue/"+first, "ack:client")
	c.expect("1")
	c.subscribe("b", "/amq/queue/"+second, "ack:client")
	c.settle("ACK", c.expect("2")[0])
	c.disconnect()
	other.drain(first, departure[[]string]{[]string{"1*"}, nil}.want()...)
	other.drain(second)
}

func TestSTOMPNackRequeuesUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	c, other, dead := connectSTOMP(t), connect(t), newQueue(t)
	queue := "/queue/" + newName(t)
	c.subscribe("s", queue, "ack:client-individual", "prefetch-count:1", "x-dead-letter-exchange:", "x-dead-letter-routing-key:"+dead)
	c.send(queue, "1", "2")
	c.settle("NACK", c.expect("1")[0])
	c.settle("NACK", c.expect("1*")[0], "requeue:false")
	last := c.expect("2")[0]
	other.consume(dead, noAck).expect("1")
	c.settle("ACK", last)
	c.write("ACK", "", "id:"+last.headers["ack"])
	c.ended("precondition_failed", "PRECONDITION_FAILED - unknown delivery tag 3")
}

func TestSTOMPUnsubscribeReturnsWhatWasNotAcknowledged(t *testing.T) {
	t.Parallel()
	c, queue := connectSTOMP(t), newQueue(t, "1")
	c.subscribe("s", "/amq/queue/"+queue, "ack:client")
	id := c.expect("1")[0].headers["ack"]
	c.call("UNSUBSCRIBE", "", "id:s")
	connect(t).drain(queue, departure[[]string]{[]string{"1*"}, nil}.want()...)
	c.write("ACK", "", "id:"+id)
	equal(t, "error", c.refusal(), stompError{"Subscription not found", fmt.Sprintf("Message with id %q has no subscription", id)})
}

func TestSTOMPTellsOfADeletedQueue(t *testing.T) {
	t.Parallel()
	c, queue := connectSTOMP(t), newName(t)
	c.subscribe("s", "/queue/"+queue)
	check(t, errorOf(connect(t).QueueDelete(queue, false, false, false)))
	f := c.await("ERROR")
	equal(t, "error", []string{f.headers["message"], f.headers["subscription"], f.body},
		[]string{"Server cancelled subscription", "s", "The server has canceled a subscription.\nNo more messages will be delivered for \"id='s'\".\n"})
	c.send("/queue/"+queue, "again")
	equal(t, "the queue is declared anew", connect(t).hasQueue(queue), departure[bool]{true, false}.want())
}

func TestSTOMPTransactionsHoldBackSendsAndAreRoutedAtTheCommit(t *testing.T) {
	t.Parallel()
	c, topic := connectSTOMP(t), "/topic/"+newName(t)
	for _, name := range []string{"kept", "dropped", "left open"} {
		c.call("BEGIN", "", "transaction:"+name)
		c.write("SEND", name, "destination:"+topic, "transaction:"+name, "receipt:"+name)
	}
	c.subscribe("s", topic)
	c.send(topic, "outside")
	c.call("ABORT", "", "transaction:dropped")
	c.write("COMMIT", "", "transaction:kept")
	equal(t, "receipt", c.await("RECEIPT").headers["receipt-id"], "kept")
	c.send(topic, "last")
	c.expect("outside", "kept", "last")
	c.write("COMMIT", "", "transaction:kept")
	equal(t, "a second commit", c.refusal().message, "Bad transaction")
}

func TestSTOMPTransactionsHoldBackAcks(t *testing.T) {
	t.Parallel()
	for _, end := range []string{"COMMIT", "ABORT", "DISCONNECT"} {
		run(t, end, func(t *testing.T) {
			c, queue, other := connectSTOMP(t), newQueue(t, numbers(1, 4)...), connect(t)
			c.subscribe("s", "/amq/queue/"+queue, "ack:client")
			messages, left := c.expect(numbers(1, 4)...), []string{"1*", "2*", "3*", "4*"}
			c.call("BEGIN", "", "transaction:t")
			c.settle("ACK", messages[0], "transaction:t")
			c.settle("ACK", messages[2], "transaction:t")
			switch end {
			case "COMMIT":
				c.call("UNSUBSCRIBE", "", "id:s")
				c.call(end, "", "transaction:t")
				left = left[3:]
			case "ABORT":
				c.call(end, "", "transaction:t")
				c.settle("ACK", messages[1])
				left = left[2:]
			}
			c.disconnect()
			other.awaitReady(queue, len(left))
			other.drain(queue, left...)
		})
	}
}

func TestSTOMPReceiptsKeepTheOrderOfTheirFrames(t *testing.T) {
	t.Parallel()
	if isRabbitMQ {
		t.Skip("RabbitMQ's receipts overtake those of a SEND")
	}
	c, other := connectSTOMP(t), connect(t)
	queue, text, count := other.queueWith(flags{durable: true}, nil), "", 200
	for i := range count {
		receipt := "receipt:" + strconv.Itoa(i)
		text += []string{
			stompText("SEND", "logged", "destination:/amq/queue/"+queue, "persistent:true", receipt),
			stompText("SEND", "nowhere", "destination:/topic/"+queue, receipt),
			stompText("BEGIN", "", "transaction:"+receipt, receipt),
			stompText("SEND", "not logged", "destination:/amq/queue/"+queue, receipt),
		}[i%4]
	}
	c.writeText(text + stompText("DISCONNECT", "", "receipt:"+strconv.Itoa(count)))
	for _, want := range numbers(0, count) {
		equal(t, "receipt", c.await("RECEIPT").headers["receipt-id"], want)
	}
	c.await("closed")
	equal(t, "messages", other.counts(queue).Messages, count/2)
}

func TestSTOMPGivesNoReceiptForAMessageThatAQueueRefuses(t *testing.T) {
	t.Parallel()
	if isRabbitMQ {
		t.Skip("RabbitMQ has no answer for it")
	}
	c, queue := connectSTOMP(t), connect(t).queueWith(flags{}, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	to := "destination:/amq/queue/" + queue
	c.writeText(stompText("SEND", "1", to, "receipt:1") + stompText("SEND", "2", to, "receipt:2") + stompText("BEGIN", "", "transaction:t", "receipt:3") +
		stompText("SEND", "4", to, "transaction:t") + stompText("COMMIT", "", "transaction:t", "receipt:4"))
	for i, want := range []string{"RECEIPT", "ERROR", "RECEIPT", "ERROR"} {
		equal(t, want, c.await(want).headers["receipt-id"], strconv.Itoa(i+1))
	}
	connect(t).drain(queue, "1")
}

func TestSTOMPGivesNoReceiptThatWouldCoverARefusedMessage(t *testing.T) {
	t.Parallel()
	if isRabbitMQ {
		t.Skip("RabbitMQ says nothing of a refusal")
	}
	c, other := connectSTOMP(t), connect(t)
	full := "destination:/amq/queue/" + other.queueWith(flags{}, amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"})
	roomy, lost := "destination:/amq/queue/"+newQueue(t), stompText("SEND", "", full, "persistent:true")
	c.writeText(lost + stompText("SEND", "", roomy, "receipt:1") + stompText("SEND", "", roomy, "receipt:2") +
		stompText("SEND", "transient, and so not covered", full) + stompText("SEND", "", roomy, "receipt:3") +
		lost + stompText("DISCONNECT", "", "receipt:4"))
	for i, want := range []string{"ERROR", "RECEIPT", "RECEIPT", "ERROR"} {
		equal(t, want, c.await(want).headers["receipt-id"], strconv.Itoa(i+1))
	}
}

func TestSTOMPReadsStreamsAndQuorumQueues(t *testing.T) {
	t.Parallel()
	c, stream, quorum := connectSTOMP(t), "/queue/"+newName(t), "/queue/"+newName(t)
	for _, body := range numbers(0, 2) {
		c.call("SEND", body, "destination:"+stream, "x-queue-type:stream")
	}
	c.subscribe("s", stream, "ack:client", "prefetch-count:10", "x-stream-offset:offset=1")
	equal(t, "offset", c.expect("1", "2")[1].headers["x-stream-offset"], "2")

	c.subscribe("q", quorum, "ack:client-individual", "x-queue-type:quorum")
	c.send(quorum, "again")
	c.settle("NACK", c.expect("again")[0])
	equal(t, "count", c.expect("again*")[0].headers["x-delivery-count"], "1")
}
