//go:build soak

package soak

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"

	amqp10 "github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"
	mqtt5 "github.com/eclipse/paho.golang/paho"
	mqtt3 "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/test/rig"
)

// prefetch is the most messages that any consumer has unacknowledged.
const prefetch = 32

// A producer connects, and returns a function that publishes. What that returns waits for the broker's answer.
type producer func(*line) func(body []byte) (taken func() bool)

// A consumer connects, and returns a function that waits for a message.
type consumer func(*line) func() delivery

type delivery struct {
	body         []byte
	ack, requeue func() error // the second is nil where there is no such thing
}

func (l *line) connect091(p port, vhost string) *amqp.Connection {
	conn := must(amqp.Open(l.dial(p), amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: "guest", Password: "guest"}}, Vhost: vhost}))
	l.bye = conn.Close
	return conn
}

func (l *line) channel(p port) *amqp.Channel { return must(l.connect091(p, "/").Channel()) }

// publish091 sends persistent messages, as changed by a function that may be nil.
func publish091(p port, exchange, key string, change func(l *line, key *string, m *amqp.Publishing)) producer {
	return func(l *line) func([]byte) func() bool {
		ch := l.channel(p)
		check(ch.Confirm(false))
		return func(body []byte) func() bool {
			key, m := key, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}
			if change != nil {
				change(l, &key, &m)
			}
			confirmation := must(ch.PublishWithDeferredConfirm(exchange, key, false, false, m))
			return func() bool {
				taken := must(confirmation.WaitContext(l))
				if !taken {
					check(ch.Qos(0, 0, false)) // the library also says so when its connection is lost
				}
				return taken
			}
		}
	}
}

// transact091 rolls some batches back.
func transact091(p port, exchange string) producer {
	return func(l *line) func([]byte) func() bool {
		ch, open, commits := l.channel(p), false, false
		check(ch.Tx())
		return func(body []byte) func() bool {
			check(ch.Publish(exchange, "", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}))
			open, commits = true, !l.oneIn(4)
			return func() bool {
				if open && commits {
					check(ch.TxCommit())
				} else if open {
					check(ch.TxRollback())
				}
				open = false
				return commits
			}
		}
	}
}

func (l *line) consume(ch *amqp.Channel, queue string, args amqp.Table) func() amqp.Delivery {
	check(ch.Qos(prefetch, 0, false))
	deliveries := must(ch.Consume(queue, "", false, false, false, false, args))
	return func() amqp.Delivery { return receive(l, deliveries) }
}

func consume091(p port, queue string) consumer {
	return func(l *line) func() delivery {
		next := l.consume(l.channel(p), queue, nil)
		return func() delivery {
			d := next()
			return delivery{d.Body, func() error { return d.Ack(false) }, func() error { return d.Reject(true) }}
		}
	}
}

// read091 goes on in a stream where it left off.
func read091(p port, stream string) consumer {
	var offset int64
	return func(l *line) func() delivery {
		next := l.consume(l.channel(p), stream, amqp.Table{"x-stream-offset": offset})
		return func() delivery {
			d := next()
			offset = d.Headers["x-stream-offset"].(int64) + 1
			return delivery{body: d.Body, ack: func() error { return d.Ack(false) }}
		}
	}
}

func (l *line) connect10(p port) *amqp10.Conn {
	return must(amqp10.NewConn(l, l.dial(p), &amqp10.ConnOptions{SASLType: amqp10.SASLTypePlain("guest", "guest")}))
}

func (l *line) session(p port) *amqp10.Session {
	conn := l.connect10(p)
	session := must(conn.NewSession(l, nil))
	l.bye = func() error { return errors.Join(session.Close(l), conn.Close()) }
	return session
}

func publish10(p port, address string) producer {
	return func(l *line) func([]byte) func() bool {
		sender := must(l.session(p).NewSender(l, address, nil))
		return func(body []byte) func() bool {
			receipt := must(sender.SendWithReceipt(l, &amqp10.Message{Header: &amqp10.MessageHeader{Durable: true}, Data: [][]byte{body}}, nil))
			return func() bool {
				_, accepted := must(receipt.Wait(l)).(*amqp10.StateAccepted)
				return accepted
			}
		}
	}
}

func consume10(p port, queue string) consumer {
	return func(l *line) func() delivery {
		receiver := must(l.session(p).NewReceiver(l, "/queues/"+queue, &amqp10.ReceiverOptions{Credit: prefetch}))
		return func() delivery {
			m := must(receiver.Receive(l, nil))
			return delivery{m.GetData(), func() error { return receiver.AcceptMessage(l, m) }, func() error { return receiver.ReleaseMessage(l, m) }}
		}
	}
}

// connect3 keeps the session if it has an identifier. MQTT has no farewell that is answered, so its clients always vanish.
func (l *line) connect3(p port, id string) (mqtt3.Client, <-chan mqtt3.Message) {
	conn, arrived := l.dial(p), make(chan mqtt3.Message, 2*prefetch)
	client := mqtt3.NewClient(mqtt3.NewClientOptions().AddBroker("localhost:0").SetProtocolVersion(4).SetClientID(id).SetCleanSession(id == "").
		SetCustomOpenConnectionFn(func(*url.URL, mqtt3.ClientOptions) (net.Conn, error) { return conn, nil }).
		SetAutoReconnect(false).SetAutoAckDisabled(true).SetKeepAlive(0).
		SetDefaultPublishHandler(func(_ mqtt3.Client, m mqtt3.Message) { arrived <- m }).
		SetConnectionLostHandler(func(_ mqtt3.Client, err error) { l.cut(err) }))
	l.await3(client.Connect())
	return client, arrived
}

