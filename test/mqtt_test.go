package test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"
	amqp "github.com/rabbitmq/amqp091-go"
)

func awaitToken(t *testing.T, token paho3.Token) {
	t.Helper()
	if !token.WaitTimeout(patience) {
		t.Fatal("timed out")
	}
	check(t, token.Error())
}

// paho3 connects Paho's client for MQTT 3.1 or 3.1.1, and returns what it is sent.
func (h *hub) paho3(version uint, id string, clean bool) (paho3.Client, <-chan paho3.Message) {
	h.t.Helper()
	inbox := make(chan paho3.Message, 1000)
	c := paho3.NewClient(paho3.NewClientOptions().AddBroker("tcp://" + h.addressOf("mqtt")).SetProtocolVersion(version).
		SetClientID(id).SetCleanSession(clean).SetUsername(h.vhost + ":guest").SetPassword("guest").SetAutoReconnect(false).
		SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) { inbox <- m }))
	awaitToken(h.t, c.Connect())
	h.t.Cleanup(func() { c.Disconnect(uint(patience.Milliseconds())) })
	return c, inbox
}

func TestMQTT3CarriesEachQoSInOrder(t *testing.T) {
	t.Parallel()
	for _, version := range []uint{3, 4} {
		for qos := range byte(3) {
			run(t, fmt.Sprint("level ", version, " QoS ", qos), func(t *testing.T) {
				h := openHub(t)
				subscriber, inbox := h.paho3(version, "subscriber", true)
				publisher, _ := h.paho3(version, "publisher", true)
				awaitToken(t, subscriber.Subscribe("plant/+/heat/#", qos, nil))
				for _, n := range numbers(1, 200) {
					// Paho waits for a PUBREC, which RabbitMQ never sends.
					awaitToken(t, publisher.Publish("plant/7/heat", departure[byte]{qos, min(qos, 1)}.want(), false, n))
				}
				for _, n := range numbers(1, 200) {
					m := receive(t, "a message", inbox)
					equal(t, "message", fmt.Sprint(m.Topic(), " ", string(m.Payload()), " ", m.Qos()),
						fmt.Sprint("plant/7/heat ", n, " ", departure[byte]{qos, min(qos, 1)}.want()))
				}
			})
		}
	}
}

func TestMQTT3SessionGathersMessagesWhileItsClientIsAway(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	away, _ := h.paho3(4, "away", false)
	awaitToken(t, away.Subscribe("news", 1, nil))
	away.Disconnect(uint(patience.Milliseconds()))
	amqpClient := h.guest()
	eventually(t, "consumers", func() int { return amqpClient.counts("mqtt-subscription-awayqos1").Consumers }, 0)
	h.anyDevice().publish("news", 1, "first", "second")
	_, inbox := h.paho3(4, "away", false)
	for _, want := range []string{"first", "second"} {
		equal(t, "payload", string(receive(t, "a message", inbox).Payload()), want)
	}
}

func TestPahosMQTT5ClientMakesARequestAndGetsItsResponse(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	inbox := make(chan *paho.Publish, 1)
	c := paho.NewClient(paho.ClientConfig{Conn: h.dialDevice().socket, OnPublishReceived: []func(paho.PublishReceived) (bool, error){
		func(r paho.PublishReceived) (bool, error) { inbox <- r.Packet; return true, nil },
	}})
	connack, err := c.Connect(ctx, &paho.Connect{CleanStart: true, UsernameFlag: true, Username: h.vhost + ":guest", PasswordFlag: true, Password: []byte("guest")})
	check(t, err)
	defer func() { check(t, c.Disconnect(&paho.Disconnect{})) }()
	equal(t, "an identifier is assigned", connack.Properties.AssignedClientID != "", true)
	check(t, errorOf(c.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "replies/1", QoS: 1}}})))

	server := h.anyDevice().subscribe("time", 1)
	check(t, errorOf(c.Publish(ctx, &paho.Publish{Topic: "time", QoS: 1, Properties: &paho.PublishProperties{ResponseTopic: "replies/1", CorrelationData: []byte{0, 255}}})))
	request := server.take()
	server.publishMessage(mqttPublish{Topic: request.Properties.ResponseTopic, QoS: 1, Payload: []byte("noon"), Properties: &mqttProperties{CorrelationData: request.Properties.CorrelationData}})
	response := receive(t, "the response", inbox)
	equal(t, "response", fmt.Sprintf("%s %x", response.Payload, response.Properties.CorrelationData), "noon 00ff")
}

