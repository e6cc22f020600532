package links

import (
	"fmt"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// BenchmarkLinks times a backlog of persistent messages of 200 bytes over each kind of link, with default
// settings, between two processes of one product. Its b.N is the number of rounds.
func BenchmarkLinks(b *testing.B) {
	for product, count := range map[string]int{"lepus": 400_000, "rabbitmq": 40_000} {
		b.Run(product, func(b *testing.B) {
			here, there := launch(b, product, 6000), launch(b, product, 6010)
			for _, kind := range []string{"push", "pull", "push10", "pull10", "exchange", "queue"} {
				b.Run(kind, func(b *testing.B) {
					var rates []float64
					for b.Loop() {
						rates = append(rates, rateOf(here.on(b), there.on(b), kind, count))
					}
					b.ReportMetric(slices.Sorted(slices.Values(rates))[len(rates)/2], "messages/s")
					b.ReportMetric(0, "ns/op")
				})
			}
		})
	}
}

func (s site) on(t testing.TB) *site {
	s.t = t
	return s.neighbour()
}

// rateOf leaves out the first tenth, and with it the time that the link takes to start.
func rateOf(here, there *site, kind string, count int) float64 {
	from, to, queue, args := there, here, "fed", amqp.Table(nil)
	begin := func() { here.follow(there, object{}) }
	switch here.queue("fed", nil); kind {
	case "push":
		from, to = here, there
		begin = func() {
			here.shovel(object{"src-uri": here.local(), "src-queue": "fed", "dest-uri": there.uri(), "dest-queue": "fed"})
		}
	case "pull":
		begin = func() {
			here.shovel(object{"src-uri": there.uri(), "src-queue": "fed", "dest-uri": here.local(), "dest-queue": "fed"})
		}
	case "push10":
		from, to = here, there
		begin = func() { here.shovel(joined(here.at("src", "", "fed"), there.at("dest", "amqp10", "fed"))) }
	case "pull10":
		begin = func() { here.shovel(joined(there.at("src", "amqp10", "fed"), here.at("dest", "", "fed"))) }
	case "exchange":
		here.exchange("fed", "fanout")
		here.bound("to", "fed", "")
		queue, args = fmt.Sprintf("federation: fed -> %s:%s:fed", here.clusterName(), here.vhost), amqp.Table{"x-queue-type": "classic"}
	case "queue": // a shovel is the consumer, as a client library would be the limit
		here.shovel(object{"src-uri": here.local(), "src-queue": "fed", "dest-uri": here.local(), "dest-queue": here.queue("to", nil)})
	}
	arrivals := map[bool]string{true: to.queue("fed", nil), false: "to"}[kind != "exchange" && kind != "queue"]
	from.queue(queue, args)
	for range count / 10_000 {
		from.send("", queue, slices.Repeat([]amqp.Publishing{{Body: make([]byte, 200), DeliveryMode: amqp.Persistent}}, 10_000)...)
	}
	begin()
	await := func(least int) (n int, at time.Time) {
		eventually(here.t, "whether they have arrived", func() bool {
			n, at = to.inspect(arrivals).Messages, time.Now()
			return n >= least
		}, true)
		return n, at
	}
	first, started := await(count / 10)
	last, ended := await(count)
	here.must("DELETE", "vhosts/V", nil)
	there.must("DELETE", "vhosts/V", nil)
	return float64(last-first) / ended.Sub(started).Seconds()
}