func (l *line) await3(token mqtt3.Token) {
	select {
	case <-token.Done():
		check(token.Error())
	case <-l.Done():
		check(l.Err())
	}
}

func publish3(p port, topic string, qos byte) producer {
	return func(l *line) func([]byte) func() bool {
		client, _ := l.connect3(p, "")
		return func(body []byte) func() bool {
			token := client.Publish(topic, qos, false, body)
			return func() bool { l.await3(token); return true }
		}
	}
}

func consume3(p port, id, filter string, qos byte) consumer {
	return func(l *line) func() delivery {
		client, messages := l.connect3(p, id)
		l.await3(client.Subscribe(filter, qos, nil))
		return func() delivery {
			m := receive(l, messages)
			return delivery{body: m.Payload(), ack: func() error { m.Ack(); return nil }}
		}
	}
}

// connect5 is like connect3, and leaves a will.
func (l *line) connect5(p port, id string) (*mqtt5.Client, <-chan *mqtt5.Publish) {
	arrived := make(chan *mqtt5.Publish, 2*prefetch)
	client := mqtt5.NewClient(mqtt5.ClientConfig{
		Conn: packets.NewThreadSafeConn(l.dial(p)), PacketTimeout: rig.Patience, EnableManualAcknowledgment: true,
		OnPublishReceived: []func(mqtt5.PublishReceived) (bool, error){func(r mqtt5.PublishReceived) (bool, error) { arrived <- r.Packet; return true, nil }},
	})
	connect := &mqtt5.Connect{ClientID: id, CleanStart: id == "", WillMessage: &mqtt5.WillMessage{Topic: "wills", QoS: 1}}
	if id != "" {
		connect.Properties = &mqtt5.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}
	}
	must(client.Connect(l, connect))
	go func() { <-client.Done(); l.cut(io.EOF) }() // or a request would wait for the session to be resumed
	return client, arrived
}

func publish5(p port, topic string, qos byte) producer {
	return func(l *line) func([]byte) func() bool {
		client, _ := l.connect5(p, "")
		return func(body []byte) func() bool {
			must(client.Publish(l, &mqtt5.Publish{Topic: topic, QoS: qos, Payload: body}))
			return func() bool { return true }
		}
	}
}

func consume5(p port, id, filter string) consumer {
	return func(l *line) func() delivery {
		client, messages := l.connect5(p, id)
		must(client.Subscribe(l, &mqtt5.Subscribe{Subscriptions: []mqtt5.SubscribeOptions{{Topic: filter, QoS: 1}}}))
		return func() delivery {
			m := receive(l, messages)
			return delivery{body: m.Payload, ack: func() error { return client.Ack(m) }}
		}
	}
}

// A stomp is a client of STOMP 1.2, whose headers are those of MIME.
type stomp struct {
	net.Conn
	in *textproto.Reader
}

func (l *line) connectSTOMP(p port) stomp {
	conn := l.dial(p)
	c := stomp{conn, textproto.NewReader(bufio.NewReader(conn))}
	check(c.send("CONNECT", nil, "accept-version:1.2"))
	c.await("CONNECTED")
	l.bye = func() error {
		check(c.send("DISCONNECT", nil, "receipt:bye"))
		c.await("RECEIPT")
		return nil
	}
	return c
}

func (c stomp) send(command string, body []byte, headers ...string) error {
	_, err := fmt.Fprintf(c, "%s\n%s\ncontent-length:%d\n\n%s\x00", command, strings.Join(headers, "\n"), len(body), body)
	return err
}

// await passes over other frames, but for an error.
func (c stomp) await(want string) (textproto.MIMEHeader, []byte) {
	for {
		command := must(c.in.ReadLine())
		if command == "" {
			continue
		}
		headers := must(c.in.ReadMIMEHeader())
		size, _ := strconv.Atoi(headers.Get("content-length")) // there is none without a body
		body := make([]byte, size+1)
		if must(io.ReadFull(c.in.R, body)); command == want {
			return headers, body[:size]
		} else if command == "ERROR" {
			check(fmt.Errorf("%s: %s", headers.Get("message"), body[:size]))
		}
	}
}

func publishSTOMP(p port, destination string) producer {
	return func(l *line) func([]byte) func() bool {
		c := l.connectSTOMP(p)
		return func(body []byte) func() bool {
			check(c.send("SEND", body, "destination:"+destination, "persistent:true", "receipt:sent"))
			return func() bool { c.await("RECEIPT"); return true }
		}
	}
}

func consumeSTOMP(p port, queue string) consumer {
	return func(l *line) func() delivery {
		c := l.connectSTOMP(p)
		check(c.send("SUBSCRIBE", nil, "id:0", "destination:/amq/queue/"+queue, "ack:client-individual", fmt.Sprint("prefetch-count:", prefetch)))
		return func() delivery {
			headers, body := c.await("MESSAGE")
			id := "id:" + headers.Get("ack")
			return delivery{body, func() error { return c.send("ACK", nil, id) }, func() error { return c.send("NACK", nil, id) }}
		}
	}
}

func (l *line) ask(method, path, format string, args ...any) {
	check(l.Ask(method, path, fmt.Sprintf(format, args...), nil))
}

func publishHTTP(queue string) producer {
	const request = `{"routing_key":%q,"properties":{"delivery_mode":2},"payload_encoding":"base64","payload":"%s"}`
	return func(l *line) func([]byte) func() bool {
		return func(body []byte) func() bool {
			var answer struct{ Routed bool }
			check(l.Ask(http.MethodPost, "exchanges/%2F/amq.default/publish", fmt.Sprintf(request, queue, base64.StdEncoding.EncodeToString(body)), &answer))
			return func() bool { return answer.Routed }
		}
	}
}