// matches returns those of some topics that a filter lets through.
func (h *hub) matches(filter string, topics ...string) (matched []string) {
	h.t.Helper()
	subscriber, publisher := h.anyDevice().subscribe(filter, 1).subscribe("end", 1), h.anyDevice()
	for _, topic := range topics {
		publisher.publish(topic, 1, "")
	}
	publisher.publish("end", 1, "")
	for p := subscriber.take(); p.Topic != "end"; p = subscriber.take() {
		matched = append(matched, p.Topic)
	}
	// RabbitMQ may refuse a publish that is routed to a queue which is going away.
	subscriber.unsubscribe(filter)
	subscriber.unsubscribe("end")
	subscriber.leave()
	return matched
}

func TestMQTTFilters(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	topics := strings.Fields("a a/ /a a/b a/b/c a//c A/b é/b")
	for filter, want := range map[string]string{
		"a": "a", "+": "a", "a/#": "a a/ a/b a/b/c a//c", "+/+": "a/ /a a/b A/b é/b", "a/+/c": "a/b/c a//c", "/#": "/a", "é/+": "é/b",
		"#": strings.Join(topics, " "),
	} {
		equal(t, "what matches "+filter, h.matches(filter, topics...), strings.Fields(want))
	}
}

func TestMQTTWildcardsSkipDollarTopics(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	for _, filter := range []string{"#", "+/load"} {
		equal(t, "what matches "+filter, h.matches(filter, "$app/load", "app/load"), departure[[]string]{[]string{"app/load"}, []string{"$app/load", "app/load"}}.want())
	}
	equal(t, "what matches by name", h.matches("$app/#", "$app/load", "app/load"), []string{"$app/load"})
}

func TestMQTTDotsAndAsterisksAreOrdinaryCharacters(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	topics := strings.Fields("a/b a.b a/x.y/c a/* a/x/y/c")
	for filter, want := range map[string]string{"a/b": "a/b", "a.b": "a.b", "+": "a.b", "a/+/c": "a/x.y/c", "a/*": "a/*", "a/x.y/+": "a/x.y/c"} {
		equal(t, "what matches "+filter, h.matches(filter, topics...), strings.Fields(want))
	}
}

func TestMQTTTopicsAndIdentifiersMayBeLongerThanAMQPsNames(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	stem := strings.Repeat("level/", 100)
	equal(t, "what matches", h.matches(stem+"+/x", stem+"a/x", stem+"a/y", stem[:300]), []string{stem + "a/x"})
	first, second := h.device(stem+"1", kept).subscribe(stem+"1", 1), h.device(stem+"2", kept).subscribe(stem+"2", 1)
	first.leave()
	publisher := h.anyDevice()
	publisher.publish(stem+"2", 1, "two")
	publisher.publish(stem+"1", 1, "one")
	h.device(stem+"1", kept).expect(stem + "1 one")
	second.expect(stem + "2 two")
}

func TestMQTTDeliveryHasTheLowerQoS(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	levels := departure[byte]{3, 2}.want()
	for granted := range levels {
		subscriber, publisher := h.anyDevice().subscribe(fmt.Sprint(granted), granted), h.anyDevice()
		for published := range levels {
			publisher.publish(fmt.Sprint(granted), published, "")
			equal(t, "QoS", subscriber.take().QoS, min(granted, published))
		}
	}
}

func TestMQTTSubscribingAgainReplacesAndUnsubscribingEnds(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	subscriber, publisher := h.anyDevice().subscribe("t", 0).subscribe("t", 1), h.anyDevice()
	publisher.publish("t", 1, "once")
	equal(t, "QoS", subscriber.take().QoS, 1)
	equal(t, "reasons", subscriber.unsubscribe("t", "other"), []byte{0, 0x11})
	equal(t, "reason with no subscriber", publisher.offer(mqttPublish{Topic: "t", QoS: 1}), 0x10)
}

