package links

import (
	"bytes"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	ten "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"
)

func (s *site) uri10() string {
	return "amqp://guest:guest@" + s.address + "?hostname=vhost:" + url.QueryEscape(s.vhost)
}

// at returns the keys of an end at a queue, by a protocol or, for none, in the broker that has the link.
func (s *site) at(end, protocol, queue string) object {
	switch protocol {
	case "amqp10":
		return object{end + "-protocol": protocol, end + "-uri": s.uri10(), end + "-address": "/queues/" + queue}
	case "":
		return object{end + "-uri": s.local(), end + "-queue": queue}
	default:
		return object{end + "-uri": s.uri(), end + "-queue": queue}
	}
}

func joined(parts ...object) object {
	all := object{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

func (s *site) session10() *ten.Session {
	conn, err := ten.Dial(s.t.Context(), "amqp://guest:guest@"+s.address, &ten.ConnOptions{HostName: "vhost:" + s.vhost})
	check(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	session, err := conn.NewSession(s.t.Context(), nil)
	check(s.t, err)
	return session
}

func (s *site) send10(queue string, m *ten.Message) {
	sender, err := s.session10().NewSender(s.t.Context(), "/queues/"+queue, nil)
	check(s.t, err)
	check(s.t, sender.Send(s.t.Context(), m, nil))
}

func (s *site) get10(queue string) *ten.Message {
	s.awaitReady(queue, 1)
	receiver, err := s.session10().NewReceiver(s.t.Context(), "/queues/"+queue, nil)
	check(s.t, err)
	m, err := receiver.Receive(s.t.Context(), nil)
	check(s.t, err)
	return m
}

func TestAShovelMovesAQueueInOrderBetweenAnyTwoProtocols(t *testing.T) {
	for _, mode := range []string{"on-confirm", "on-publish", "no-ack"} {
		t.Run(mode, func(t *testing.T) {
			eachWay(t, func(t *testing.T, here, there *site) {
				for _, name := range []string{"1", "2", "3", "4"} {
					there.queue(name, nil)
				}
				here.send("", here.queue("0", nil), numbered(1, 1200)...)
				for name, ends := range map[string][2]object{
					"a": {here.at("src", "", "0"), there.at("dest", "amqp10", "1")},
					"b": {there.at("src", "amqp10", "1"), there.at("dest", "amqp10", "2")},
					"c": {there.at("src", "amqp10", "2"), there.at("dest", "amqp091", "3")},
					"d": {there.at("src", "amqp091", "3"), there.at("dest", "amqp10", "4")},
					"e": {there.at("src", "amqp10", "4"), here.at("dest", "", here.queue("5", nil))},
				} {
					here.set("shovel", name, joined(ends[0], ends[1], object{"ack-mode": mode, "src-prefetch-count": 100}))
				}
				equal(t, "the delivery mode", expect(t, here.consume("5"), 1, 1200).DeliveryMode, amqp.Persistent)
			})
		})
	}
}

func TestAShovelLeavesAMessageOf10AsItIs(t *testing.T) {
	for name, body := range map[string]ten.Message{
		"data":     {Data: [][]byte{[]byte("first"), bytes.Repeat([]byte("0123456789"), 30_000)}},
		"a value":  {Value: map[string]any{"k": uint16(1)}},
		"sequence": {Sequence: [][]any{{int8(1), "two"}, {3.5}}},
	} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, here, there *site) {
				sent := body
				sent.Header, sent.Footer = &ten.MessageHeader{Durable: true, Priority: 7, TTL: time.Hour}, ten.Annotations{"x-sum": "9"}
				sent.Properties = &ten.MessageProperties{MessageID: uint64(7), Subject: new("s"), GroupSequence: new(uint32(3)), CorrelationID: ten.UUID{1}}
				sent.ApplicationProperties, sent.Annotations = object{"n": uint64(1 << 63), "raw": []byte{0}}, ten.Annotations{"x-own": "kept"}
				there.send10(there.queue("from", nil), &sent)
				here.shovel(joined(there.at("src", "amqp10", "from"), there.at("dest", "amqp10", there.queue("to", nil)),
					object{"src-uri": there.uri10() + "&max_frame_size=4096", "dest-uri": there.uri10() + "&max_frame_size=4096"}))
				kept := func(m *ten.Message) []any {
					return []any{m.Header.Durable, m.Header.Priority, m.Header.TTL, m.Annotations["x-own"], m.Properties, m.ApplicationProperties, m.Data, m.Value, m.Sequence, m.Footer}
				}
				equal(t, "the message", kept(there.get10("to")), kept(&sent))
			})
		})
	}
}

