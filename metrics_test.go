package lepus

import (
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// scraped is the value of each series, by its name and labels as they are written.
type scraped map[string]float64

func (u httpUser) scrape(path string) scraped {
	u.t.Helper()
	all := scraped{}
	for line := range strings.Lines(u.expect(200, "GET", path, "")) {
		if space := strings.LastIndex(line, " "); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			must(u.t, err)
			all[line[:space]] = value
		}
	}
	return all
}

func (s scraped) has(t *testing.T, want scraped) {
	t.Helper()
	for series, value := range want {
		if got, ok := s[series]; !ok || got != value {
			t.Errorf("%s: got %v (present: %v), want %v", series, got, ok, value)
		}
	}
}

// makeTraffic leaves one message ready and one unacknowledged, of five that were routed and one that was not.
func makeTraffic(t *testing.T, b *Broker, queue string) {
	conn, err := amqp.Dial(b.URL())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	_, err = ch.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-max-length": 3})
	must(t, err)
	for _, key := range []string{"nowhere", queue, queue, queue, queue, queue} {
		confirm, err := ch.PublishWithDeferredConfirm("", key, false, false, amqp.Publishing{Body: []byte("body")})
		must(t, err)
		confirm.Wait()
	}
	for _, noAck := range []bool{true, false} {
		_, _, err = ch.Get(queue, noAck)
		must(t, err)
	}
}

func TestMetricsCountTraffic(t *testing.T) {
	b, guest := overHTTP(t, overTCP(nil))
	makeTraffic(t, b, "a")
	makeTraffic(t, b, "b")
	guest.scrape("/metrics").has(t, scraped{
		"rabbitmq_connections": 2, "rabbitmq_connections_opened_total": 2, "rabbitmq_connections_closed_total": 0, "rabbitmq_queues": 2,
		"rabbitmq_queue_messages_ready": 2, "rabbitmq_queue_messages_unacked": 2, "rabbitmq_queue_messages_bytes": 16,
		"rabbitmq_channel_messages_published_total": 12, "rabbitmq_exchange_messages_published_total": 12,

		`rabbitmq_global_publishers{protocol="amqp091"}`:                            2,
		`rabbitmq_global_messages_received_total{protocol="amqp091"}`:               12,
		`rabbitmq_global_messages_confirmed_total{protocol="amqp091"}`:              12,
		`rabbitmq_global_messages_routed_total{protocol="amqp091"}`:                 10,
		`rabbitmq_global_messages_unroutable_dropped_total{protocol="amqp091"}`:     2,
		`rabbitmq_global_messages_delivered_total{protocol="amqp091"}`:              4,
		`rabbitmq_global_messages_delivered_get_auto_ack_total{protocol="amqp091"}`: 2,
		`lepus_core_messages_received_total{core="0"}`:                              12,

		`rabbitmq_global_messages_dead_lettered_maxlen_total{dead_letter_strategy="disabled",queue_type="rabbit_classic_queue"}`: 4,
	})
	guest.scrape("/metrics/per-object").has(t, scraped{
		`rabbitmq_queue_messages{queue="a",vhost="/"}`: 2, `rabbitmq_queue_messages_published_total{queue="b",vhost="/"}`: 5,
	})

	detailed := guest.scrape("/metrics/detailed?family=queue_consumer_count&family=vhost_status&vhost=%2F")
	detailed.has(t, scraped{`rabbitmq_detailed_queue_consumers{queue="a",vhost="/"}`: 0, `rabbitmq_cluster_vhost_status{vhost="/"}`: 1})
	if len(detailed) != 7 { // the consumers and the type of each queue, the virtual host, the build and the identity
		t.Error(detailed)
	}
	if other := guest.scrape("/metrics/detailed?family=queue_metrics&family=channel_metrics&vhost=other"); len(other) != 2 {
		t.Error(other)
	}
	guest.expect(400, "GET", "/metrics/detailed?family=unknown", "")
	guest.expect(404, "GET", "/metrics/unknown", "")
}

