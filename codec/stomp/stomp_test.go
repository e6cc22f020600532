package stomp

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/lepusmq/lepus/codec/wire091"
)

func headersOf(h *Head) map[string]string {
	all := map[string]string{}
	for _, header := range h.Headers {
		all[string(header.Name)] = string(header.Value)
	}
	return all
}

var awkwardText = rapid.StringOfN(rapid.RuneFrom([]rune("ab:\\\n\rnc é")), 0, 6, -1)

func TestWrittenHeadersAreReadBackAndTheFirstOfANameCounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		version, want, b := rapid.SampledFrom([]Version{V11, V12}).Draw(t, "version"), map[string]string{}, []byte("SEND\n")
		for _, name := range rapid.SliceOf(rapid.OneOf(awkwardText, rapid.SampledFrom(names[:]))).Draw(t, "names") {
			value := awkwardText.Draw(t, "value")
			if b = AppendHeader(b, version, name, value); rapid.Bool().Draw(t, "CRLF") {
				b = append(b[:len(b)-1], "\r\n"...)
			}
			if _, repeated := want[name]; !repeated {
				want[name] = value
			}
		}
		b = append(b, '\n')
		var h Head
		if size, err := h.Parse(b[:rapid.IntRange(0, len(b)-1).Draw(t, "cut")], version); size != 0 || err != nil {
			t.Fatalf("a part gives %d, %v", size, err)
		}
		if size, err := h.Parse(append(b, "body\x00"...), version); size != len(b) || err != nil || !maps.Equal(headersOf(&h), want) || len(h.Headers) != len(want) {
			t.Fatalf("got %d, %v and %q, want %q", size, err, h.Headers, want)
		}
		for name := Other + 1; name < nameCount; name++ {
			value, ok := h.Get(name)
			if wanted, has := want[name.String()]; ok != has || string(value) != wanted {
				t.Fatalf("%s is %q, want %q", name, value, wanted)
			}
		}
	})
}

func TestOnlyLaterVersionsHaveEscapesAndNotInConnect(t *testing.T) {
	for _, test := range []struct {
		version       Version
		command, want string
	}{{V10, "SEND", `a\cb`}, {V11, "SEND", " a:b"}, {V12, "STOMP", " a:b"}, {V12, "CONNECT", ` a\cb`}} {
		var h Head
		if _, err := h.Parse([]byte(test.command+"\npasscode: a\\cb\n\n"), test.version); err != nil || h.Text(Passcode, "") != test.want {
			t.Errorf("%+v: got %q, %v", test, h.Text(Passcode, ""), err)
		}
	}
	if got := string(AppendHeader(nil, V10, "a:\n", "\\:\nb")); got != `a\c\n:\:\nb`+"\n" {
		t.Errorf("1.0 writes %q", got)
	}
}

// The earlier input may be another core's by then.
func TestAHeadKeepsNothingOfEarlierInput(t *testing.T) {
	var h Head
	for _, text := range []string{"SEND\na:b\n\n", "SE"} {
		if size, err := h.Parse([]byte(text), V12); err != nil || (size == 0) != (len(h.Command)+len(h.Headers) == 0) {
			t.Errorf("%q gives %d bytes, %v and %q", text, size, err, h.Command)
		}
	}
}

