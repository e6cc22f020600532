//go:build soak

package soak

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"time"

	mqtt5 "github.com/eclipse/paho.golang/paho"
	amqp "github.com/rabbitmq/amqp091-go"
)

// An errand is what a client does beside the flows, over and over. It checks its own messages,
// since they go with its connection. Whatever it makes must go too, however it ends.
type errand struct {
	name string
	run  func(*line)
}

func newErrands() []errand {
	return []errand{
		{"rejecting", rejectWhatWaits}, {"moving", moveWhatWaits}, {"binding", churnBindings}, {"policies", churnPolicies}, {"vhosts", churnVHost},
		{"replying", callAndReply}, {"retaining", retainInTurn()}, {"deaf", subscribeAndNeverRead}, {"watching", watchEverything},
	}
}

func rejectWhatWaits(l *line) {
	for ch := l.channel(amqpTCP); ; {
		d, found, err := ch.Get("rejecting", false)
		if check(err); !found {
			return
		}
		check(d.Reject(false))
	}
}

func moveWhatWaits(l *line) {
	l.ask(http.MethodPost, "queues/%2F/parked/move", `{"destination":"moved"}`)
}

// churnBindings taps the flows' exchanges, and so changes the tables that route them.
func churnBindings(l *line) {
	ch := l.channel(amqpTCP)
	queue := must(ch.QueueDeclare("", l.oneIn(2), false, true, false, amqp.Table{"x-max-priority": l.IntN(3)})).Name
	for range 20 {
		exchange := pick(l, "amq.direct", "amq.topic", "amq.match", "amq.fanout", "delay")
		key := pick(l, "classic", "quorum", "due", "#", "plant.*.heat", "plant.#.flow", fmt.Sprint("plant.", l.Int()))
		args := amqp.Table{"x-match": pick(l, "all", "any"), "flow": "priority", "noise": l.Int32()}
		check(ch.QueueBind(queue, key, exchange, false, args))
		if l.pause(20 * time.Millisecond); !l.oneIn(4) {
			check(ch.QueueUnbind(queue, key, exchange, args))
		}
	}
	if l.oneIn(2) {
		must(ch.QueuePurge(queue, false))
	}
}

// churnPolicies sets only what may lose nothing.
func churnPolicies(l *line) {
	if path := "policies/%2F/churn"; l.oneIn(3) {
		l.ask(http.MethodPut, path, `{"pattern":"^none$","definition":{"max-length":1}}`)
		l.ask(http.MethodDelete, path, "")
	} else {
		l.ask(http.MethodPut, path, `{"pattern":%q,"apply-to":"queues","definition":{%s}}`, pick(l, ".", "^[a-m]", "^(?!mqtt).*ed"),
			pick(l, `"queue-mode":"lazy"`, `"max-length":1000000`, `"message-ttl":3600000`, `"consumer-timeout":3600000`))
	}
}

// churnVHost deletes a virtual host that has a client and messages.
func churnVHost(l *line) {
	l.ask(http.MethodPut, "vhosts/churn", "{}")
	l.ask(http.MethodPut, "permissions/churn/guest", `{"configure":".*","write":".*","read":".*"}`)
	ch, kind := must(l.connect091(amqpTCP, "churn").Channel()), pick(l, "classic", "quorum", "stream")
	must(ch.QueueDeclare(kind, true, false, false, false, amqp.Table{"x-queue-type": kind}))
	for n := range uint32(20) {
		check(ch.Publish("", kind, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: bodyOf(kind, n)}))
	}
	l.consume(ch, kind, nil)
	l.ask(http.MethodDelete, "vhosts/churn", "")
	l.bye = nil
}

// callAndReply sends a request to an exclusive, auto-delete queue, and its answer by direct reply-to.
func callAndReply(l *line) {
	const replyTo = "amq.rabbitmq.reply-to"
	server, caller := l.channel(amqpSHM), l.channel(amqpTCP)
	queue := must(server.QueueDeclare("", false, true, true, false, nil)).Name
	requests, replies := l.consume(server, queue, nil), must(caller.Consume(replyTo, "", true, false, false, false, nil))
	for range 10 {
		body := bodyOf("call", l.Uint32())
		check(caller.Publish("", queue, false, false, amqp.Publishing{ReplyTo: replyTo, Body: body}))
		request := requests()
		check(server.Publish("", request.ReplyTo, false, false, amqp.Publishing{Body: request.Body}))
		if !bytes.Equal(receive(l, replies).Body, body) {
			check(errors.New("the reply is not the request"))
		}
	}
}

// retainInTurn finds the last retained message that was confirmed, or a later one, and replaces it.
func retainInTurn() func(*line) {
	var sent, confirmed uint32
	return func(l *line) {
		client, messages := l.connect5(mqttTCP, "")
		if confirmed > 0 {
			must(client.Subscribe(l, &mqtt5.Subscribe{Subscriptions: []mqtt5.SubscribeOptions{{Topic: "retained/+", QoS: byte(l.IntN(2))}}}))
			if number := must(numberOf("retained", receive(l, messages).Payload)); number < confirmed || number > sent {
				check(fmt.Errorf("%d is retained, though %d was confirmed and %d sent", number, confirmed, sent))
			}
		}
		sent++
		must(client.Publish(l, &mqtt5.Publish{Topic: "retained/last", QoS: 1, Retain: true, Payload: bodyOf("retained", sent)}))
		confirmed = sent
	}
}

func subscribeAndNeverRead(l *line) {
	c := l.connectSTOMP(pick(l, stompTCP, stompWS, stompWSS))
	check(c.send("SUBSCRIBE", nil, "id:0", "destination:/topic/#", "x-expires:1000", "ack:"+pick(l, "auto", "client")))
	l.pause(10 * time.Second)
	l.bye = nil
}

func watchEverything(l *line) {
	must(l.Fetch(http.MethodGet, pick(l,
		"/api/overview", "/api/queues", "/api/connections", "/api/channels", "/api/consumers", "/api/bindings", "/api/definitions",
		"/api/queues/%2F/lazy/peek?from=100", "/api/queues/%2F/stream/peek", "/metrics/per-object",
	), ""))
}

func pick[T any](l *line, among ...T) T { return among[l.IntN(len(among))] }
