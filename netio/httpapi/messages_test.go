package httpapi_test

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func getting(queue, mode string, count int) string {
	return fmt.Sprintf(`POST /api/queues/%%2F/%s/get {"ackmode":%q,"count":"%d","encoding":"auto"}`, queue, mode, count)
}

func TestPropertiesCrossBetweenHTTPAndAMQP(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok("PUT /api/queues/%2F/q", "PUT /api/queues/%2F/copy")
	const properties = `{"content_type":"a/b","delivery_mode":2,"priority":3,"timestamp":4,"expiration":"600000","user_id":"guest","headers":{"n":1,"f":1.5,"t":{"s":"é"}}}`
	const publish = `POST /api/exchanges/%2F/amq.default/publish {"payload":"/wA=","payload_encoding":"base64",`
	c.want(publish+`"routing_key":"q","properties":`+strings.Replace(properties, `"n":1`, `"n":1,"BCC":["copy"]`, 1)+"}", 200, `{"routed":true}`)
	c.want(publish+`"routing_key":"none","properties":[]}`, 200, `{"routed":false}`)
	if got := c.want(getting("copy", "ack_requeue_false", 5), 200, `[{"payload":"/wA=","payload_encoding":"base64","payload_bytes":2,
		"exchange":"","routing_key":"q","redelivered":false,"message_count":0,"properties":`+properties+"}]"); strings.Contains(got.body, "BCC") {
		t.Error("BCC has reached a consumer")
	}
	_, ch, _ := c.connect("/")
	m, _, err := ch.Get("q", true)
	if must(t, err); string(m.Body) != "\xff\x00" || m.Priority != 3 || m.Timestamp.Unix() != 4 || m.Headers["n"] != int64(1) || m.Headers["f"] != 1.5 {
		t.Errorf("got %+v", m)
	}

	must(t, ch.Publish("", "q", false, false, amqp.Publishing{Body: []byte("abcdef"), Headers: amqp.Table{"b": []byte{255}, "d": amqp.Decimal{Scale: 1, Value: 15}, "v": nil}}))
	c.await("/api/queues/%2F/q/peek?truncate=2", `[{"payload":"ab","payload_bytes":6,"properties":{"headers":{"b":"Not UTF-8, base64 is: /w==","d":1.5,"v":null}}}]`)

	for _, bad := range []string{
		`{"priority":256}`, `{"expiration":"soon"}`, `{"other":1}`, `{"headers":{"CC":"q"}}`, `{"type":{}}`, `3`,
		`{"type":"` + strings.Repeat("t", 256) + `"}`, `{"headers":{"h":"` + strings.Repeat("h", 140_000) + `"}}`,
	} {
		c.want(publish+`"routing_key":"copy","properties":`+bad+"}", 400, `{"error":"bad_request"}`)
	}
	c.wantPayloads("GET /api/queues/%2F/copy/peek", "")
}

func TestPublishingNeedsWhatAnAMQPClientNeeds(t *testing.T) {
	t.Parallel()
	c := start(t, "max_message_size", "10")
	publish := func(exchange, key, properties, payload string) string {
		return fmt.Sprintf(`POST /api/exchanges/%%2F/%s/publish {"routing_key":%q,"properties":%s,"payload":%q,"payload_encoding":"string"}`, exchange, key, properties, payload)
	}
	c.ok(`PUT /api/topic-permissions/%2F/guest {"exchange":"amq.topic","write":"^mine","read":""}`, `PUT /api/queues/%2F/full {"arguments":{"x-max-length":0,"x-overflow":"reject-publish"}}`)
	c.want(publish("amq.topic", "mine", "{}", ""), 200, "")
	c.want(publish("amq.topic", "other", "{}", ""), 401, "")
	c.want(publish("amq.topic", "mine", `{"headers":{"BCC":["other"]}}`, ""), 401, "")
	c.want(publish("amq.topic", "mine", `{"user_id":"other"}`, ""), 400, "")
	c.want(publish("amq.topic", "mine", "{}", "12345678901"), 400, "")
	c.want(publish("amq.rabbitmq.trace", "", "{}", ""), 400, `{"reason":"403 ACCESS_REFUSED - cannot publish to internal exchange 'amq.rabbitmq.trace' in vhost '/'"}`)
	c.want(publish("amq.default", "full", "{}", ""), 400, "")
	c.want(publish("none", "", "{}", ""), 404, `{"error":"not_found","reason":"exchange_not_found"}`)
}