func TestAHeadIsBounded(t *testing.T) {
	many := func(n int) string { return "SEND\n" + strings.Repeat("a:\n", n) + "\n" }
	large := func(n int) string { return "SEND\na:" + strings.Repeat("x", n-len("SEND\na:\n\n")) + "\n\n" }
	for text, want := range map[string]string{
		many(maxHeaders): "", many(maxHeaders + 1): "more than 256 headers",
		large(MaxHeadBytes): "", large(MaxHeadBytes + 1): "more than 65536 bytes",
		"SEND\na:b\x00": "ends before the blank line", "SEND\na:\x00\n\n": "ends before the blank line", "SEND\na:\\\n\n": "unknown escape",
	} {
		if _, err := new(Head).Parse([]byte(text), V12); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func TestDestinationsMapToRoutesAndBack(t *testing.T) {
	for destination, want := range map[string]string{
		"q": "|q /queue/q", "/queue/a%2Fb%2f": "|a/b%2f /queue/a%2Fb%252f", "/amq/queue/q": "|q /queue/q", "/reply-queue/a/b": "|a/b /queue/a%2Fb",
		"/topic/a.#": "amq.topic|a.# /topic/a.#", "/exchange/x": "x| /exchange/x", "/exchange/x/": "x| /exchange/x", "/exchange/x/a:b": `x|a:b /exchange/x/a\cb`,
		"/queue": "Invalid destination", "/amq/queue/": "Invalid destination", "/topic/" + strings.Repeat("k", 256): "Invalid destination",
		"/exchange/" + strings.Repeat("x", 256): "Invalid destination", "a/b": "Unknown destination", "/topics/a": "Unknown destination",
	} {
		route, _, err := AppendRoute(nil, []byte(destination), "amq.topic")
		got, _, _ := strings.Cut(fmt.Sprint(err), ":")
		if err == nil {
			exchange, key := wire091.SplitRoute(route)
			got = fmt.Sprintf("%s|%s %s", exchange, key, bytes.TrimSpace(AppendDestination(nil, V12, route)[len("destination:"):]))
		}
		if got != want {
			t.Errorf("%.40s: got %q, want %q", destination, got, want)
		}
	}
}

// FuzzSend makes a message of any head, and checks that its MESSAGE is well formed.
func FuzzSend(f *testing.F) {
	f.Add([]byte("SEND\r\ndestination:/exchange/x/a%2Fb\r\npriority:1\ntimestamp:2\npersistent:true\nreply-to:q\nack:\\c\\n\n\n"), uint8(V12))
	f.Add([]byte("SUBSCRIBE\ndestination: q\nx-stream-offset:timestamp=1\nx-stream-filter:a,b\nx-expires:1\ncontent-length:0\n\n"), uint8(V10))
	f.Fuzz(func(t *testing.T, input []byte, number uint8) {
		var h, again Head
		version, before := Version(number%3), slices.Clone(input)
		size, err := h.Parse(input, version)
		if !bytes.Equal(input, before) || size > len(input) {
			t.Fatalf("parsing took %d bytes, and left %q", size, input)
		} else if size == 0 || err != nil {
			return
		}
		queue, _ := h.QueueArguments()
		consumer, _ := h.ConsumerArguments()
		if queue.Check() != nil || consumer.Check() != nil {
			t.Fatalf("bad arguments: %q, %q", queue, consumer)
		}
		var p wire091.Properties
		destination, _ := h.Get(Destination)
		route, _, err := AppendRoute(nil, destination, "amq.topic")
		if err != nil || h.Properties(&p) != nil {
			return
		}
		if err := p.Decode(p.AppendTo(nil)); err != nil {
			t.Fatal(err)
		}
		b := EndHead(AppendProperties(AppendDestination([]byte("MESSAGE\n"), version, route), version, &p, ""), 7)
		if len(b) > MaxHeadBytes || len(h.Headers) == maxHeaders {
			return
		}
		if size, err := again.Parse(b, version); size != len(b) || err != nil || again.Text(ContentLength, "") != "7" || again.Has(Subscription) {
			t.Fatalf("%q gives %d, %v", b, size, err)
		}
	})
}

func TestHeadThatComesByteByByteIsParsedTwice(t *testing.T) {
	for _, end := range []string{"\n", "\r\n"} {
		frame := []byte("SEND" + end + strings.Repeat("name:value"+end, 200) + end)
		var h Head
		var partial Partial
		parses, size := 0, 0
		for n := 1; n <= len(frame); n++ {
			if !partial.Awaits(frame[:n]) {
				parses++
				size, _ = h.Parse(frame[:n], V12)
				partial.Note(frame[:n], size)
			}
		}
		if parses != 2 || size != len(frame) {
			t.Errorf("%d parses found %d of %d bytes", parses, size, len(frame))
		}
	}
}
