package test

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	amqp10 "github.com/Azure/go-amqp"

	wire "github.com/lepusmq/lepus/codec/wire091"
)

// These are about many clients that each keep to their own limits. test/soak measures the memory.

// stall has a client announce a message that takes all the room of a broker with 4 GiB, and send none of it.
func stall(t *testing.T, broker ownBroker) *raw {
	r := rawOver(t, broker.dial("tcp"))
	r.handshake(usualTuning, nil)
	r.call(2, wire.ChannelOpenOK, openChannel(2))
	r.send(publishFrame(2, "", "", false), headerFrame(2, 512<<20, noProperties))
	r.roundTrip(1)
	return r
}

func TestLargeMessageWaitsForRoomUntilAStalledOneIsDropped(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup // since each waits, more run at once than -parallel allows
	body := strings.Repeat("x", 1<<20)
	for protocol, publish := range map[string]func(*testing.T, ownBroker){
		"0-9-1": func(t *testing.T, b ownBroker) {
			r := rawOver(t, b.dial("tcp"))
			r.handshake(usualTuning, nil)
			r.call(1, wire.ConfirmSelectOK, selectConfirms(1))
			r.call(1, wire.BasicAck, messageFrames(1, "", body))
		},
		"1.0": func(t *testing.T, b ownBroker) {
			conn, err := amqp10.NewConn(t.Context(), b.dial("tcp"), &amqp10.ConnOptions{SASLType: amqp10.SASLTypeAnonymous()})
			check(t, err)
			defer conn.Close()
			session, err := conn.NewSession(t.Context(), nil)
			check(t, err)
			sender, err := session.NewSender(t.Context(), "/queue/large", nil)
			check(t, err)
			check(t, sender.Send(t.Context(), amqp10.NewMessage([]byte(body)), nil))
		},
		"MQTT": func(t *testing.T, b ownBroker) {
			d := &device{t: t, socket: dialAddress(t, "tcp", b.AddrsOf("mqtt")[0].String())}
			d.open(&mqttConnect{ProtocolName: "MQTT", ProtocolVersion: 5, CleanStart: true, Properties: &mqttProperties{}})
			d.send(&mqttPublish{Topic: "large", QoS: 1, PacketID: 1, Payload: []byte(body), Properties: &mqttProperties{}})
			check(t, errorOf(d.read()))
		},
		"STOMP": func(_ *testing.T, b ownBroker) {
			b.dialSTOMP().logIn().call("SEND", body, "destination:/queue/large", fmt.Sprint("content-length:", len(body)))
		},
		"STOMP without a length": func(_ *testing.T, b ownBroker) { b.dialSTOMP().logIn().send("/queue/large", body) },
	} {
		all.Go(func() {
			t.Run(protocol, func(t *testing.T) {
				broker := startOwnBroker(t, everyProtocol(settings{
					"total_memory_available_override_value": "4GiB", "max_message_size": "512MB", "handshake_timeout": "2000",
				}))
				stalled := stall(t, broker)
				publish(t, broker)
				equal(t, "ending", stalled.ending(), silence)
			})
		})
	}
	all.Wait()
}

func TestChannelsAndConnectionsHaveAShareOfTheMemory(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, settings{"total_memory_available_override_value": "3MiB"})
	for range 2 { // what is refused is given back
		r := rawOver(t, broker.dial("tcp"))
		r.handshake(usualTuning, nil)
		for n := uint16(2); n <= 1020; n++ {
			r.call(n, wire.ChannelOpenOK, openChannel(n))
		}
		other := rawOver(t, broker.dial("tcp"))
		other.logIn(nil)
		other.send(tuneOK(usualTuning), openVhost("/"))
		equal(t, "ending", other.ending(), reply{530, "NOT_ALLOWED - the broker has too little memory for another connection"})
		r.send(openChannel(1021))
		equal(t, "ending", r.ending(), reply{530, "NOT_ALLOWED - the broker has too little memory for another channel"})
	}
}

func TestUnfinishedFramesOfStrangersAreShedBeforeThoseOfClients(t *testing.T) {
	t.Parallel()
	broker := startOwnBroker(t, settings{"total_memory_available_override_value": "64MiB", "tuning.cores": "1", "handshake_timeout": "3600000"})
	client, request := rawOver(t, broker.dial("tcp")), qos(1)
	client.handshake(usualTuning, nil)
	client.send(request[:5])
	frame := framed(wire.FrameMethod, 0, make([]byte, defaultFrameMax-100))
	shed := make(chan net.Conn, 80) // with more than the 8 MiB of a loop
	for range cap(shed) {
		stranger := rawOver(t, broker.dial("tcp"))
		stranger.greet()
		_ = stranger.write(frame[:len(frame)-1]) // it may be shed already
		go func() {
			if _, err := stranger.socket.Read(make([]byte, 1)); isHangUp(err) {
				shed <- stranger.socket
			}
		}()
	}
	eventually(t, "a stranger is shed", func() bool { return len(shed) > 0 }, true)
	client.call(1, wire.BasicQosOK, request[5:])
}
