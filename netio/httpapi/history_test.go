package httpapi

import (
	"net/url"
	"testing"
	"time"

	"github.com/lepusmq/lepus/netio/access"
)

// recorded returns the history of a length that is sampled every five seconds.
func recorded(samples int, keep retention, length func(sample int) int) *history {
	h := new(history)
	for i := range samples {
		r := h.record(int64(i) * 5000)
		r.add("subject", readLengths(length(i), 0), keep)
		h = r.next
	}
	return h
}

func shown(t *testing.T, h *history, query string) string {
	values, _ := url.ParseQuery(query)
	r, err := readRates(values, h)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := r.show(nil, readLengths(0, 0), "subject").find("messages_details").(object).MarshalJSON()
	return string(text)
}

func TestRatesAndSamplesComeFromTheHistory(t *testing.T) {
	lengths := []int{0, 10, 10, 40, 33, 33}
	for _, test := range []struct {
		samples     int
		query, want string
	}{
		{1, "lengths_age=60&lengths_incr=5", `{"rate":0.0,"samples":[{"sample":0,"timestamp":0}],"avg":0.0,"avg_rate":0.0}`},
		{2, "", `{"rate":2.0}`},
		{3, "", `{"rate":0.0}`},
		{5, "msg_rates_age=60&msg_rates_incr=5", `{"rate":-1.4}`},
		{6, "lengths_age=20&lengths_incr=10", `{"rate":0.0,"samples":[{"sample":33,"timestamp":25000},{"sample":40,"timestamp":15000},` +
			`{"sample":10,"timestamp":5000}],"avg":27.667,"avg_rate":1.15}`},
	} {
		if got := shown(t, recorded(test.samples, basicRetention, func(i int) int { return lengths[i] }), test.query); got != test.want {
			t.Errorf("after %d samples: got %s, want %s", test.samples, got, test.want)
		}
	}
}

func TestHistoryIsBoundedAndCheapForWhatIsIdle(t *testing.T) {
	const twoDays = 2 * 24 * 720
	key := seriesKey{lengths, "subject"}
	if h := recorded(100, globalRetention, func(int) int { return 0 }); len(h.series) != 0 {
		t.Errorf("an empty queue has %d series", len(h.series))
	}
	if s := recorded(twoDays, basicRetention, func(int) int { return 7 }).series[key]; len(s.points) != 1 {
		t.Errorf("an idle queue has %d points", len(s.points))
	}
	h := recorded(twoDays, globalRetention, func(i int) int { return i })
	s := h.series[key]
	if len(s.points) > 250 || !s.cut {
		t.Errorf("a busy one has %d points, cut: %v", len(s.points), s.cut)
	}
	for _, tier := range globalRetention {
		at := h.taken - (tier.age - tier.step).Milliseconds()
		if stale := time.Duration(at/5000-s.at(at, 0)) * sampleInterval; stale < 0 || stale > tier.step {
			t.Errorf("the sample from %v ago is off by %v", tier.age, stale)
		}
	}
	if next := h.record(h.taken + 5000).next; len(next.series) != 0 {
		t.Error("a series outlives its subject")
	}
}

func TestSessionsExpire(t *testing.T) {
	var all sessions
	ends := time.Now()
	token := all.start(&session{user: &access.Principal{}, ends: ends})
	if all.find(token, ends.Add(-time.Second)) == nil || all.find(token, ends) != nil || all.find("", ends.Add(-time.Second)) != nil {
		t.Error("a session is not found exactly by its token and until its end")
	}
}
