package httpapi

import (
	"math"
	"net/http"
	"net/url"
	"strconv"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// A family is figures that are sampled together, each shown with its rate beside it.
type family struct {
	// span is the prefix of the query's parameters that ask for samples.
	span string
	// counters never fall, unless what they count has started anew.
	counters       bool
	names, details []string
}

func newFamily(span string, counters bool, names ...string) *family {
	f := &family{span: span, counters: counters, names: names}
	for _, name := range names {
		f.details = append(f.details, name+"_details")
	}
	return f
}

// A reading is the values of a family's figures, in the order of their names.
type reading struct {
	*family
	values [12]int64
}

func read[N int | int64 | uint64](f *family, values ...N) reading {
	r := reading{family: f}
	for i, value := range values {
		r.values[i] = int64(value)
	}
	return r
}

func (r *reading) isZero() bool { return r.values == [len(r.values)]int64{} }

var (
	lengths = newFamily("lengths", false, "messages", "messages_ready", "messages_unacknowledged")
	traffic = newFamily("msg_rates", true, "publish", "deliver_get", "confirm", "return_unroutable", "drop_unroutable",
		"deliver", "deliver_no_ack", "get", "get_no_ack", "get_empty", "redeliver", "ack")
	queueTraffic    = newFamily("msg_rates", true, "publish", "deliver_get", "deliver", "get", "redeliver", "ack")
	exchangeTraffic = newFamily("msg_rates", true, "publish_in", "publish_out")
	octets          = newFamily("data_rates", true, "recv_oct", "send_oct")
	resources       = newFamily("node_stats", false, "mem_used", "disk_free")
	churn           = newFamily("node_stats", true, "connection_created", "connection_closed")
	coreLoad        = newFamily("node_stats", true, "cpu_time", "publish", "deliver_get")
)

func readLengths(ready, unacknowledged int) reading {
	return read(lengths, ready+unacknowledged, ready, unacknowledged)
}

func handedOut(t *shard.Traffic) uint64 { return t.Delivered + t.DeliveredNoAck + t.Got + t.GotNoAck }

func readTraffic(t *shard.Traffic) reading {
	return read(traffic, t.Published, handedOut(t), t.Confirmed, t.Returned, t.Dropped,
		t.Delivered, t.DeliveredNoAck, t.Got, t.GotNoAck, t.GotEmpty, t.Redelivered, t.Acknowledged)
}

func readQueueTraffic(q *queue.Stats) reading {
	return read(queueTraffic, q.Published, q.Delivered+q.Got, q.Delivered, q.Got, q.Redelivered, q.Acknowledged)
}

func readExchangeTraffic(x *meta.Exchange) reading {
	return read(exchangeTraffic, x.Published.Load(), x.Routed.Load())
}

func readOctets(c *shard.ConnectionInfo) reading { return read(octets, c.ReceivedBytes, c.SentBytes) }

func readChurn(c *shard.Census) reading {
	return read(churn, int(c.Opened), max(0, int(c.Opened)-len(c.Connections)))
}

func (s *Server) readResources() reading {
	used, _ := s.Engine.Memory()
	free, _ := s.Host.Disk()
	return read(resources, used, free)
}

// A rate is always written with a decimal point, as RabbitMQ's are, for clients that go by that.
type rate float64

func (r rate) appendTo(b []byte) []byte {
	if whole := int64(r); rate(whole) == r {
		return append(strconv.AppendInt(b, whole, 10), ".0"...)
	}
	return strconv.AppendFloat(b, float64(r), 'f', -1, 64)
}

func roundedRate(r float64) rate { return rate(math.Round(r*1000) / 1000) }

// mostSamples is how many samples of one figure a request may ask for.
const mostSamples = 500

// A span asks for a sample every step, as far back as age, both in milliseconds.
type span struct{ age, step int64 }

// rates adds what one request wants to know of the past to the figures that it shows.
type rates struct {
	*history
	disabled bool
	spans    map[string]span
}

func readRates(query url.Values, h *history) (rates, error) {
	r := rates{history: h, disabled: query.Get("disable_stats") == "true", spans: map[string]span{}}
	for _, prefix := range []string{"lengths", "msg_rates", "data_rates", "node_stats"} {
		if !query.Has(prefix+"_age") || !query.Has(prefix+"_incr") {
			continue
		}
		age, ageErr := strconv.ParseInt(query.Get(prefix+"_age"), 10, 32)
		step, stepErr := strconv.ParseInt(query.Get(prefix+"_incr"), 10, 32)
		if ageErr != nil || stepErr != nil || age <= 0 || step <= 0 || age/step > mostSamples {
			return r, &problem{http.StatusBadRequest, "bad_request",
				"Invalid range parameters: age " + query.Get(prefix+"_age") + ", incr " + query.Get(prefix+"_incr")}
		}
		r.spans[prefix] = span{1000 * age, 1000 * step}
	}
	return r, nil
}

// still is the details of most figures, made once.
var still any = object{{"rate", rate(0)}}

// show appends the figures of a reading. Their past is the sum of that of the subjects.
func (r *rates) show(o object, now reading, subjects ...any) object {
	past := r.of(now.family, subjects)
	span, wantsSamples := r.spans[now.span]
	for i, name := range now.names {
		o = append(o, member{name, now.values[i]})
		if r.disabled {
			continue
		}
		details := still
		if perSecond := roundedRate(r.rate(past, now.family, i)); wantsSamples {
			details = r.samples(object{{"rate", perSecond}}, past, i, span)
		} else if perSecond != 0 {
			details = object{{"rate", perSecond}}
		}
		o = append(o, member{now.details[i], details})
	}
	return o
}

// showTraffic appends message_stats, which RabbitMQ leaves out until something has happened.
func (r *rates) showTraffic(o object, now reading, subjects ...any) object {
	if r.disabled || now.isZero() {
		return o
	}
	return append(o, member{"message_stats", r.show(make(object, 0, 2*len(now.names)), now, subjects...)})
}

// samples appends those of a figure, newest first, with their averages.
func (r *rates) samples(details object, past pasts, figure int, span span) object {
	var values []int64
	oldest, sum := max(r.taken-span.age, past.knownSince(r.since)), 0.0
	for at := r.taken; at >= oldest; at -= span.step {
		// A sample is taken a little before or after its time.
		values = append(values, past.at(at+sampleInterval.Milliseconds()/2, figure))
		sum += float64(values[len(values)-1])
	}
	seconds := float64(max(1, len(values)-1)) * float64(span.step) / 1000
	samples := func(yield func(object) bool) {
		for i, value := range values {
			if !yield(object{{"sample", value}, {"timestamp", r.taken - int64(i)*span.step}}) {
				return
			}
		}
	}
	return append(details, member{"samples", stream(samples)}, member{"avg", roundedRate(sum / float64(len(values)))},
		member{"avg_rate", roundedRate(float64(values[0]-values[len(values)-1]) / seconds)})
}
