package main

import (
	"fmt"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// serveMQTT starts a process in the working directory, and returns where it accepts MQTT.
func serveMQTT(t *testing.T, cores int) (process *exec.Cmd, address string) {
	t.Helper()
	process = serveProcess(t, ".", "--set", fmt.Sprint("tuning.cores=", cores), "--set", "tuning.pin=false", "--set", "mqtt.listeners.tcp.1=127.0.0.1:0")
	return process, regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(awaitListener(t, process)("protocol=mqtt"))
}

type device struct {
	t    *testing.T
	conn net.Conn
}

// resume connects with a session that is kept, and reports whether it was there.
func resume(t *testing.T, address string, p packets.Connect) (d device, present bool) {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil || conn.SetDeadline(time.Now().Add(time.Minute)) != nil {
		t.Fatal("no connection: ", err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	p.ProtocolName, p.ProtocolVersion, p.Properties = "MQTT", 5, &packets.Properties{SessionExpiryInterval: new(uint32(600)), ReceiveMaximum: new(uint16(8))}
	d = device{t, conn}
	d.send(&p)
	return d, await[*packets.Connack](d).SessionPresent
}

func (d device) send(p packets.Packet) {
	d.t.Helper()
	if _, err := p.WriteTo(d.conn); err != nil {
		d.t.Fatal(err)
	}
}

func await[P packets.Packet](d device) P {
	d.t.Helper()
	p, err := packets.ReadPacket(d.conn)
	if err != nil {
		d.t.Fatal(err)
	}
	content, ok := p.Content.(P)
	if !ok {
		d.t.Fatalf("got %v, want %T", p, content)
	}
	return content
}

func (d device) subscribe(filter string, qos byte) {
	d.t.Helper()
	d.send(&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: filter, QoS: qos}}})
	await[*packets.Suback](d)
}

// An exactReceiver is a subscriber's side of QoS 2, which outlasts its connections.
type exactReceiver struct {
	held map[uint16]bool
	got  []string
}

func (r *exactReceiver) receive(d device, until func() bool) {
	for !until() {
		switch p := await[packets.Packet](d).(type) {
		case *packets.Publish:
			if !r.held[p.PacketID] {
				r.held[p.PacketID], r.got = true, append(r.got, string(p.Payload))
			}
			d.send(&packets.Pubrec{PacketID: p.PacketID})
		case *packets.Pubrel:
			delete(r.held, p.PacketID)
			d.send(&packets.Pubcomp{PacketID: p.PacketID})
		}
	}
}

// In each life the publisher repeats and releases its last messages and sends more, and the broker is killed in the midst of their delivery.
func TestMQTTQoS2IsExactlyOnceAcrossSIGKILL(t *testing.T) {
	t.Chdir(t.TempDir())
	const lives, inLife = 5, 40
	var sent []string
	receiver := exactReceiver{held: map[uint16]bool{}}
	for life := range lives {
		process, address := serveMQTT(t, 1+life%3)
		subscriber, present := resume(t, address, packets.Connect{ClientID: "subscriber"})
		if publisher, _ := resume(t, address, packets.Connect{ClientID: "publisher"}); present != (life > 0) {
			t.Fatalf("life %d: the session is present: %t", life, present)
		} else if life == 0 {
			subscriber.subscribe("t", 2)
			sent = publishAll(publisher, sent, inLife)
		} else {
			publishAll(publisher, sent[:len(sent)-inLife:len(sent)-inLife], inLife)
			for id := range uint16(inLife) {
				publisher.send(&packets.Pubrel{PacketID: id + 1})
				await[*packets.Pubcomp](publisher)
			}
			sent = publishAll(publisher, sent, inLife)
		}
		receiver.receive(subscriber, func() bool {
			return life < lives-1 && len(receiver.got) >= len(sent)-11-life || len(receiver.got) >= len(sent) && len(receiver.held) == 0
		})
		_ = process.Process.Kill()
		_ = process.Wait()
	}
	if !slices.Equal(receiver.got, sent) {
		t.Fatalf("got %v", receiver.got)
	}
}

// publishAll sends the next numbers at QoS 2, and releases none.
func publishAll(d device, sent []string, count int) []string {
	for id := range uint16(count) {
		sent = append(sent, strconv.Itoa(len(sent)))
		d.send(&packets.Publish{Topic: "t", QoS: 2, PacketID: id + 1, Payload: []byte(sent[len(sent)-1])})
	}
	for range count {
		await[*packets.Pubrec](d)
	}
	return sent
}

func TestMQTTQoS1RetainedMessagesAndWillsSurviveSIGKILL(t *testing.T) {
	t.Chdir(t.TempDir())
	process, address := serveMQTT(t, 2)
	subscriber, _ := resume(t, address, packets.Connect{ClientID: "subscriber"})
	subscriber.subscribe("t/#", 1)
	publisher, _ := resume(t, address, packets.Connect{ClientID: "publisher", WillFlag: true, WillTopic: "t/will", WillQOS: 1, WillProperties: &packets.Properties{}})
	var topics []string
	for n := range uint16(200) {
		topics = append(topics, fmt.Sprintf("t/%03d", n))
		publisher.send(&packets.Publish{Topic: topics[n], QoS: 1, Retain: true, PacketID: n + 1, Payload: []byte("x")})
	}
	for range topics {
		await[*packets.Puback](publisher)
	}
	ctl := serveProcess(t, ".")
	ctl.Args = append(ctl.Args[:1], "ctl", "-s", "list_mqtt_connections", "client_id", "protocol", "clean_sess", "messages_unacknowledged")
	ctl.Env = append(ctl.Env, "LEPUS_DATA_DIR=data")
	out, err := ctl.CombinedOutput()
	if rows := slices.Sorted(strings.Lines(string(out))); err != nil || !slices.Equal(rows, []string{"publisher\tMQTT 5-0\tfalse\t0\n", "subscriber\tMQTT 5-0\tfalse\t8\n"}) {
		t.Errorf("the connections are %q: %v", rows, err)
	}
	_ = process.Process.Kill()
	_ = process.Wait()

	_, address = serveMQTT(t, 1)
	subscriber, _ = resume(t, address, packets.Connect{ClientID: "subscriber"})
	subscriber.expect(append(slices.Clone(topics), "t/will"))
	newcomer, _ := resume(t, address, packets.Connect{ClientID: "newcomer"})
	newcomer.subscribe("+/+", 1)
	newcomer.expect(topics)
}

func (d device) expect(topics []string) {
	d.t.Helper()
	for _, topic := range topics {
		p := await[*packets.Publish](d)
		if d.send(&packets.Puback{PacketID: p.PacketID}); p.Topic != topic {
			d.t.Fatalf("got %s, want %s", p.Topic, topic)
		}
	}
}
