package bench

import (
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Latency is the time from when messages were due to be sent until they were read,
// less any delay that they asked for, in microseconds.
type Latency struct {
	P50  float64 `json:"p50"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99.9"`
	Max  float64 `json:"max"`
}

// A pace is an open-loop schedule. The publishers take turns at even intervals
// whatever the broker does, so a stall counts against every message that it
// delays. All times are since the start of the run.
type pace struct {
	interval   float64 // in nanoseconds
	publishers int
	warmup     time.Duration
	histogram  *hdrhistogram.Histogram
}

func newPace(w Workload, o *Options) *pace {
	longest := o.Warmup + o.Duration + o.Timeout + 2*w.Delay + time.Hour
	return &pace{
		interval: float64(time.Second) / float64(w.Rate), publishers: w.Publishers, warmup: o.Warmup,
		histogram: hdrhistogram.New(1, int64(longest), 3),
	}
}

// dueAt returns when a publisher should send its n-th message.
func (p *pace) dueAt(publisher int, n uint64) time.Duration {
	return time.Duration(float64(int64(n)*int64(p.publishers)+int64(publisher)) * p.interval)
}

// due returns how many messages a publisher should have sent by now.
func (p *pace) due(publisher int, now time.Duration) uint64 {
	return uint64(math.Floor((float64(now)/p.interval-float64(publisher))/float64(p.publishers)) + 1)
}

// record takes the time at which a message was read, less any delay that it asked for.
func (p *pace) record(id messageID, at time.Duration) error {
	if due := p.dueAt(id.publisher(), id.number()); due >= p.warmup {
		return p.histogram.RecordValue(int64(max(at-due, 0)))
	}
	return nil
}

// curvePercentiles are those of [Sample.Curve].
var curvePercentiles = []float64{1, 25, 50, 75, 90, 95, 99, 99.5, 99.9, 99.95, 99.99}

func (p *pace) at(percentile float64) float64 {
	return float64(p.histogram.ValueAtPercentile(percentile)) / 1e3
}

// curve is nil when the latency is.
func (p *pace) curve() (all []float64) {
	for i := 0; i < len(curvePercentiles) && p.histogram.TotalCount() > 0; i++ {
		all = append(all, p.at(curvePercentiles[i]))
	}
	return all
}

// latency returns nil if no message was due after the warm-up.
func (p *pace) latency() *Latency {
	if p.histogram.TotalCount() == 0 {
		return nil
	}
	return &Latency{p.at(50), p.at(99), p.at(99.9), p.at(100)}
}