func TestAShovelTo10NotesItselfInAnnotations(t *testing.T) {
	eachWay(t, func(t *testing.T, here, there *site) {
		here.send("", here.queue("from", nil), amqp.Publishing{Body: []byte("1"), MessageId: "m", Headers: amqp.Table{"h": "v"}})
		here.shovel(joined(here.at("src", "", "from"), there.at("dest", "amqp10", there.queue("to", nil)),
			object{"dest-add-forward-headers": true, "dest-add-timestamp-header": true}))
		m := there.get10("to")
		equal(t, "the message",
			[]any{m.Annotations["x-opt-shovelled-by"], m.Annotations["x-opt-shovel-type"], m.Annotations["x-opt-shovel-name"], m.Properties.MessageID, m.ApplicationProperties},
			[]any{here.clusterName(), "dynamic", "s", "m", object{"h": "v"}})
		if at, _ := m.Annotations["x-opt-shovelled-timestamp"].(int64); time.Since(time.UnixMilli(at)).Abs() > time.Hour {
			t.Errorf("it was shovelled at %#v", m.Annotations["x-opt-shovelled-timestamp"])
		}
		eventually(t, "its end", func() [2]any {
			l := here.link("shovels/V")
			return [2]any{l["dest_protocol"], l["dest_address"]}
		}, [2]any{"amqp10", "/queues/to"})
	})
}

// RabbitMQ 4.2 accepts these keys, and does nothing with them.
func TestAShovelTo10SetsWhatItIsToldTo(t *testing.T) {
	here, there := fromLepus(t)
	here.send10(here.queue("from", nil), &ten.Message{
		Value: "v", Properties: &ten.MessageProperties{MessageID: uint64(7), Subject: new("old")}, ApplicationProperties: object{"a": "old", "b": int8(2)},
	})
	here.shovel(joined(here.at("src", "", "from"), there.at("dest", "amqp10", there.queue("to", nil)), object{
		"dest-properties":             object{"subject": "new", "content_type": "a/b", "group-sequence": "5", "other": "c"},
		"dest-application-properties": object{"a": "new"}, "dest-message-annotations": object{"x-note": "n"},
	}))
	m := there.get10("to")
	equal(t, "the message", []any{m.Value, m.Properties, m.ApplicationProperties, m.Annotations["x-note"]}, []any{
		"v", &ten.MessageProperties{MessageID: uint64(7), Subject: new("new"), ContentType: new("a/b"), GroupSequence: new(uint32(5))},
		object{"a": "new", "b": int8(2), "other": "c"}, "n",
	})
}

func TestAShovelFrom10DeletesItselfAfterItsCount(t *testing.T) {
	eachWay(t, func(t *testing.T, here, there *site) {
		there.send("", there.queue("from", nil), numbered(1, 20)...)
		here.shovel(joined(there.at("src", "amqp10", "from"), here.at("dest", "", here.queue("to", nil)), object{"src-delete-after": 7, "src-prefetch-count": 3}))
		here.await("parameters/shovel/V/s", false)
		there.awaitReady("from", 13)
		equal(t, "the messages moved", here.inspect("to").Messages, 7)
		if next := expect(t, there.consume("from"), 8, 8); next.Redelivered && !here.isRabbitMQ {
			t.Error("it took more than its count")
		}
	})
}

func TestAShovelFrom10PublishesAMessageAsItWasPublished(t *testing.T) {
	here, there := fromLepus(t)
	deliveries := here.consume(here.bound("q", "amq.topic", "a.*"))
	here.shovel(joined(there.at("src", "amqp10", there.bound("from", "amq.topic", "#")), object{"dest-uri": here.local()}))
	there.send("amq.topic", "a.b", numbered(1, 1)...)
	equal(t, "the key", expect(t, deliveries, 1, 1).RoutingKey, "a.b")
}

func TestAShovelTo10KeepsWhatIsRejectedOrReleased(t *testing.T) {
	here, there := fromLepus(t)
	here.send("", here.queue("from", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1}), numbered(1, 60)...)
	there.queue("to", amqp.Table{"x-max-length": 20, "x-overflow": "reject-publish"})
	here.shovel(joined(here.at("src", "", "from"), there.at("dest", "amqp10", ""), object{"dest-address": "/exchanges/amq.direct/k"}))
	here.awaitError("shovels/V", "gives messages back")
	check(t, there.QueueBind("to", "k", "amq.direct", false, nil))
	here.awaitError("shovels/V", "refuses messages")
	expectAll(t, there.consume("to"), 60)
}

func TestAShovelOf10SaysWhatIsWrong(t *testing.T) {
	here, there := fromLepus(t)
	here.send("", here.queue("from", nil), numbered(1, 3)...)
	ends := joined(here.at("src", "", "from"), there.at("dest", "amqp10", "to"))
	for uri, want := range map[string]string{
		strings.Replace(there.uri10(), ":guest@", ":hush@", 1): "refused the login by PLAIN",
		there.uri10() + "&sasl=external":                       "offers no login by EXTERNAL",
		there.uri10() + "-none":                                there.vhost + "-none",
	} {
		here.shovel(joined(ends, object{"dest-uri": uri}))
		here.awaitError("shovels/V", want)
		equal(t, "whether the password shows", bytes.Contains(here.must("GET", "shovels/V", nil), []byte("hush")), false)
	}
	// A path is a virtual host too, and no user is an anonymous login.
	here.shovel(joined(ends, object{"dest-uri": there.shown()}))
	here.awaitError("shovels/V", "amqp:not-found: no queue 'to'")
	expect(t, there.consume(there.queue("to", nil)), 1, 3)
}

