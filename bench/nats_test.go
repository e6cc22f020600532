package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A fakeNATS is the protocol's rules, done naively.
type fakeNATS struct {
	mu            sync.Mutex
	subscriptions []fakeSubscription
}

type fakeSubscription struct {
	to                  net.Conn
	subject, group, sid string
}

func (n *fakeNATS) serve(c net.Conn) {
	_, _ = io.WriteString(c, "INFO {\"max_payload\":1000}\r\nPING\r\n")
	for in := bufio.NewReader(c); ; {
		line, err := in.ReadString('\n')
		if err != nil {
			return
		}
		n.mu.Lock()
		switch words := strings.Fields(line); words[0] {
		case "PING":
			_, _ = io.WriteString(c, "PONG\r\n")
		case "SUB":
			n.subscriptions = append(n.subscriptions, fakeSubscription{c, words[1], strings.Join(words[2:len(words)-1], ""), words[len(words)-1]})
		case "PUB":
			var size int
			_, _ = fmt.Sscan(words[2], &size)
			body, served := make([]byte, size+2), map[string]bool{}
			_, _ = io.ReadFull(in, body)
			for _, s := range n.subscriptions {
				if !served[s.group] && !strings.Contains(s.subject, "#") && topicMatches(strings.Split(s.subject, "."), strings.Split(words[1], ".")) {
					served[s.group] = s.group != ""
					_, _ = fmt.Fprintf(s.to, "MSG %s %s %d\r\n%s", words[1], s.sid, size, body)
				}
			}
		}
		n.mu.Unlock()
	}
}

func TestWorkloadsPassOnNATS(t *testing.T) {
	nats := target(t, "nats://"+listen(t, new(fakeNATS).serve))
	for _, w := range []Workload{
		selectOne(t, "latency-20k", Overrides{Queues: new(2), Consumers: new(3), Publishers: new(2)}),
		selectOne(t, "fanout", Overrides{}),
		selectOne(t, "topic", Overrides{Bindings: new(64)}),
		selectOne(t, "connect", Overrides{}),
	} {
		if cell := measureOne(t, nats, w, brief); cell.Median == nil {
			t.Errorf("%s: %+v", w.Name, cell)
		}
	}
	if cell := measureOne(t, nats, selectOne(t, "direct-1k", Overrides{}), brief); cell.Unsupported != "its max_payload is 1000" {
		t.Errorf("got %+v", cell)
	}
}

// newNATSRig returns a consumer that awaits one message, and its delivery.
func newNATSRig(t testing.TB) (*natsClient, []byte) {
	w := selectOne(t, "direct-16", Overrides{})
	d := natsDriver{&run{workload: w, topology: topology{exchange: "x"}}}
	checker := newChecker(w, d.topology, newScript(w, newRouting(w).routes, d))
	checker.publishers = []*publisher{{sent: 1}}
	publish, _ := checker.script.batch(0, 1, nil)
	c := &natsClient{consumer: &consumer{link: &link{bodySize: w.Size}, checker: checker}, bySID: []*subscription{&checker.subscriptions(0, 1)[0]}}
	return c, append([]byte("MSG x.0 0"), publish[len("PUB x.0"):]...)
}

func TestEveryByteFromNATSIsChecked(t *testing.T) {
	c, good := newNATSRig(t)
	if err := feed(c.link, good, c.parse); err != nil || c.checker.delivered != 1 {
		t.Fatalf("%q did not pass: %v", good, err)
	}
	for i := range good {
		c, bad := newNATSRig(t)
		if bad[i] ^= 0x41; feed(c.link, bad, c.parse) == nil && c.checker.delivered > 0 {
			t.Errorf("a change to byte %d of %q passed", i, good)
		}
	}
}

func FuzzNATSInput(f *testing.F) {
	_, delivery := newNATSRig(f)
	f.Add(append([]byte("INFO {}\r\nPING\r\n"), delivery...), uint8(3))
	f.Fuzz(func(t *testing.T, input []byte, split uint8) {
		c, _ := newNATSRig(t)
		for chunk := range slices.Chunk(input, int(split)+1) {
			if feed(c.link, chunk, c.parse) != nil {
				break
			}
		}
		if c.checker.delivered > 1 {
			t.Fatalf("accepted %d deliveries of one publish", c.checker.delivered)
		}
	})
}
