package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestURLsAreRead(t *testing.T) {
	for url, want := range map[string]Target{
		"amqp://h":                     {"h:5672", 0, "amqp", "h", 5672, "guest", "guest", "/", nil, nil, nil},
		"amqp://h/":                    {"h:5672", 0, "amqp", "h", 5672, "guest", "guest", "/", nil, nil, nil},
		"amqp://u:a=b@[::1]:1/%2Fv%40": {"[::1]:1", 0, "amqp", "::1", 1, "u", "a=b", "/v@", nil, nil, nil},
		"v4.2=amqp://u:p%2F@h:7/v":     {"v4.2", 0, "amqp", "h", 7, "u", "p/", "v", nil, nil, nil},
	} {
		if got, err := parseTarget(url); got != want || err != nil {
			t.Errorf("%s: got %#v, %v", url, got, err)
		}
	}
}

func TestBadURLsAreRefusedWithoutThePassword(t *testing.T) {
	for url, want := range map[string]string{
		"u:secret@h":               "want [label=]amqp://",
		"a b=amqp://u:secret@h":    "want [label=]amqp://",
		"amqp://u:secret/x@h":      "percent-encode",
		"amqp://u:123/secret@h":    "percent-encode",
		"amqp://u:secret%zz@h":     "percent-encode",
		"amqp://u:123#secret@h":    "percent-encode",
		"amqp://u:secret@h?a=1":    "query",
		"amqp://u:secret@":         "host is missing",
		"amqp://u:secret@h:99999":  "from 1 to 65535",
		"amqp://u:secret@first/vh": "URL 2: another is called first:5672",
	} {
		_, err := ParseTargets([]string{"amqp://first", url}, nil)
		if wantError(t, err, want); strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%v shows the password", err)
		}
	}
	_, err := ParseTargets([]string{"amqp://a", "amqp://b"}, []int{1})
	wantError(t, err, "one value for each broker")
	_, err = ParseTargets([]string{"amqp://a"}, []int{1 << 22})
	wantError(t, err, "no process")
}

func FuzzParseTarget(f *testing.F) {
	f.Add("name=amqp://user:password@host:1/vhost")
	f.Fuzz(func(t *testing.T, url string) {
		if target, err := parseTarget(url); err == nil && (target.Label == "" || target.port == 0 || strings.ContainsAny(target.Label, "@\t\n\x1b")) {
			t.Errorf("accepted as %#v", target)
		}
	})
}

func TestFlagsThatCannotApplyAreRefused(t *testing.T) {
	for _, test := range []struct {
		name string
		load Overrides
		want string
	}{
		{"nothing", Overrides{}, "choose from direct-16, "},
		{"connect", Overrides{Size: new(16)}, "--size does not apply"},
		{"bind", Overrides{Acks: new(false)}, "--acks does not apply"},
		{"bind", Overrides{Bindings: new(-1)}, "--bindings must be from 0"},
		{"direct-16", Overrides{Size: new(7)}, "--size must be from 8"},
		{"direct-16", Overrides{Queues: new(0)}, "--queues must be from 1"},
		{"direct-16", Overrides{Prefetch: new(1)}, "needs --acks"},
		{"direct-16", Overrides{Bindings: new(5)}, "needs a topic or headers exchange"},
		{"direct-16", Overrides{Exchange: new("x")}, "--exchange must be"},
		{"topic", Overrides{Bindings: new(3)}, "--bindings must be from 16"},
		{"fanout", Overrides{Window: new(3)}, "--window must be at least 12"},
		{"fanout", Overrides{Size: new(100 << 20)}, "--size is too large"},
		{"direct-16", Overrides{Count: new(5)}, "--count applies only"},
		{"priority", Overrides{Delay: new(time.Second)}, "workload priority: --delay applies only"},
		{"delay", Overrides{Delay: new(time.Microsecond)}, "whole milliseconds"},
		{"delay-paced", Overrides{Delay: new(time.Hour)}, "--rate times --delay"},
		{"backlog", Overrides{Rate: new(5)}, "neither --rate"},
		{"backlog", Overrides{Count: new(0)}, "--count must be from 1"},
		{"priority", Overrides{Consumers: new(2)}, "must not exceed --queues"},
		{"dead-letter-expiry", Overrides{Queues: new(2)}, "--queues must be 1"},
		{"single-active", Overrides{Consumers: new(1)}, "at least two consumers"},
		{"transactions", Overrides{Confirms: new(true)}, "both transactions and --confirms"},
		{"stream", Overrides{Prefetch: new(0)}, "needs --acks and --prefetch"},
		{"quorum", Overrides{Persistent: new(false)}, "always durable"},
	} {
		_, err := Scenarios{}.Select([]string{test.name}, test.load)
		wantError(t, err, test.want)
	}
	for want, change := range map[string]func(*Options){
		"--duration":           func(o *Options) { o.Duration = 0 },
		"--warmup":             func(o *Options) { o.Warmup = -1 },
		"--timeout":            func(o *Options) { o.Timeout = 0 },
		"--repeats":            func(o *Options) { o.Repeats = 0 },
		"run on CPU 1000000":   func(o *Options) { o.DialCPUs = &DialCPUs{Declare: 1_000_000} },
		"there is no CPU -1":   func(o *Options) { o.DialCPUs = &DialCPUs{Declare: -1} },
		"no broker to measure": func(*Options) {},
	} {
		options := brief
		change(&options)
		_, err := Run(t.Context(), nil, nil, options)
		wantError(t, err, want)
	}
}

func TestFlagsAloneDescribeOneRun(t *testing.T) {
	got, err := Scenarios{}.Select(nil, Overrides{Exchange: new("topic"), Queues: new(2000)})
	want := Workload{
		Name: "custom exchange=topic queues=2000", Kind: Deliveries, Exchange: "topic",
		Bindings: 2000, Size: 16, Publishers: 1, Consumers: 1, Queues: 2000,
	}
	if err != nil || len(got) != 1 || got[0] != want {
		t.Errorf("got %+v, %v", got, err)
	}
}