func TestCountersOutlastWhatTheyCounted(t *testing.T) {
	b, guest := overHTTP(t, overTCP(nil))
	makeTraffic(t, b, "q")
	before := guest.scrape("/metrics")
	guest.scrape("/metrics/detailed?family=channel_exchange_metrics&family=queue_delivery_metrics&vhost=other")
	guest.expect(204, "DELETE", "/api/vhosts/%2F", "")
	guest.scrape("/metrics").has(t, scraped{`rabbitmq_global_messages_received_total{protocol="amqp091"}`: 6, "rabbitmq_queue_messages": 0})
	guest.expect(201, "PUT", "/api/vhosts/%2F", "")
	makeTraffic(t, b, "q")
	after := guest.scrape("/metrics")
	for series, value := range before {
		if strings.Contains(series, "_total") && after[series] < value {
			t.Errorf("%s went from %v to %v", series, value, after[series])
		}
	}
	after.has(t, scraped{
		`rabbitmq_global_messages_received_total{protocol="amqp091"}`: 12, "rabbitmq_channel_messages_published_total": 12,
		"rabbitmq_queue_messages_published_total": 10, "rabbitmq_queue_messages": 2,
	})
}

func TestTrafficIsCountedOnceThoughItsConnectionMoves(t *testing.T) {
	b, guest := overHTTP(t, overTCP(map[string]string{"tuning.cores": "2"}))
	c, m := connect(t, b), newMover(t, b)
	for moves := 1; moves <= 3; moves++ {
		c.depth("q")
		c.send(frames{}.publish("", "q", nil, 1))
		c.depth("q")
		now := guest.scrape("/metrics")
		now.has(t, scraped{`rabbitmq_global_messages_received_total{protocol="amqp091"}`: float64(moves)})
		if sum := now[`lepus_core_messages_received_total{core="0"}`] + now[`lepus_core_messages_received_total{core="1"}`]; sum != float64(moves) {
			t.Errorf("the cores have received %v of %d messages", sum, moves)
		}
		eventually(t, "it has moved", func() bool { return m.shuffle() >= moves })
	}
}

func TestAnyNameCanBeScraped(t *testing.T) {
	b, guest := overHTTP(t, overTCP(nil))
	for _, name := range []string{"\xff", "\xfe", `"\xfe"`, "a\"\\b"} {
		makeTraffic(t, b, name)
	}
	guest.scrape("/metrics/per-object").has(t, scraped{
		`rabbitmq_queue_messages{queue="\"\\xff\"",vhost="/"}`: 2,
		`rabbitmq_queue_messages{queue="\"\\xfe\"",vhost="/"}`: 4,
		`rabbitmq_queue_messages{queue="a\"\\b",vhost="/"}`:    2,
	})
}

func TestOnlyThePrometheusPortNeedsNoLogin(t *testing.T) {
	b, guest := overHTTP(t, overTCP(map[string]string{
		"prometheus.tcp.ip": "127.0.0.1", "prometheus.tcp.port": "0", "prometheus.path": "/stats", "prometheus.return_per_object_metrics": "true",
	}))
	guest.define(`{"users":[{"name":"m","password":"m","tags":"monitoring"},{"name":"p","password":"p","tags":"policymaker"}]}`)
	for name, status := range map[string]int{"": 401, "p": 401, "m": 200} {
		user := httpUser{t, guest.base, name}
		user.expect(status, "GET", "/metrics", "")
		user.expect(401, "GET", "/api/definitions", "")
		user.expect(401, "POST", "/api/definitions/%2F", "{}")
	}

	makeTraffic(t, b, "q")
	anybody := httpUser{t: t}
	for _, l := range (host{b}).Listeners() {
		if l.Protocol == "http/prometheus" {
			anybody.base = "http://" + l.Addr.String()
		}
	}
	anybody.scrape("/stats").has(t, scraped{`rabbitmq_queue_messages{queue="q",vhost="/"}`: 2})
	for _, path := range []string{"/metrics", "/statsdetailed", "/api/definitions", "/"} {
		anybody.expect(404, "GET", path, "")
	}
}
