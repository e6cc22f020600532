package mqtt

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"pgregory.net/rapid"

	"github.com/lepusmq/lepus/engine/route"
)

func split(t interface{ Fatalf(string, ...any) }, packet []byte) (Header, []byte) {
	h, err := ReadHeader(packet)
	if err != nil || h.Size+h.BodySize != len(packet) {
		t.Fatalf("% x has the header %+v: %v", packet, h, err)
	}
	return h, packet[h.Size:]
}

func fromPaho(t testing.TB, p packets.Packet) []byte {
	var b bytes.Buffer
	if _, err := p.WriteTo(&b); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func TestHeaderSizesAreThoseOfTheSpecification(t *testing.T) {
	for encoded, size := range map[string]int{
		"\x00": 0, "\x7f": 127, "\x80\x01": 128, "\xff\x7f": 16383, "\x80\x80\x01": 16384, "\xff\xff\x7f": 2097151, "\x80\x80\x80\x01": 2097152, "\xff\xff\xff\x7f": MaxVarint,
	} {
		b := []byte("\x3d" + encoded)
		if h, err := ReadHeader(b); err != nil || h != (Header{TypePublish, 0xd, len(b), size}) || varintSize(size) != len(encoded) {
			t.Errorf("% x: %+v, %v", b, h, err)
		}
		if h, err := ReadHeader(b[:len(b)-1]); err != nil || h.Size != 0 {
			t.Errorf("the start of % x: %+v, %v", b, h, err)
		}
	}
}

func TestPublishIsWhatPahoReadsAndWrites(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		want := &packets.Publish{
			Topic: rapid.StringMatching(`[a-zé/.$]{1,200}`).Draw(rt, "topic"), Payload: rapid.SliceOfN(rapid.Byte(), 1, 20000).Draw(rt, "payload"),
			QoS: rapid.ByteRange(0, 2).Draw(rt, "QoS"), Retain: rapid.Bool().Draw(rt, "retain"),
			Properties: &packets.Properties{MessageExpiry: new(rapid.Uint32().Draw(rt, "expiry")), SubscriptionIdentifier: new(rapid.IntRange(1, MaxVarint).Draw(rt, "identifier"))},
		}
		if want.QoS > 0 {
			want.PacketID = rapid.Uint16Min(1).Draw(rt, "id")
		}
		for _, value := range rapid.SliceOfN(rapid.StringMatching(`[a-z]{0,70}`), 0, 4).Draw(rt, "values") {
			want.Properties.User = append(want.Properties.User, packets.User{Key: "k", Value: value})
		}
		h, body := split(rt, fromPaho(t, want))
		var p Publish
		payloadAt, err := p.Read(V5, h.Flags, body)
		if err != nil {
			rt.Fatal(err)
		}
		if _, err := new(Publish).Read(V5, h.Flags, body[:rapid.IntRange(0, payloadAt-1).Draw(rt, "cut")]); !errors.Is(err, ErrTruncated) {
			rt.Fatalf("its start gives %v", err)
		}
		all := slices.Collect(p.Properties.All())
		p.Properties = nil
		for _, property := range all {
			p.Properties = p.Properties.With(property)
		}
		packet := append(p.AppendTo(nil, V5, len(body)-payloadAt), body[payloadAt:]...)
		got, err := packets.ReadPacket(bytes.NewReader(packet))
		if err != nil || !reflect.DeepEqual(got.Content, want) || p.Size(V5, len(want.Payload)) != len(packet) {
			rt.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestConnectThatBreaksARuleIsRefused(t *testing.T) {
	const start = "\x00\x04MQTT\x05"
	for body, want := range map[string]Reason{
		start + "\x02\x00\x00\x00\x00\x00":                      Success,
		"\x00\x06MQIsdp\x03\xc2\x00\x00\x00\x01a":               Success, // no credentials, though its flags announce them
		"\x00\x04MQTT\x84\x02\x00\x00\x00\x00":                  Success, // a bridge
		"\x00\x04MQTT\x03\x02\x00\x00\x00\x00":                  UnsupportedVersion,
		"\x00\x04AMQP\x05\x02\x00\x00\x00\x00\x00":              MalformedPacket,
		start + "\x22\x00\x00\x00\x00\x00":                      MalformedPacket, // a will's flag, and no will
		start + "\x82\x00\x00\x00\x00\x00":                      MalformedPacket,
		start + "\x02\x00\x00\x00\x00\x00\x00":                  MalformedPacket,
		start + "\x02\x00\x00\x00\x00\x01\x00":                  MalformedPacket,
		start + "\x02\x00\x00\x00\x00\x03\xed\xa0\x80":          MalformedPacket, // a surrogate
		start + "\x02\x00\x00\x03\x23\x00\x01\x00\x00":          MalformedPacket, // a property of PUBLISH
		start + "\x02\x00\x00\x03\x21\x00\x00\x00\x00":          ProtocolError,
		start + "\x02\x00\x00\x02\x17\x02\x00\x00":              ProtocolError,
		start + "\x06\x00\x00\x00\x00\x00\x00\x00\x01#\x00\x00": TopicNameInvalid,
		start + "\x1e\x00\x00\x00\x00\x00\x00\x00\x01t\x00\x00": MalformedPacket,
	} {
		got := Success
		if _, err := ReadConnect([]byte(body)); err != nil {
			e, _ := errors.AsType[*Error](err)
			got = e.Reason
		}
		if got != want {
			t.Errorf("%q: reason %#x, want %#x", body, got, want)
		}
	}
}

// naiveMatch is section 4.7 of the specification.
func naiveMatch(filter, topic []string) bool {
	switch {
	case len(filter) == 0:
		return len(topic) == 0
	case filter[0] == "#":
		return true
	}
	return len(topic) > 0 && (filter[0] == "+" || filter[0] == topic[0]) && naiveMatch(filter[1:], topic[1:])
}

func TestExactKeysMatchInAnExchangeAsFiltersDo(t *testing.T) {
	levels := []string{"a", "b", "", "a.b", ".", "*", "$a"}
	rapid.Check(t, func(t *rapid.T) {
		var filters [][]string
		table, _ := route.New[int]("topic")
		for i := range rapid.IntRange(1, 30).Draw(t, "filters") {
			filter := rapid.SliceOfN(rapid.SampledFrom(append(levels, "+", "+", "+")), 0, 3).Draw(t, "filter")
			if strings.Join(filter, "/") == "" || rapid.Bool().Draw(t, "open") {
				filter = append(filter, "#")
			}
			if _, _, ok := SplitFilter(strings.Join(filter, "/")); !ok {
				t.Fatalf("%q is refused", filter)
			}
			filters = append(filters, filter)
			table.Add(route.Binding[int]{ID: uint64(i + 1), Key: string(AppendExactKey(nil, []byte(strings.Join(filter, "/")))), Target: i})
		}
		topic := rapid.SliceOfN(rapid.SampledFrom(levels), 1, 4).Filter(func(l []string) bool { return len(l) > 1 || l[0] != "" }).Draw(t, "topic")
		text := []byte(strings.Join(topic, "/"))
		matched := table.Match(nil, AppendExactKey(nil, text), nil, new(route.Scratch[int]))
		for i, filter := range filters {
			want := naiveMatch(filter, topic) && (topic[0] != "$a" || filter[0] == "$a")
			if got := slices.Contains(matched, i) && !IsHidden(text, strings.Join(filter, "/")); got != want {
				t.Fatalf("%q matches %q: %t", filter, topic, got)
			}
		}
	})
}

func TestKeysAreRabbitMQs(t *testing.T) {
	for _, c := range []struct {
		keys              Keys
		topic, key, again string
	}{
		{Keys{}, "a/b//c", "a.b..c", "a/b//c"},
		{Keys{}, "spBv1.0/a", "spBv1.0.a", "spBv1/0/a"},
		{Keys{Sparkplug: true}, "spBv1.0/a.b", "spBv1___0.a.b", "spBv1.0/a/b"},
		{Keys{Sparkplug: true}, "x/spBv1.0/a", "x.spBv1.0.a", "x/spBv1/0/a"},
	} {
		key := c.keys.AppendKey(nil, []byte(c.topic))
		if again := c.keys.AppendTopic(nil, key); string(key) != c.key || string(again) != c.again {
			t.Errorf("%s has the key %s, whose topic is %s", c.topic, key, again)
		}
	}
}

func FuzzTopicOfAnyKey(f *testing.F) {
	for _, key := range []string{"", "a.#.+", "\x00", "\xff\xc3", "spAv1___0.x"} {
		f.Add([]byte(key))
	}
	f.Fuzz(func(t *testing.T, key []byte) {
		if topic := (Keys{Sparkplug: true}).AppendTopic(nil, key[:min(len(key), 255)]); !IsTopic(topic) {
			t.Fatalf("%q is no topic", topic)
		}
	})
}

// FuzzPacket holds whatever is accepted to being written and read again the same.
func FuzzPacket(f *testing.F) {
	user := &packets.Properties{User: []packets.User{{Key: "k", Value: "v"}}}
	for _, p := range []packets.Packet{
		&packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: "c", WillFlag: true, WillTopic: "t", WillProperties: user, UsernameFlag: true, Properties: user},
		&packets.Publish{Topic: "a/b", QoS: 1, PacketID: 1, Payload: []byte("x"), Properties: &packets.Properties{ResponseTopic: "r", TopicAlias: new(uint16(1))}},
		&packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: "$share/g/+/#", QoS: 2, NoLocal: true}}, Properties: &packets.Properties{SubscriptionIdentifier: new(300)}},
		&packets.Unsubscribe{PacketID: 1, Topics: []string{"a", "b"}},
		&packets.Pubrec{PacketID: 1, ReasonCode: 0x80, Properties: user},
		&packets.Disconnect{ReasonCode: 4, Properties: user},
	} {
		f.Add(fromPaho(f, p), true)
	}
	f.Add([]byte("\x32\x06\x00\x01t\x00\x01x"), false)
	f.Fuzz(func(t *testing.T, packet []byte, five bool) {
		v := V311
		if five {
			v = V5
		}
		h, _ := ReadHeader(packet)
		if h.Size == 0 {
			return
		}
		first, again, err := reread(v, h, packet[h.Size:])
		if _, ok := errors.AsType[*Error](err); err != nil && !ok {
			t.Fatalf("%v has no reason", err)
		}
		if err != nil || again == nil {
			return
		}
		h, body := split(t, again)
		if second, _, err := reread(v, h, body); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v: %v", first, second, err)
		}
	})
}

func reread(v Version, h Header, body []byte) (read any, again []byte, err error) {
	switch h.Type {
	case TypeConnect:
		c, err := ReadConnect(body)
		return c, c.AppendTo(nil), err
	case TypePublish:
		var p Publish
		at, err := p.Read(v, h.Flags, body)
		return p, append(p.AppendTo(nil, v, len(body)-at), body[at:]...), err
	case TypeSubscribe, TypeUnsubscribe:
		id, all, err := ReadSubscribe(v, h.Type, body)
		if err != nil {
			return nil, nil, err
		}
		for _, s := range all {
			SplitFilter(s.Filter)
		}
		return all, AppendSubscribe(nil, v, h.Type, id, all...), nil
	case TypeDisconnect:
		reason, ps, err := ReadDisconnect(v, body)
		return []any{reason, string(ps)}, AppendDisconnect(nil, v, reason, ps), err
	default:
		id, reason, err := ReadAck(v, body)
		return []any{id, reason}, AppendAck(nil, v, TypePubAck, id, reason), err
	}
}
