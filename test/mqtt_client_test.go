package test

import (
	"crypto/rand"
	"io"
	"net"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// A hub is a broker as its MQTT clients know it: an address, and a virtual host that only one test uses.
type hub struct {
	*operator
	dataDir  string
	settings settings
}

func openHub(t *testing.T) *hub {
	t.Helper()
	if !isExternal {
		return openOwnHub(t, "", nil)
	}
	if addresses["mqtt"] == "" {
		t.Skip("needs LEPUS_TEST_MQTT")
	}
	return &hub{operator: operate(t)}
}

func openOwnHub(t *testing.T, dataDir string, overrides settings) *hub {
	t.Helper()
	all := everyProtocol(overrides)
	return &hub{operateOwn(t, dataDir, all), dataDir, all}
}

// openLepusHub is for what RabbitMQ does not have.
func openLepusHub(t *testing.T) *hub {
	t.Helper()
	if isRabbitMQ {
		t.Skip("RabbitMQ does not have this")
	}
	return openHub(t)
}

func (h *hub) restart() {
	h.t.Helper()
	check(h.t, h.broker.Close())
	h.start(h.dataDir, h.settings)
}

// A device is a client of MQTT 5 that sends and expects single packets, with Paho's codec.
type device struct {
	t       *testing.T
	socket  net.Conn
	connack *packets.Connack
	lastID  uint16
}

type (
	mqttConnect    = packets.Connect
	mqttProperties = packets.Properties
	mqttPublish    = packets.Publish
	mqttFilter     = packets.SubOptions
)

func (h *hub) dialDevice() *device {
	return &device{t: h.t, socket: dialAddress(h.t, "tcp", h.addressOf("mqtt"))}
}

func (h *hub) connectPacket(id string, changes ...func(*mqttConnect)) *mqttConnect {
	p := &mqttConnect{
		ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: id, CleanStart: true, Properties: &mqttProperties{},
		UsernameFlag: true, Username: h.vhost + ":guest", PasswordFlag: true, Password: []byte("guest"),
	}
	for _, change := range changes {
		change(p)
	}
	return p
}

// attempt returns a device that has had its CONNACK, whatever that says.
func (h *hub) attempt(id string, changes ...func(*mqttConnect)) *device {
	h.t.Helper()
	return h.dialDevice().open(h.connectPacket(id, changes...))
}

func (d *device) open(p *mqttConnect) *device {
	d.t.Helper()
	d.send(p)
	d.connack = expectPacket[*packets.Connack](d)
	return d
}

func (h *hub) device(id string, changes ...func(*mqttConnect)) *device {
	h.t.Helper()
	d := h.attempt(id, changes...)
	equal(h.t, "CONNACK's reason", d.connack.ReasonCode, 0)
	return d
}

func (h *hub) anyDevice(changes ...func(*mqttConnect)) *device {
	h.t.Helper()
	return h.device(rand.Text(), changes...)
}

func keptFor(seconds uint32) func(*mqttConnect) {
	return func(p *mqttConnect) { p.CleanStart, p.Properties.SessionExpiryInterval = false, &seconds }
}

// kept resumes a session, and has it outlast any test.
var kept = keptFor(3600)

func asUser(name string) func(*mqttConnect) {
	return func(p *mqttConnect) {
		p.Username, p.Password = p.Username[:len(p.Username)-len("guest")]+name, []byte(password)
	}
}

func withoutCredentials(p *mqttConnect) { p.UsernameFlag, p.PasswordFlag = false, false }

func withWill(topic string, delay uint32) func(*mqttConnect) {
	return func(p *mqttConnect) {
		p.WillFlag, p.WillTopic, p.WillMessage, p.WillQOS = true, topic, []byte("gone"), 1
		if p.WillProperties = (&mqttProperties{User: []packets.User{{Key: "k", Value: "v"}}}); delay > 0 {
			p.WillProperties.WillDelayInterval = &delay
		}
	}
}

func (d *device) send(all ...packets.Packet) {
	d.t.Helper()
	for _, p := range all {
		check(d.t, errorOf(p.WriteTo(d.socket)))
	}
}

func (d *device) read() (*packets.ControlPacket, error) {
	_ = d.socket.SetReadDeadline(time.Now().Add(patience)) // if this fails, so does the read
	return packets.ReadPacket(d.socket)
}

func expectPacket[P packets.Packet](d *device) P {
	d.t.Helper()
	p, err := d.read()
	check(d.t, err)
	content, ok := p.Content.(P)
	if !ok {
		d.t.Fatalf("got %v, want %T", p, content)
	}
	return content
}

// quiet shows that nothing was on its way, of what the broker had ready when it read the ping.
func (d *device) quiet() {
	d.t.Helper()
	d.send(&packets.Pingreq{})
	expectPacket[*packets.Pingresp](d)
}

func (d *device) nextID() uint16 {
	d.lastID++
	return d.lastID
}

func (d *device) subscribeWith(id int, filters ...mqttFilter) []byte {
	d.t.Helper()
	p := &packets.Subscribe{PacketID: d.nextID(), Subscriptions: filters, Properties: &mqttProperties{}}
	if id != 0 {
		p.Properties.SubscriptionIdentifier = &id
	}
	d.send(p)
	return expectPacket[*packets.Suback](d).Reasons
}

func (d *device) subscribe(filter string, qos byte) *device {
	d.t.Helper()
	equal(d.t, "granted QoS", d.subscribeWith(0, mqttFilter{Topic: filter, QoS: qos}), []byte{qos})
	return d
}

func (d *device) unsubscribe(filters ...string) []byte {
	d.t.Helper()
	d.send(&packets.Unsubscribe{PacketID: d.nextID(), Topics: filters})
	return expectPacket[*packets.Unsuback](d).Reasons
}

// offer publishes a message at its QoS, and returns the reason in the broker's first answer.
func (d *device) offer(p mqttPublish) byte {
	d.t.Helper()
	p.PacketID = d.nextID()
	switch d.send(&p); p.QoS {
	case 0:
		d.quiet()
		return 0
	case 1:
		ack := expectPacket[*packets.Puback](d)
		equal(d.t, "PUBACK's identifier", ack.PacketID, p.PacketID)
		return ack.ReasonCode
	}
	reason := expectPacket[*packets.Pubrec](d).ReasonCode
	if reason < 0x80 {
		equal(d.t, "PUBCOMP's reason", d.release(p.PacketID), 0)
	}
	return reason
}

func (d *device) release(id uint16) byte {
	d.t.Helper()
	d.send(&packets.Pubrel{PacketID: id})
	return expectPacket[*packets.Pubcomp](d).ReasonCode
}

func (d *device) publishMessage(p mqttPublish) {
	d.t.Helper()
	if reason := d.offer(p); reason >= 0x80 {
		d.t.Fatalf("a publish to %s is refused with %#x", p.Topic, reason)
	}
}

func (d *device) publish(topic string, qos byte, payloads ...string) {
	d.t.Helper()
	for _, payload := range payloads {
		d.publishMessage(mqttPublish{Topic: topic, QoS: qos, Payload: []byte(payload)})
	}
}

func (d *device) retain(topic, payload string) {
	d.t.Helper()
	d.publishMessage(mqttPublish{Topic: topic, QoS: 1, Retain: true, Payload: []byte(payload)})
}

func (d *device) delivery() *mqttPublish {
	d.t.Helper()
	return expectPacket[*mqttPublish](d)
}

// take returns the next delivery, acknowledged if it has QoS 1.
func (d *device) take() *mqttPublish {
	d.t.Helper()
	p := d.delivery()
	if p.QoS == 1 {
		d.send(&packets.Puback{PacketID: p.PacketID})
	}
	return p
}

// expect takes deliveries, each given as "topic payload".
func (d *device) expect(want ...string) {
	d.t.Helper()
	for _, w := range want {
		p := d.take()
		equal(d.t, "delivery", p.Topic+" "+string(p.Payload), w)
	}
}

// complete goes through the rest of a delivery of QoS 2.
func (d *device) complete(p *mqttPublish) {
	d.t.Helper()
	d.send(&packets.Pubrec{PacketID: p.PacketID})
	equal(d.t, "PUBREL's identifier", expectPacket[*packets.Pubrel](d).PacketID, p.PacketID)
	d.send(&packets.Pubcomp{PacketID: p.PacketID})
}

// noReason stands for a hang-up with no DISCONNECT or CONNACK before it.
const noReason = -1

// ending reads to the end, and returns the reason that the broker gave.
func (d *device) ending() int {
	d.t.Helper()
	for reason := noReason; ; {
		p, err := d.read()
		if err != nil {
			if !isHangUp(err) {
				d.t.Fatal(err)
			}
			return reason
		}
		switch content := p.Content.(type) {
		case *packets.Disconnect:
			reason = int(content.ReasonCode)
		case *packets.Connack:
			reason = int(content.ReasonCode)
		}
	}
}

// leave says goodbye, and waits until the broker has hung up.
func (d *device) leave() {
	d.t.Helper()
	d.send(&packets.Disconnect{})
	d.ending()
}

// vanish hangs up without a word.
func (d *device) vanish() { check(d.t, d.socket.Close()) }

// rest returns all the bytes that the broker sends before it hangs up.
func (d *device) rest() []byte {
	d.t.Helper()
	check(d.t, d.socket.SetReadDeadline(time.Now().Add(patience)))
	b, err := io.ReadAll(d.socket)
	if err != nil && !isHangUp(err) {
		d.t.Fatal(err)
	}
	return b
}