func TestGetHasFourAckModes(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok("PUT /api/queues/%2F/dead", `PUT /api/queues/%2F/q {"arguments":{"x-dead-letter-exchange":"","x-dead-letter-routing-key":"dead"}}`)
	c.publish("q", "a", "b", "c", "d")
	c.want(getting("q", "ack_requeue_true", 2), 200, `[{"payload":"a","redelivered":false,"message_count":3},{"payload":"b","message_count":2}]`)
	c.want(getting("q", "reject_requeue_true", 3), 200, `[{"payload":"a","redelivered":true},{"payload":"b"},{"payload":"c","redelivered":false}]`)
	c.wantPayloads(getting("q", "ack_requeue_false", 0), "")
	c.wantPayloads(getting("q", "ack_requeue_false", 1), "a")
	c.wantPayloads(getting("q", "reject_requeue_false", 2), "b c")
	c.want(getting("q", "other", 1), 400, "")
	c.wantPayloads("GET /api/queues/%2F/q/peek", "d")
	c.await("/api/queues/%2F/dead/peek", `[{"payload":"b"},{"payload":"c","properties":{"headers":{"x-first-death-reason":"rejected"}}}]`)
}

func TestALargeBodyComesWholeInEitherEncoding(t *testing.T) {
	t.Parallel()
	c, text := start(t), strings.Repeat("\"é🐇\n", 3)+strings.Repeat("🐇x", 50_000)
	c.ok("PUT /api/queues/%2F/q")
	_, ch, _ := c.connect("/")
	must(c, ch.Publish("", "q", false, false, amqp.Publishing{Body: []byte(text)}))
	c.await("/api/queues/%2F/q", `{"messages":1}`)
	const path = "/api/queues/%2F/q/peek?truncate=1000000&encoding="
	if got := get[[]struct{ Payload string }](c, path+"auto")[0].Payload; got != text {
		t.Errorf("as text, %d bytes come as %d others", len(text), len(got))
	}
	if got := get[[]struct{ Payload []byte }](c, path+"base64")[0].Payload; string(got) != text {
		t.Errorf("in base64, %d bytes come as %d others", len(text), len(got))
	}
}

// fill publishes messages whose bodies start with their numbers, each in six digits.
func (c *client) fill(queue string, count, size int) {
	_, ch, _ := c.connect("/")
	for i := range count {
		body := append(fmt.Appendf(nil, "%06d", i), make([]byte, size)...)
		_, _ = rand.Read(body[6:]) // so that it takes as much on the disk
		must(c, ch.Publish("", queue, false, false, amqp.Publishing{DeliveryMode: uint8(1 + i%2), Body: body}))
	}
	c.await("/api/queues/%2F/"+queue, fmt.Sprintf(`{"messages":%d}`, count))
}

// wantRun peeks at numbered messages, of which the one at that position has that number.
func (c *client) wantRun(queue string, from, count, first, expected int) {
	c.Helper()
	got := get[[]struct {
		Payload  string
		Position int
	}](c, fmt.Sprintf("/api/queues/%%2F/%s/peek?from=%d&count=%d&truncate=6", queue, from, count))
	for i, m := range got {
		if number, _ := strconv.Atoi(m.Payload); number != first+i || m.Position != from+i {
			c.Fatalf("%s from %d: message %d is %+v", queue, from, i, m)
		}
	}
	if len(got) != expected {
		c.Errorf("%s from %d: %d messages, want %d", queue, from, len(got), expected)
	}
}

func TestPeekShowsAnyRangeOfAnyQueueAndTakesNothing(t *testing.T) {
	t.Parallel()
	const count = 6000
	for name, arguments := range map[string]string{
		"paged": `{}`, "lazy": `{"x-queue-mode":"lazy"}`, "quorum": `{"x-queue-type":"quorum"}`, "expiring": `{"x-message-ttl":3600000}`,
		"stream": `{"x-queue-type":"stream","x-stream-max-segment-size-bytes":1000000}`,
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, "store.memory_budget", "1MiB")
			c.ok(`PUT /api/queues/%2F/q {"durable":true,"arguments":` + arguments + "}")
			c.fill("q", count, 1000)
			eventually(t, "most of the queue is on disk", func() bool {
				return get[map[string]any](c, "/api/queues/%2F/q")["messages_paged_out"].(float64) > count/2
			})
			c.wantRun("q", 0, 2*count, 0, count)
			for from := 0; from < count; from += 353 {
				c.wantRun("q", from, 40, from, min(40, count-from))
			}
			c.wantRun("q", count, 5, 0, 0)
			c.wantRun("q", 1<<61, 5, 0, 0)
			if name == "stream" {
				return
			}
			c.ok(getting("q", "ack_requeue_false", 1500), getting("q", "ack_requeue_true", 700))
			c.wantRun("q", 0, count, 1500, count-1500)
			c.wantRun("q", 699, 3000, 2199, 3000)
			c.want("GET /api/queues/%2F/q/peek?from=699&count=2", 200, `[{"redelivered":true},{"redelivered":false}]`)
			c.want("GET /api/queues/%2F/q", 200, `{"messages":4500}`)
		})
	}
}

