package links

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus"
)

func TestAShovelMovesAQueueInOrderWhereverItsEndsAre(t *testing.T) {
	for _, mode := range []string{"on-confirm", "on-publish", "no-ack"} {
		t.Run(mode, func(t *testing.T) {
			eachWay(t, func(t *testing.T, here, there *site) {
				// The shovels declare all but the first and the last.
				uris := []string{here.local(), there.uri(), there.uri(), here.local(), here.local()}
				queues := []string{here.queue("0", nil), "1", "2", "3", here.queue("4", nil)}
				here.send("", "0", numbered(1, 1500)...)
				for i := range 4 {
					here.set("shovel", queues[i], object{
						"src-uri": uris[i], "src-queue": queues[i], "dest-uri": uris[i+1], "dest-queue": queues[i+1], "ack-mode": mode,
					})
				}
				expect(t, here.consume("4"), 1, 1500)
			})
		})
	}
}

func TestAShovelKeepsPropertiesAndLargeBodies(t *testing.T) {
	eachWay(t, func(t *testing.T, here, there *site) {
		sent := amqp.Publishing{
			Headers:     amqp.Table{"n": int16(7), "nested": amqp.Table{"list": []any{true, "x", 1.5}}, "raw": []byte{0, 255}},
			ContentType: "a/b", ContentEncoding: "c", DeliveryMode: 2, Priority: 3, CorrelationId: "d", ReplyTo: "e", Expiration: "600000",
			MessageId: "f", Timestamp: time.Unix(1e9, 0), Type: "g", UserId: "guest", AppId: "h", Body: bytes.Repeat([]byte("0123456789"), 50_000),
		}
		here.send("", here.queue("out", nil), sent, amqp.Publishing{})
		here.set("shovel", "out", object{"src-uri": here.local(), "src-queue": "out", "dest-uri": there.uri() + "?frame_max=8192", "dest-queue": "turn"})
		here.set("shovel", "in", object{"src-uri": there.uri(), "src-queue": "turn", "dest-uri": here.local(), "dest-queue": here.queue("in", nil)})
		deliveries := here.consume("in")
		d := receive(t, deliveries)
		equal(t, "the message", amqp.Publishing{
			Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, DeliveryMode: d.DeliveryMode, Priority: d.Priority,
			CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: d.Expiration, MessageId: d.MessageId, Timestamp: d.Timestamp,
			Type: d.Type, UserId: d.UserId, AppId: d.AppId, Body: d.Body,
		}, sent)
		equal(t, "the empty one's size", len(receive(t, deliveries).Body), 0)
	})
}

func TestAShovelFromAnExchangeAddsWhatItIsToldTo(t *testing.T) {
	for name, prefix := range map[string]string{"current names": "dest-", "older names": ""} {
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, here, there *site) {
				deliveries := here.consume(here.bound("q", "amq.topic", "#"))
				here.shovel(object{
					"src-uri": there.uri(), "src-exchange": "amq.topic", "src-exchange-key": "a.*", "dest-uri": here.local(), "dest-exchange": "amq.topic",
					prefix + "add-forward-headers": true, prefix + "add-timestamp-header": true,
					prefix + "publish-properties": object{"delivery_mode": 2, "app_id": "moved"},
				})
				there.awaitBindings("amq.topic", 1)
				there.send("amq.topic", "b.b", numbered(0, 0)...)
				there.send("amq.topic", "a.b", amqp.Publishing{Body: []byte("1"), Type: "kept", Headers: amqp.Table{"x-shovelled": []any{"earlier"}}})
				d := expect(t, deliveries, 1, 1)
				equal(t, "the rest", []any{d.RoutingKey, d.DeliveryMode, d.AppId, d.Type}, []any{"a.b", uint8(2), "moved", "kept"})
				equal[any](t, "its way", d.Headers["x-shovelled"], []any{amqp.Table{
					"shovelled-by": here.clusterName(), "shovel-type": "dynamic", "shovel-name": "s", "shovel-vhost": here.vhost,
					"src-uri": there.shown(), "dest-uri": here.local(), "src-exchange": "amq.topic", "src-exchange-key": "a.*", "dest-exchange": "amq.topic",
				}, "earlier"})
				if at, _ := d.Headers["x-shovelled-timestamp"].(int64); time.Since(time.Unix(at, 0)).Abs() > time.Hour {
					t.Errorf("it was shovelled at %v", d.Headers["x-shovelled-timestamp"])
				}
				here.must("DELETE", "parameters/shovel/V/s", nil)
				there.awaitBindings("amq.topic", 0)
			})
		})
	}
}

func TestAShovelDeletesItselfAfterItsCount(t *testing.T) {
	for after, moved := range map[any]int{7: 7, "queue-length": 20, 0: 0} {
		t.Run("", func(t *testing.T) {
			eachWay(t, func(t *testing.T, here, there *site) {
				there.send("", there.queue("from", nil), numbered(1, 20)...)
				here.shovel(object{"src-uri": there.uri(), "src-queue": "from", "dest-uri": here.local(), "dest-queue": here.queue("to", nil), "src-delete-after": after})
				here.await("parameters/shovel/V/s", false)
				there.awaitReady("from", 20-moved)
				equal(t, "the messages moved", here.inspect("to").Messages, moved)
				expect(t, there.consume("from"), moved+1, 20)
			})
		})
	}
}

