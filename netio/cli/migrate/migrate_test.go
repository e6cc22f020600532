package migrate

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/lepusmq/lepus/netio/cli"
)

// The tests that move messages are in cmd/lepus, since they kill the process.

func FuzzNoURLShowsItsPassword(f *testing.F) {
	for _, seed := range []string{"", "/", "1/", "#", "?", "%", "%2F", "@", ":", " ", "\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		b, err := newBroker("--from", End{URL: "http://ann:" + middle + "hush@host:15672"}, "", cli.Env{})
		if err != nil && strings.Contains(err.Error(), "hush") || err == nil && strings.Contains(b.where, "hush") {
			t.Errorf("got %v, %v", b, err)
		}
	})
}

func TestQueuesOfOldAndNewBrokersAreRead(t *testing.T) {
	for text, want := range map[string]figure{
		`{"arguments":[],"effective_policy_definition":[],"messages_ready":"unknown"}`:       {},
		`{"arguments":{"x-max-length":7},"effective_policy_definition":{"max-length":9}}`:    {7, true},
		`{"arguments":{"x-max-length":-1},"effective_policy_definition":{"max-length":0}}`:   {0, true},
		`{"arguments":{"x-max-length":9007199254740993},"effective_policy_definition":null}`: {9007199254740993, true},
	} {
		var q queue
		if err := json.Unmarshal([]byte(text), &q); err != nil || q.limit("max-length") != want || q.isEmpty() {
			t.Errorf("%s: got %+v, %v", text, q, err)
		}
	}
}

func TestProgressNeverPassesItsEnd(t *testing.T) {
	p := &progress{queues: 1200}
	p.expected.Store(8000)
	for _, step := range []struct {
		moved int64
		want  string
	}{
		{0, "[........................]   0%  0 of 8,000 messages  0 of 1,200 queues  0/s"},
		{2000, "[######..................]  25%  2,000 of 8,000 messages  0 of 1,200 queues  1,000/s  6s left"},
		{9000, "[########################] 100%  9,000 of 9,000 messages  0 of 1,200 queues  4,500/s  0s left"},
	} {
		if p.moved.Store(step.moved); p.line(2*time.Second, true) != step.want {
			t.Errorf("got  %s\nwant %s", p.line(2*time.Second, true), step.want)
		}
	}
}