func TestPeekStartsAtWhatAStreamStillHas(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok(`PUT /api/queues/%2F/q {"durable":true,"arguments":{"x-queue-type":"stream","x-stream-max-segment-size-bytes":100000}}`)
	c.fill("q", 12_000, 1000)
	c.ok(`PUT /api/policies/%2F/p {"pattern":"","definition":{"max-length-bytes":5000000}}`)
	eventually(t, "the stream is cut, and peek shows the rest", func() bool {
		left := get[struct{ Messages int }](c, "/api/queues/%2F/q").Messages
		all := get[[]struct{ Payload string }](c, "/api/queues/%2F/q/peek?count=12000&truncate=6")
		return left > 0 && left < 6000 && len(all) == left && all[0].Payload == fmt.Sprintf("%06d", 12_000-left)
	})
}

func TestPeekGoesByPriority(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok(`PUT /api/queues/%2F/q {"arguments":{"x-max-priority":5}}`)
	for i, priority := range []int{1, 5, 0, 5} {
		c.ok(fmt.Sprintf(`POST /api/exchanges/%%2F//publish {"routing_key":"q","payload":"%d","payload_encoding":"string","properties":{"priority":%d}}`, i, priority))
	}
	c.wantPayloads("GET /api/queues/%2F/q/peek?from=1", "3 0 2")
}

func TestMoveKeepsOrderAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := start(t, "store.memory_budget", "1MiB")
	c.ok(`PUT /api/queues/%2F/from {"durable":true}`, `PUT /api/queues/%2F/to {"durable":true}`,
		`PUT /api/queues/%2F/small {"arguments":{"x-max-length":10,"x-overflow":"reject-publish"}}`)
	c.fill("from", 5000, 500)
	const move = "POST /api/queues/%2F/from/move "
	c.want(move+`{"destination":"none"}`, 404, "")
	c.want(move+`{"destination":"from"}`, 400, "")
	c.want(move+`{"destination":"small"}`, 400, `{"reason":"after moving 10 messages: a queue refused the message"}`)
	c.want(move+`{"destination":"to","count":90}`, 200, `{"moved":90}`)
	c.want(move+`{"destination":"to"}`, 200, `{"moved":4900}`)
	c.want(move+`{"destination":"to","count":5}`, 200, `{"moved":0}`)
	c.wantRun("small", 0, 5000, 0, 10)
	c.wantRun("to", 0, 5000, 10, 4990)
}

func TestOnlyAdministratorsReachIntoExclusiveQueues(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok(`PUT /api/users/u {"password":"p","tags":"management"}`, `PUT /api/permissions/%2F/u {"configure":".*","write":".*","read":".*"}`, "PUT /api/queues/%2F/open")
	_, ch, _ := c.connect("/")
	_, err := ch.QueueDeclare("q", false, false, true, false, nil)
	must(t, err)
	c.publish("q", "m")
	for _, line := range []string{
		getting("q", "ack_requeue_false", 1), "GET /api/queues/%2F/q/peek", "DELETE /api/queues/%2F/q/contents", "DELETE /api/queues/%2F/q",
		`POST /api/queues/%2F/q/move {"destination":"open"}`, "POST /api/bindings/%2F/e/amq.direct/q/q",
	} {
		c.as("u", "p").want(line, 400, "")
	}
	c.want("GET /api/queues/%2F/q", 200, `{"exclusive":true,"owner_pid_details":{"peer_host":"127.0.0.1"}}`)
	c.wantPayloads("GET /api/queues/%2F/q/peek", "m")
	c.ok("DELETE /api/queues/%2F/q")
}

func TestExplainShowsTheWayAMessageWouldTake(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.ok("PUT /api/queues/%2F/a", "PUT /api/queues/%2F/b", `PUT /api/exchanges/%2F/x {"type":"topic","arguments":{"alternate-exchange":"amq.headers"}}`,
		`POST /api/bindings/%2F/e/x/q/a {"routing_key":"a.*"}`, `POST /api/bindings/%2F/e/x/q/a {"routing_key":"other"}`,
		`POST /api/bindings/%2F/e/amq.headers/q/b {"arguments":{"h":1}}`)
	const explain = "POST /api/exchanges/%2F/x/explain "
	c.want(explain+`{"routing_key":"a.b"}`, 200, `{"bindings":[{"routing_key":"a.*"}],"alternates":[],"queues":["a"]}`)
	c.want(explain+`{"routing_key":"z","headers":{"h":1}}`, 200, `{"bindings":[{"source":"amq.headers"}],"alternates":[{"source":"x","destination":"amq.headers"}],"queues":["b"]}`)
	c.want(explain+`{"routing_key":"z","headers":{"h":1.0}}`, 200, `{"bindings":[],"queues":[]}`)
	c.want(`POST /api/exchanges/%2F/amq.default/explain {"routing_key":"a","headers":{"CC":["b"]}}`, 200, `{"queues":["a","b"]}`)
	c.want("GET /api/overview", 200, `{"queue_totals":{"messages":0}}`)
}