func TestAMessageTooLargeForA10DestinationHoldsUpTheRestAndDoublesNone(t *testing.T) {
	onlyLepus(t)
	here, there := newLepus(t), newLepus(t, settings{"max_message_size": "2000"})
	here.send("", here.queue("from", nil), slices.Concat(numbered(1, 300), []amqp.Publishing{{Body: make([]byte, 3000)}}, numbered(1, 3))...)
	here.shovel(joined(here.at("src", "amqp10", "from"), there.at("dest", "amqp10", there.queue("to", nil))))
	here.awaitError("shovels/V", "the broker takes 2000")
	here.must("DELETE", "parameters/shovel/V/s", nil)
	here.awaitReady("from", 4)
	equal(t, "the messages moved", there.inspect("to").Messages, 300)
}

func TestAShovelGoesOnInAStreamOf10FromWhereItWas(t *testing.T) {
	t.Parallel()
	there, config := newOther(t), configOf(t)
	config.DataDir = t.TempDir()
	b := start(t, config)
	here := siteOf(t, b)
	there.send("", there.queue("from", amqp.Table{"x-queue-type": "stream"}), numbered(1, 10)...)
	// The others read queues of messages that have offsets, and learn without a failure that those are no streams.
	here.set("shovel", "1", joined(there.at("src", "amqp10", "from"), there.at("dest", "amqp10", there.queue("between", nil)),
		object{"src-consumer-args": object{"x-stream-offset": "first"}}))
	here.set("shovel", "2", joined(there.at("src", "amqp10", "between"), there.at("dest", "amqp10", there.queue("last", nil)),
		object{"reconnect-delay": 0, "src-consumer-args": object{"x-priority": 1}}))
	here.set("shovel", "3", joined(there.at("src", "amqp091", "last"), there.at("dest", "amqp091", there.queue("to", nil)), object{"reconnect-delay": 0}))
	deliveries := there.consume("to")
	expect(t, deliveries, 1, 10)
	here.awaitSettled("shovels/V")
	check(t, b.Close())
	there.send("", "from", numbered(11, 20)...)
	start(t, config)
	expect(t, deliveries, 11, 20)
}

func TestAStaticShovelHas10Ends(t *testing.T) {
	t.Parallel()
	there, config := newOther(t), configOf(t)
	config.File = filepath.Join(t.TempDir(), "advanced.config")
	there.send("", there.queue("from", nil), numbered(1, 1)...)
	check(t, os.WriteFile(config.File, []byte(strings.ReplaceAll(`[{rabbitmq_shovel, [{shovels, [
	  {s, [{source, [{protocol, amqp10}, {uris, ["THERE"]}, {source_address, <<"/queues/from">>}, {prefetch_count, 10}]},
	       {destination, [{protocol, amqp10}, {uris, ["THERE"]}, {target_address, <<"declared">>}, {add_forward_headers, true},
	         {properties, [{user_id, <<"guest">>}, {creation_time, 5000}]}, {application_properties, [{<<"n">>, 3}]},
	         {message_annotations, [{<<"x-note">>, <<"m">>}]}, {delivery_annotations, [{<<"x-hop">>, <<"d">>}]}]}]}]}]}].`, "THERE", there.uri10())), 0o600))
	start(t, config)
	there.await("queues/V/declared", true)
	m := there.get10(there.queue("declared", nil))
	equal(t, "the message", []any{m.Properties.UserID, m.Properties.CreationTime.Unix(), m.ApplicationProperties, m.Annotations["x-note"], m.Annotations["x-opt-shovel-type"]},
		[]any{[]byte("guest"), int64(5), object{"n": int64(3)}, "m", "static"})
}

func TestFaulty10EndsAreRefused(t *testing.T) {
	onlyLepus(t)
	here := newLepus(t)
	for want, more := range map[string]object{
		"needs a host": {"src-uri": "amqp://"}, "needs a user": {"src-uri": "amqp://127.0.0.1:1?sasl=plain"}, "sasl must": {"src-uri": "amqp://127.0.0.1:1?sasl=x"},
		"another hostname": {"dest-uri": "amqp://127.0.0.1:1/a?hostname=b"}, "max_frame_size": {"dest-uri": "amqp://127.0.0.1:1?max_frame_size=9"},
		"not found": {"src-address": nil}, "Unrecognised": {"dest-queue": "q"}, "queue-length": {"src-delete-after": "queue-length"},
		"can have only": {"src-consumer-args": object{"x-other": 1}}, "whole number": {"dest-properties": object{"group_sequence": "x"}},
		"cannot be a list": {"dest-application-properties": object{"a": []int{1}}},
	} {
		status, answer := here.request("PUT", "parameters/shovel/V/s", object{"value": joined(here.at("src", "amqp10", "a"), here.at("dest", "amqp10", "b"), more)})
		if status != 400 || !bytes.Contains(answer, []byte(want)) {
			t.Errorf("%v: %d %s", more, status, answer)
		}
	}
}