func TestAShovelTriesEachOfItsURIs(t *testing.T) {
	eachWay(t, func(t *testing.T, here, there *site) {
		here.send("", here.queue("from", nil), numbered(1, 3)...)
		closed := "amqp://127.0.0.1:1"
		here.shovel(object{"src-uri": here.local(), "src-queue": "from", "dest-uri": []string{closed, there.uri(), closed}, "dest-queue": there.queue("to", nil)})
		expect(t, there.consume("to"), 1, 3)
	})
}

func TestAShovelWaitsForAPredeclaredQueue(t *testing.T) {
	here, there := fromLepus(t)
	here.send("", here.queue("from", nil), numbered(1, 3)...)
	here.shovel(object{"src-uri": here.local(), "src-queue": "from", "dest-uri": there.uri(), "dest-queue": "to", "dest-predeclared": true})
	here.awaitError("shovels/V", "destination "+there.shown()+": NOT_FOUND - no queue 'to'")
	expect(t, there.consume(there.queue("to", amqp.Table{"x-max-priority": 2})), 1, 3)
}

// RabbitMQ's would requeue them until the delivery limit dropped them.
func TestAShovelKeepsWhatAFullQueueRefuses(t *testing.T) {
	here, there := fromLepus(t)
	here.send("", here.queue("from", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1}), numbered(1, 60)...)
	there.queue("to", amqp.Table{"x-max-length": 20, "x-overflow": "reject-publish"})
	here.shovel(object{"src-uri": here.local(), "src-queue": "from", "dest-uri": there.uri(), "dest-queue": "to"})
	here.awaitError("shovels/V", "refuses messages")
	expectAll(t, there.consume("to"), 60)
}

func TestAShovelDeclaresItsDestinationAgainInPlaceOfDroppingMessages(t *testing.T) {
	here, there := fromLepus(t)
	for _, to := range []*site{here, there} {
		uri := map[*site]string{here: here.local(), there: there.uri()}[to]
		here.shovel(object{"src-uri": here.local(), "src-queue": here.queue("from", nil), "dest-uri": uri, "dest-queue": to.queue("to", nil)})
		eventually(t, "where it runs to", func() any { return here.link("shovels/V")["dest_uri"] }, any(strings.Replace(uri, "guest:guest@", "", 1)))
		here.awaitRunning("shovels/V")
		_, err := to.QueueDelete("to", false, false, false)
		check(t, err)
		here.send("", "from", numbered(1, 5)...)
		to.await("queues/V/to", true)
		expectAll(t, to.consume("to"), 5)
		here.awaitSettled("shovels/V")
	}
}

func TestAMessageThatCannotBeTakenHoldsUpTheRestAndDoublesNone(t *testing.T) {
	here, there := fromLepus(t)
	there.send("", there.queue("from", nil), append(append(numbered(1, 1), amqp.Publishing{Body: []byte("2"), UserId: "guest"}), numbered(3, 9)...)...)
	here.addUser("ann", ".*", "policymaker")
	here.set("shovel", "s", object{"src-uri": there.uri(), "src-queue": "from", "dest-uri": here.local(), "dest-queue": here.queue("to", nil)}, "ann")
	here.awaitError("shovels/V", "user_id property set to 'guest' but authenticated user was 'ann'")
	here.addUser("ann", ".*", "policymaker,impersonator")
	deliveries := here.consume("to")
	// The first may have been unconfirmed when the second was refused.
	for string(receive(t, deliveries).Body) == "1" {
		continue
	}
	expect(t, deliveries, 3, 9)
}

func TestAShovelGoesOnInAStreamFromWhereItWas(t *testing.T) {
	t.Parallel()
	there, config := newOther(t), configOf(t)
	config.DataDir = t.TempDir()
	b := start(t, config)
	here, stream := siteOf(t, b), amqp.Table{"x-queue-type": "stream"}
	// The second reads a queue of messages that have offsets, and is no stream.
	here.set("shovel", "1", object{"src-uri": there.uri(), "src-queue": there.queue("from", stream), "dest-uri": here.local(), "dest-queue": "between"})
	here.set("shovel", "2", object{"src-uri": here.local(), "src-queue": "between", "dest-uri": there.uri(), "dest-queue": there.queue("to", nil)})
	here.awaitRunning("shovels/V")
	deliveries := there.consume("to")
	there.send("", "from", numbered(1, 10)...)
	expect(t, deliveries, 1, 10)
	here.awaitSettled("shovels/V")
	check(t, b.Close())
	there.send("", "from", numbered(11, 20)...)
	here = siteOf(t, start(t, config))
	expect(t, deliveries, 11, 20)
	equal(t, "whether a bookmark shows", bytes.Contains(here.must("GET", "definitions", nil), []byte("bookmark")), false)
}

