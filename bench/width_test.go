package bench

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
)

func TestARequestIsAnsweredOnlyAtTheBrokersAddress(t *testing.T) {
	const address = directReplyTo + ".a"
	for second, want := range map[string]string{address: "", directReplyTo + ".b": "lacks the headers", directReplyTo: "lacks the headers"} {
		r := newRig(t, "rpc", Overrides{}, 2)
		c, d := r.consumers[0], &amqpDriver{replies: new(subscription)}
		c.frameMax = frameMax
		d.serveRequests(c)
		request := func(n uint64, replyTo string) error {
			var p wire091.Properties
			p.Set(wire091.ReplyTo, []byte(replyTo))
			frames := r.frames(0, 0, n)
			_, _, rest := cut(frames)
			_, _, body := cut(rest)
			method := bytes.Clone(frames[:len(frames)-len(rest)])
			return r.deliver(0, append(wire091.AppendHeader(method, channel, c.bodySize, p.AppendTo(nil)), body...))
		}
		wantError(t, request(0, address), "")
		wantError(t, request(1, second), want)
		if answers := bytes.Count(c.out, []byte(address)); (answers == 2) != (want == "") {
			t.Errorf("after %s it sent %q", second, c.out)
		}
		wantError(t, r.missing(), "is lost or late") // no reply has come
	}
}

func TestBindingsThatWouldTakeTooLongAreGivenUp(t *testing.T) {
	for timeout, want := range map[time.Duration]string{time.Hour: "", -1: "raise --timeout"} {
		made, r := 0, run{options: &Options{Timeout: timeout}}
		wantError(t, r.bindInSteps(5000, func(first, n int) error {
			if first != made {
				t.Errorf("a step starts at %d after %d", first, made)
			}
			made += n
			return nil
		}), want)
		if (made == 5000) != (want == "") {
			t.Errorf("with a time-out of %v it made %d", timeout, made)
		}
	}
}

func FuzzHTTPAnswers(f *testing.F) {
	const routed = "HTTP/1.1 200 OK\r\nContent-Length: 15\r\n\r\n{\"routed\":true}"
	for _, answer := range []string{routed, routed[:len(routed)-1], strings.Replace(routed, "true", "null", 1), strings.Replace(routed, "200", "404", 1)} {
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		c := &httpClient{publisher: &publisher{link: new(link), sent: 1, allowed: 1}}
		err := feed(c.link, []byte(answer), c.parse)
		confirmed := c.confirmed.next > 0
		if confirmed && (err != nil || !strings.Contains(answer, "200") || !strings.Contains(answer, "true")) || !confirmed && answer == routed {
			t.Errorf("confirmed is %v, with error %v", confirmed, err)
		}
	})
}