func TestMQTTLargePayloadsArriveWhole(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	subscriber, publisher := h.anyDevice().subscribe("t", 1), h.anyDevice()
	for _, size := range []int{0, 120, 8 << 10, 16380, 3 << 20} {
		payload := randomBytes(size)
		publisher.publishMessage(mqttPublish{Topic: "t", QoS: 1, Payload: payload})
		sameBytes(t, "payload", subscriber.take().Payload, payload)
	}
}

func TestMQTTBurstOfLikeMessagesKeepsWhatDiffers(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	subscriber, publisher := h.anyDevice().subscribe("+", 1), h.anyDevice()
	var burst bytes.Buffer
	var want []string
	for n := range uint16(40) {
		p := mqttPublish{
			Topic: fmt.Sprint(n / 8), QoS: 1, PacketID: 100 - n, Payload: bytes.Repeat([]byte("x"), 5*int(n)), Properties: &mqttProperties{ContentType: fmt.Sprint(n / 3 % 10)},
		}
		check(t, errorOf(p.WriteTo(&burst)))
		want = append(want, fmt.Sprintln(p.Topic, p.Properties.ContentType, len(p.Payload)))
	}
	check(t, errorOf(burst.WriteTo(publisher.socket)))
	acknowledged := map[uint16]bool{}
	for _, message := range want {
		p := subscriber.take()
		equal(t, "message", fmt.Sprintln(p.Topic, p.Properties.ContentType, len(p.Payload)), message)
		acknowledged[expectPacket[*packets.Puback](publisher).PacketID] = true
	}
	equal(t, "identifiers acknowledged", len(acknowledged), len(want))
}

func TestMQTTSubscriptionOptions(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	d, other := h.anyDevice(), h.anyDevice()
	d.subscribeWith(7, mqttFilter{Topic: "numbered/#", QoS: 1})
	d.subscribeWith(0, mqttFilter{Topic: "foreign", QoS: 1, NoLocal: true}, mqttFilter{Topic: "flagged", QoS: 1, RetainAsPublished: true})

	other.retain("numbered/1", "x")
	p := d.take()
	equal(t, "identifier and retain flag", fmt.Sprint(*p.Properties.SubscriptionIdentifier, p.Retain), "7 false")
	other.retain("flagged", "x")
	p = d.take()
	equal(t, "identifier and retain flag", fmt.Sprint(p.Properties.SubscriptionIdentifier, p.Retain), "<nil> true")
	equal(t, "reason for its own", d.offer(mqttPublish{Topic: "foreign", QoS: 1, Payload: []byte("own")}), 0x10)
	other.publish("foreign", 1, "other's")
	d.expect("foreign other's")
}

func TestMQTTTopicAliasesWorkBothWays(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	subscriber := h.anyDevice(func(p *mqttConnect) { p.Properties.TopicAliasMaximum = new(uint16(1)) }).subscribe("#", 1)
	publisher := h.anyDevice()
	equal(t, "the most aliases", *publisher.connack.Properties.TopicAliasMaximum, 16)
	var got []string
	for _, topic := range []string{"first", "", "second", ""} {
		publisher.publishMessage(mqttPublish{Topic: topic, QoS: 1, Properties: &mqttProperties{TopicAlias: new(uint16(16))}})
		p := subscriber.take()
		got = append(got, fmt.Sprint(p.Topic, " ", p.Properties.TopicAlias != nil))
	}
	equal(t, "deliveries", got, []string{"first true", " true", "second false", "second false"})
	for alias, want := range map[uint16]int{0: 0x94, 17: 0x94, 3: 0x82} {
		d := h.anyDevice()
		d.send(&mqttPublish{Properties: &mqttProperties{TopicAlias: &alias}})
		equal(t, "reason", d.ending(), want)
	}
}

func TestMQTTReceiveMaximumBoundsWhatIsUnacknowledged(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	subscriber := h.anyDevice(func(p *mqttConnect) { p.Properties.ReceiveMaximum = new(uint16(2)) }).subscribe("t", 1)
	h.anyDevice().publish("t", 1, numbers(1, 4)...)
	first, second := subscriber.delivery(), subscriber.delivery()
	subscriber.quiet()
	subscriber.send(&packets.Puback{PacketID: second.PacketID})
	equal(t, "payload", string(subscriber.delivery().Payload), "3")
	subscriber.quiet()
	subscriber.send(&packets.Puback{PacketID: first.PacketID})
	subscriber.expect("t 4")
}

