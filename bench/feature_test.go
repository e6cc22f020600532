package bench

import (
	"bytes"
	"compress/flate"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// amended returns a delivery of message n with those headers, as if it had been published with that key.
func (r *rig) amended(n uint64, key string, headers field.Table) []byte {
	publish, _ := r.script.batch(newMessageID(0, n), 1, nil)
	_, _, rest := cut(publish)
	_, header, body := cut(rest)
	_, size, encoded, _ := wire091.ReadHeader(header)
	var p wire091.Properties
	if err := p.Decode(encoded); err != nil {
		panic(err)
	}
	p.Set(wire091.Headers, headers)
	frames := wire091.Begin(nil, channel, wire091.BasicPublish).Short(0).ShortStr("x").ShortStr(key).Bits().End()
	frames = append(wire091.AppendHeader(frames, channel, int(size), p.AppendTo(nil)), body...)
	r.tags[0]++
	return asDelivery(frames, consumerTag(0), r.tags[0])
}

func deathHeaders(reason string, count int64) (headers field.Table) {
	death := argument("count", field.Int(count)).With("routing-keys", field.Array(field.String(liveKey))).
		With("time", field.Value{Kind: field.KindTimestamp, Data: make([]byte, 8)})
	for name, value := range map[string]string{"reason": reason, "queue": "x-1", "exchange": "x"} {
		death = death.With(name, field.String(value))
		headers = headers.With("x-first-death-"+name, field.String(value)).With("x-last-death-"+name, field.String(value))
	}
	return headers.With("x-death", field.Array(field.Nested(death)))
}

func TestHeadersThatTheBrokerSetsAreChecked(t *testing.T) {
	const wrong = "lacks the headers"
	offset := func(n int64) field.Table { return argument("x-stream-offset", field.Int(n)) }
	delay := func(n int64) field.Table { return argument("x-delay", field.Int(n)) }
	expired := deathHeaders("expired", 1)
	for _, test := range []struct {
		workload, key string
		first, second field.Table
		want          string
	}{
		{"dead-letter-expiry", deadKey, expired, expired, ""},
		{"dead-letter-expiry", liveKey, expired, expired, "lacks the dead-letter exchange"},
		{"dead-letter-expiry", deadKey, expired, deathHeaders("maxlen", 1), wrong},
		{"dead-letter-expiry", deadKey, expired, deathHeaders("expired", 2), wrong},
		{"dead-letter-expiry", deadKey, expired, expired.AppendWithout(nil, "x-last-death-queue"), wrong},
		{"dead-letter-expiry", deadKey, expired, nil, wrong},
		{"stream", liveKey, offset(0), offset(1), ""},
		{"stream", liveKey, offset(0), offset(0), wrong},
		{"stream", liveKey, offset(0), offset(1).With("more", field.Int(1)), wrong},
		{"delay", liveKey, delay(-10), delay(-10), ""},
		{"delay", liveKey, delay(-10), delay(10), wrong},
	} {
		r := newRig(t, test.workload, Overrides{}, 2)
		r.readAt = time.Second
		wantError(t, r.deliver(0, slices.Concat(r.amended(0, test.key, test.first), r.amended(1, test.key, test.second))), test.want)
	}
}

func TestAnAmendmentAllowsNoOtherChange(t *testing.T) {
	good := newRig(t, "stream", Overrides{}, 1).amended(0, liveKey, argument("x-stream-offset", field.Int(0)))
	for i := range good {
		r, bad := newRig(t, "stream", Overrides{}, 1), slices.Clone(good)
		if bad[i] ^= 0x41; r.deliver(0, bad) == nil && r.delivered > 0 {
			t.Errorf("a change to byte %d of %q passed", i, good)
		}
	}
}

func TestAnEarlyDeliveryFails(t *testing.T) {
	const delay = 10 * time.Millisecond
	for _, paced := range []bool{false, true} {
		for waited, want := range map[time.Duration]string{delay: "", delay / 2: "though its delay is 10ms"} {
			r := newRig(t, "delay", Overrides{}, 1)
			if r.readAt = waited; paced {
				r.pace = newPace(Workload{Rate: 1, Publishers: 1}, &Options{})
			} else {
				r.publishers[0].markAt, r.readAt = time.Second, time.Second+waited
			}
			wantError(t, r.deliver(0, r.amended(0, liveKey, argument("x-delay", field.Int(-10)))), want)
			if paced && want == "" && r.pace.latency().Max != 0 {
				t.Errorf("a punctual message is late by %+v", r.pace.latency())
			}
		}
	}
}

func TestFeaturesDecideWhoMayGetWhatInWhichOrder(t *testing.T) {
	type arrival struct{ consumer, message int }
	two := Overrides{Queues: new(2), Consumers: new(2)}
	for _, test := range []struct {
		workload string
		load     Overrides
		arrivals []arrival
		want     string
	}{
		{"priority", Overrides{}, []arrival{{0, 3}, {0, 3 + priorities}, {0, 0}}, ""},
		{"priority", Overrides{}, []arrival{{0, 3 + priorities}}, "came before message 3"},
		{"single-active", Overrides{}, []arrival{{0, 0}, {1, 1}}, "not the active one"},
		{"consistent-hash", two, []arrival{{1, 0}, {0, 1}, {1, hashKeys}}, ""},
		{"consistent-hash", two, []arrival{{1, 0}, {0, hashKeys}}, "others with its key went to queue 1"},
	} {
		r := newRig(t, test.workload, test.load, 2*hashKeys)
		var err error
		for _, a := range test.arrivals {
			if err == nil {
				err = r.deliver(a.consumer, r.frames(a.consumer, 0, uint64(a.message)))
			}
		}
		wantError(t, err, test.want)
		wantError(t, r.missing(), "is lost or late")
	}
	r := newRig(t, "consistent-hash", two, hashKeys)
	for n := range uint64(hashKeys) {
		wantError(t, r.deliver(1, r.frames(1, 0, n)), "")
	}
	wantError(t, r.missing(), "")
	wantError(t, r.lopsided(), "all 1024 keys went to queue 1")
}

func TestAFeatureComesAfterItsBaselineAndIsDividedByIt(t *testing.T) {
	workloads, err := Scenarios{}.Select([]string{"delay", "delay-random", "delay"}, Overrides{Size: new(32), Delay: new(time.Second)})
	if err != nil || len(workloads) != 3 || workloads[0].Name != "plain size=32" || workloads[2].Name != "delay-random size=32 delay=1s" {
		t.Fatalf("got %+v, %v", workloads, err)
	}
	report := newReport([]Target{{Label: "a"}}, &brief)
	for i, w := range workloads {
		report.addRow(w)[0].add(Sample{Rate: 100 / float64(int(1)<<i)}, nil)
	}
	var table strings.Builder
	if err := report.WriteTable(&table); err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(strings.Fields(table.String()), " "); !strings.Contains(got, "50.0 ÷ plain 0.500") || !strings.HasSuffix(got, "25.0 ÷ plain 0.250") {
		t.Errorf("got the table\n%s", &table)
	}
}

func TestBacklogBodiesCompressToAboutHalf(t *testing.T) {
	for _, size := range []int{200, 16 << 10} {
		var packed bytes.Buffer
		packer, _ := flate.NewWriter(&packed, flate.DefaultCompression)
		next, total := halfCompressibleBodies(size), 0
		for ; total < 256<<10; total += size {
			_, _ = packer.Write(next())
		}
		if err := packer.Close(); err != nil || packed.Len() < total/2 || packed.Len() > total*6/10 {
			t.Errorf("%d bytes in bodies of %d became %d: %v", total, size, packed.Len(), err)
		}
	}
}

func TestPeakMemoryIgnoresAnEarlierHighWaterMark(t *testing.T) {
	var m memoryWatch
	for _, step := range []struct {
		status string
		want   int64
	}{
		{"\nVmHWM:\t 900 kB\nVmRSS:\t 10 kB\n", 10},
		{"\nVmHWM:\t 900 kB\nVmRSS:\t 30 kB\n", 30},
		{"\nVmHWM:\t 900 kB\nVmRSS:\t 20 kB\n", 30},
		{"\nVmHWM:\t 950 kB\nVmRSS:\t 20 kB\n", 950},
	} {
		if err := m.note(step.status); err != nil || m.peak != step.want<<10 {
			t.Errorf("%q: got %d, %v; want %d KiB", step.status, m.peak, err, step.want)
		}
	}
	wantError(t, m.note("Name:\tzombie\n"), "has no Vm")
}