func TestStaticShovelsRunInBothFormats(t *testing.T) {
	t.Parallel()
	there, config := newOther(t), configOf(t)
	config.File = filepath.Join(t.TempDir(), "advanced.config")
	check(t, os.WriteFile(config.File, []byte(strings.ReplaceAll(`[{rabbitmq_shovel, [{shovels, [
	  {out, [{source, [{protocol, amqp091}, {uris, ["amqp://"]}, {queue, <<>>}, {prefetch_count, 10},
	           {declarations, [{'exchange.declare', [{exchange, <<"x">>}, {type, <<"topic">>}, durable]},
	                           {'queue.declare', [{exclusive, true}]},
	                           {'queue.bind', [{exchange, <<"x">>}, {queue, <<>>}, {routing_key, <<"#">>}]}]}]},
	         {destination, [{uris, ["THERE"]}, {add_forward_headers, true},
	           {declarations, [{'queue.declare', [{queue, <<"turn">>}, durable, {arguments, [{<<"x-max-length">>, long, 50}]}]}]},
	           {publish_fields, [{exchange, <<>>}, {routing_key, <<"turn">>}]},
	           {publish_properties, [{delivery_mode, 2}, {headers, [{<<"via">>, longstr, <<"out">>}]}]}]},
	         {ack_mode, on_confirm}]},
	  {back, [{sources, [{broker, "THERE"}]}, {destinations, [{brokers, ["amqp://"]}]}, {queue, <<"turn">>},
	          {publish_fields, [{exchange, <<"amq.fanout">>}]}, {ack_mode, on_publish}, {reconnect_delay, 0.1}]}]}]}].`, "THERE", there.uri())), 0o600))
	here := siteOf(t, start(t, config))
	deliveries := here.consume(here.bound("q", "amq.fanout", ""))
	here.awaitBindings("x", 1)
	here.send("x", "any", amqp.Publishing{Body: []byte("1")})
	d := expect(t, deliveries, 1, 1)
	equal(t, "the message", []any{d.RoutingKey, d.DeliveryMode, d.Headers}, []any{"turn", uint8(2), amqp.Table{"via": "out", "x-shovelled": []any{amqp.Table{
		"shovelled-by": here.clusterName(), "shovel-type": "static", "shovel-name": "out", "src-uri": "amqp://", "dest-uri": there.shown(),
	}}}})
	there.queue("turn", amqp.Table{"x-max-length": 50})
}

func TestAFaultyStaticShovelStopsTheStart(t *testing.T) {
	onlyLepus(t)
	const ends = `{source, [{uris, ["amqp://"]}, {queue, <<"q">>}]}, {destination, [{uris, ["amqp://"]}]}`
	for term, want := range map[string]string{
		`[` + ends + `, {ack_mode, maybe}]`:                                  "ack-mode should be one of",
		`[` + ends + `, {speed, 3}]`:                                         "speed is not a setting",
		`[` + ends + `, {queue, <<"r">>}]`:                                   "queue is given twice",
		`[` + ends + `, {sources, [{declarations, ['queue.purge']}]}]`:       "a declaration must be one of",
		`[{source, [{uris, ["amqp://u:hush@h:x"]}, {queue, <<"q">>}]}]`:      "src-uri is not a valid URI",
		`[{source, [{uris, ["amqp://"]}]}, {destinations, [{broker, "a"}]}]`: "dest-uri is not a valid URI",
	} {
		_, err := lepus.Start(configOf(t, settings{"shovel.static.s": term}))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s: got %v, want %s", term, err, want)
		}
	}
}

func TestFaultyParametersAreRefused(t *testing.T) {
	eachWay(t, func(t *testing.T, here, _ *site) {
		refused := func(component string, value any) {
			status, answer := here.request("PUT", "parameters/"+component+"/V/p", object{"value": value})
			if status != 400 {
				t.Errorf("%v: %d %s", value, status, answer)
			}
		}
		for _, more := range []object{
			{"src-exchange": "x"}, {"dest-queue": "q", "dest-exchange": "x"}, {"ack-mode": "never"}, {"src-prefetch-count": "9"}, {"unheard-of": 1},
			{"src-delete-after": -1}, {"src-delete-after": 3, "ack-mode": "no-ack"}, {"dest-uri": "http://a"}, {"dest-uri": "amqp://:5672"},
			{"dest-uri": "amqp:///nowhere"}, {"dest-uri": "amqp://a/b/c"}, {"dest-publish-properties": object{"colour": "red"}},
			{"dest-add-forward-headers": "yes"}, {"dest-uri": "amqp://a?heartbeat=often"},
		} {
			value := object{"src-uri": here.local(), "src-queue": "q", "dest-uri": here.local()}
			for key, v := range more {
				value[key] = v
			}
			refused("shovel", value)
		}
		refused("shovel", object{"src-uri": here.local(), "dest-uri": here.local()})
		refused("federation-upstream", object{"max-hops": 1})
		refused("federation-upstream", object{"uri": here.local(), "queue-type": "stream"})
		refused("federation-upstream-set", []object{{"exchange": "x"}})
	})
}