func TestMQTTMessageBeyondTheClientsPacketSizeIsSkipped(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	subscriber := h.anyDevice(func(p *mqttConnect) { p.Properties.MaximumPacketSize = new(uint32(100)) }).subscribe("t", 1)
	const overhead = 8
	fitting := strings.Repeat("x", 100-overhead)
	h.anyDevice().publish("t", 1, fitting+"x", fitting)
	subscriber.expect("t " + fitting)
}

func TestMQTTMessagesExpireAndTellWhatIsLeft(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	h.device("away", kept).subscribe("t", 1).leave()
	publisher := h.anyDevice()
	for _, seconds := range []uint32{1, 600} {
		publisher.publishMessage(mqttPublish{Topic: "t", QoS: 1, Payload: fmt.Append(nil, seconds), Properties: &mqttProperties{MessageExpiry: &seconds}})
	}
	h.guest().awaitReady("mqtt-subscription-awayqos1", 1)
	p := h.device("away", kept).take()
	if left := *p.Properties.MessageExpiry; string(p.Payload) != "600" || left > 600 || left < 500 {
		t.Fatalf("message %s has %d seconds left", p.Payload, left)
	}
}

func TestMQTTPublishThatAQueueRefuses(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	c := h.guest()
	check(t, c.declareQueue("full", flags{durable: true}, amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish"}))
	c.bind("full", "amq.topic", "t")
	equal(t, "reason", h.anyDevice().offer(mqttPublish{Topic: "t", QoS: 1}), 0x83)
	if isRabbitMQ {
		return // which has no QoS 2, and leaves a client of MQTT 3 waiting
	}
	d := h.anyDevice()
	equal(t, "reason", d.offer(mqttPublish{Topic: "t", QoS: 2}), 0x83)
	equal(t, "reason for releasing it", d.release(d.lastID), 0x92)
	older := h.dialDevice()
	check(t, errorOf(older.socket.Write(h.connect311("\x32\x05\x00\x01t\x00\x01"))))
	sameBytes(t, "answer in MQTT 3.1.1", older.rest(), []byte(accepted311))
}

const accepted311 = "\x20\x02\x00\x00"

// connect311 returns a CONNECT of MQTT 3.1.1, and then more.
func (h *hub) connect311(more string) []byte {
	user := h.vhost + ":guest"
	body := fmt.Sprintf("\x00\x04MQTT\x04\xc2\x00\x00\x00\x00\x00%c%s\x00\x05guest", len(user), user)
	return fmt.Appendf(nil, "\x10%c%s%s", len(body), body, more)
}

func TestMQTTBadPacketsEndOnlyTheirConnection(t *testing.T) {
	t.Parallel()
	h := openLepusHub(t)
	bystander := h.anyDevice().subscribe("#", 0)
	for name, c := range map[string]struct {
		packet string
		reason int
	}{
		"type 0":                      {"\x00\x00", 0x82},
		"a second CONNECT":            {string(h.connect311("")), 0x82},
		"a CONNACK":                   {"\x20\x03\x00\x00\x00", 0x82},
		"AUTH":                        {"\xf0\x00", 0x82},
		"a size of five bytes":        {"\x30\xff\xff\xff\xff\x01", 0x81},
		"a size beyond the limit":     {"\x30\xff\xff\xff\x7f", 0x95},
		"QoS 3":                       {"\x36\x06\x00\x01t\x00\x01\x00", 0x81},
		"identifier 0":                {"\x32\x06\x00\x01t\x00\x00\x00", 0x82},
		"a wildcard in a topic":       {"\x30\x04\x00\x01#\x00", 0x90},
		"a topic that is not UTF-8":   {"\x30\x04\x00\x01\xff\x00", 0x90},
		"no topic":                    {"\x30\x03\x00\x00\x00", 0x82},
		"a topic beyond its packet":   {"\x30\x03\x00\x09t", 0x81},
		"an unknown property":         {"\x30\x06\x00\x01t\x02\x7f\x00", 0x81},
		"a property twice":            {"\x30\x08\x00\x01t\x04\x01\x00\x01\x00", 0x82},
		"a subscription's identifier": {"\x30\x06\x00\x01t\x02\x0b\x01", 0x82},
		"wrong flags":                 {"\x80\x07\x00\x01\x00\x00\x01t\x00", 0x81},
		"no filter":                   {"\x82\x03\x00\x01\x00", 0x82},
		"reserved options":            {"\x82\x07\x00\x01\x00\x00\x01t\x40", 0x81},
		"a ping with a body":          {"\xc0\x01\x00", 0x81},
		"a late expiry interval":      {"\xe0\x07\x00\x05\x11\x00\x00\x00\x01", 0x82},
	} {
		d := h.anyDevice()
		check(t, errorOf(d.socket.Write([]byte(c.packet))))
		equal(t, "reason for "+name, d.ending(), c.reason)
	}
	for packet, answer := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n": "",
		"\xc0\x00":               "",
		"\x10\x0c\x00\x04MQTT\x06\x02\x00\x00\x00\x00": "\x20\x02\x00\x01",
		"\x10\x0c\x00\x04MQTT\x04\x00\x00\x00\x00\x00": "\x20\x02\x00\x02",
		"\x10\x0c\x00\x04MQTT\x04\x03\x00\x00\x00\x00": "",
		"\x10\x81\x80\x04": "",
	} {
		d := h.dialDevice()
		check(t, errorOf(d.socket.Write([]byte(packet))))
		equal(t, fmt.Sprintf("answer to %q", packet), string(d.rest()), answer)
	}
	equal(t, "reasons", bystander.subscribeWith(0, mqttFilter{Topic: "a/#/b"}, mqttFilter{Topic: "a+"}, mqttFilter{}, mqttFilter{Topic: "$share/g"},
		mqttFilter{Topic: strings.Repeat("/", 256)}, mqttFilter{Topic: "fine"}), []byte{0x8f, 0x8f, 0x8f, 0x8f, 0x8f, 0})
	h.anyDevice().publish("t", 0, "still here")
	bystander.expect("t still here")
}

func TestMQTTDisconnectIsTheBrokersLastPacket(t *testing.T) {
	t.Parallel()
	const publish, bad = "\x30\x04\x00\x01t\x00", "\x00\x00"
	d := openLepusHub(t).anyDevice().subscribe("t", 0)
	check(t, errorOf(d.socket.Write([]byte(publish+bad))))
	// The delivery is still on its way if the queue is on another core.
	if rest := bytes.TrimPrefix(d.rest(), []byte(publish)); len(rest) < 2 || rest[0] != 0xe0 || len(rest) != 2+int(rest[1]) {
		t.Errorf("got %q, want only a DISCONNECT", rest)
	}
}

func TestMQTTPacketsMayComeAllAtOnceOrAByteAtATime(t *testing.T) {
	t.Parallel()
	h := openHub(t)
	subscriber := h.anyDevice().subscribe("t", 0)
	conversation := h.connect311("\x30\x08\x00\x01thello\xe0\x00")
	for _, size := range []int{len(conversation), 1} {
		d := h.dialDevice()
		for part := range slices.Chunk(conversation, size) {
			check(t, errorOf(d.socket.Write(part)))
		}
		subscriber.expect("t hello")
		sameBytes(t, "answer", d.rest(), []byte(accepted311))
	}
}

func TestMQTTSlowSubscriberOfQoS0LosesTheOldestAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	h := openOwnHub(t, "", settings{"mqtt.mailbox_soft_limit": "5", "mqtt.tcp_listen_options.sndbuf": "65536"})
	slow, publisher := h.anyDevice().subscribe("t", 0), h.anyDevice()
	const count = 300
	for _, n := range numbers(1, count) {
		publisher.publish("t", 1, n+strings.Repeat(" ", 64<<10))
	}
	received := 1
	for strings.TrimSpace(string(slow.take().Payload)) != fmt.Sprint(count) {
		received++
	}
	equal(t, "some are dropped", received < count, true)
}
