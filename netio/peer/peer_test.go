package peer

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lepusmq/lepus/engine/link"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var testKey = sync.OnceValue(func() *Key { key, _ := NewKey("secret"); return key })

// An ear has what one topic of a node hears of other nodes.
type ear struct {
	self     link.NodeID
	payloads chan []byte
	links    chan bool
}

func (e ear) Receive(_ link.NodeID, payload []byte) { e.payloads <- payload }

func (e ear) Linked(peer link.NodeID, up bool) {
	if peer != e.self {
		e.links <- up
	}
}

type node struct {
	*Network
	ears [link.Topics]ear
}

func listen(t testing.TB, id link.NodeID, options Options) *node {
	options.Listen, options.Key, options.Log = "127.0.0.1:0", testKey(), slog.New(slog.DiscardHandler)
	options.Answer = func(request []byte) []byte { return bytes.Repeat(request, 100_000) }
	network, err := Listen(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = network.Close() })
	n := &node{Network: network}
	n.Identify(Identity{"c", id, n.Addr().String()})
	for topic := range link.Topics {
		n.ears[topic] = ear{id, make(chan []byte, 4096), make(chan bool, 4096)}
		n.Serve(topic, n.ears[topic])
	}
	return n
}

func (n *node) await(t testing.TB, up bool) {
	t.Helper()
	if got := <-n.ears[0].links; got != up {
		t.Fatalf("the link is up: %v", got)
	}
}

func pair(t testing.TB, compress bool) (a, b *node) {
	a, b = listen(t, 1, Options{Timeout: time.Minute, Compress: compress}), listen(t, 2, Options{Timeout: time.Minute})
	a.SetMembers(nil, 1) // it has not heard of the other
	b.SetMembers(map[link.NodeID]string{1: a.self.Address}, 2)
	a.await(t, true)
	b.await(t, true)
	return a, b
}

func TestPayloadsArriveWholeAndInOrder(t *testing.T) {
	for _, compress := range []bool{false, true} {
		a, b := pair(t, compress)
		r := rand.New(rand.NewPCG(1, 2))
		for _, ends := range [][2]*node{{a, b}, {b, a}, {a, a}} {
			var sent [link.Topics][][]byte
			for i := range 200 {
				size := []int{0, 1, r.IntN(300), pieceBytes - 1, pieceBytes, pieceBytes + 1, 2 * pieceBytes}[r.IntN(7)]
				topic, payload := link.Topic(r.IntN(int(link.Topics))), bytes.Repeat([]byte{byte(i), heartbeat, 3}, size)[:size]
				sent[topic] = append(sent[topic], payload)
				ends[0].Send(ends[1].Self(), topic, bytes.Clone(payload))
			}
			for topic := range link.Topics {
				for i, want := range sent[topic] {
					if got := <-ends[1].ears[topic].payloads; !bytes.Equal(got, want) {
						t.Fatalf("payload %d of topic %d has %d bytes, not %d", i, topic, len(got), len(want))
					}
				}
				if left := ends[0].Backlog(ends[1].Self(), topic); left != 0 {
					t.Errorf("%d bytes are left", left)
				}
			}
		}
	}
}

func TestALargePayloadDoesNotHoldUpOtherTopics(t *testing.T) {
	o, wire, ended := outbox{open: true}, new(bytes.Buffer), make(chan struct{})
	o.add(link.Metadata, make([]byte, 3*pieceBytes))
	o.add(link.Queues, []byte("small"))
	close(ended)
	var order []link.Topic
	if err := o.writeTo(bufio.NewWriter(wire), false, time.Hour, ended); err != nil {
		t.Fatal(err)
	}
	if err := readFrom(wire, false, func(topic link.Topic, _ []byte) { order = append(order, topic) }); !errors.Is(err, io.EOF) || len(order) != 2 || order[0] != link.Queues {
		t.Errorf("%v, then %v", order, err)
	}
}

// relay passes connections on, and loses what comes back while deaf is set.
func relay(t *testing.T, to string, deaf *atomic.Bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
			go func() {
				defer near.Close()
				buffer := make([]byte, 4096)
				for n, err := far.Read(buffer); err == nil; n, err = far.Read(buffer) {
					if !deaf.Load() {
						_, _ = near.Write(buffer[:n])
					}
				}
			}()
		}
	}()
	return listener.Addr().String()
}

func TestALinkThatIsSilentOneWayGoesDownAtBothEndsAndComesBack(t *testing.T) {
	var deaf atomic.Bool
	a, b := listen(t, 1, Options{Timeout: 200 * time.Millisecond}), listen(t, 2, Options{Timeout: 200 * time.Millisecond})
	a.SetMembers(nil, 1)
	b.SetMembers(map[link.NodeID]string{1: relay(t, a.self.Address, &deaf)}, 2)
	for _, up := range []bool{true, false, true} {
		a.await(t, up)
		b.await(t, up)
		deaf.Store(up)
	}
}

func TestANodeAtANewAddressIsFound(t *testing.T) {
	a, b := pair(t, false)
	_ = a.Close()
	b.await(t, false)
	listen(t, 1, Options{Timeout: time.Minute}).SetMembers(map[link.NodeID]string{2: b.self.Address}, 2)
	b.await(t, true)
}

func TestOnlyMembersOfTheClusterAreLetIn(t *testing.T) {
	a, b := pair(t, false)
	a.SetMembers(nil, 2)
	b.await(t, false)
	for words, who := range map[string]Identity{"forgotten": b.self, "different clusters": {"other", 3, ""}, "copies": a.self} {
		if _, err := testKey().dial(t.Context(), a.self.Address, hello{Identity: who}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%+v: %v", who, err)
		}
	}
	if reply, err := testKey().Call(t.Context(), a.self.Address, []byte("ab")); len(reply) != 200_000 {
		t.Errorf("a reply of %d bytes: %v", len(reply), err)
	}
	stranger, _ := NewKey("another")
	if _, err := stranger.Call(t.Context(), a.self.Address, nil); !errors.Is(err, errStranger) {
		t.Errorf("a stranger takes the node for one of its own: %v", err)
	}
	// Callers that check nothing: with another key, with none, and with the certificate but not its key.
	borrowed := tls.Certificate{Certificate: testKey().config.Certificates[0].Certificate, PrivateKey: stranger.config.Certificates[0].PrivateKey}
	for i, certificates := range [][]tls.Certificate{stranger.config.Certificates, nil, {borrowed}} {
		careless := &Key{&tls.Config{InsecureSkipVerify: true, Certificates: certificates}}
		if _, err := careless.Call(t.Context(), a.self.Address, []byte("ab")); err == nil {
			t.Errorf("caller %d is answered", i)
		}
	}
}

func FuzzReadFrom(f *testing.F) {
	f.Add([]byte{0, 2, 'a', 'b', heartbeat, 4, 0}, false)
	f.Add([]byte{9}, true)
	f.Fuzz(func(t *testing.T, wire []byte, compressed bool) {
		delivered := 0
		if readFrom(bytes.NewReader(wire), compressed, func(_ link.Topic, payload []byte) { delivered += len(payload) }) == nil || !compressed && delivered > len(wire) {
			t.Errorf("%d bytes came of %d", delivered, len(wire))
		}
	})
}

func BenchmarkLink(b *testing.B) {
	for name, size := range map[string]int{"256B": 256, "64KiB": 64 << 10, "4MiB": 4 << 20} {
		b.Run(name, func(b *testing.B) {
			from, to := pair(b, false)
			payload, window, sent := make([]byte, size), min(1024, 16<<20/size), 0
			for b.SetBytes(int64(size)); b.Loop(); sent++ {
				if from.Send(2, link.Queues, payload); sent >= window {
					<-to.ears[link.Queues].payloads
				}
			}
		})
	}
}

func TestANameServerThatIsSlowIsWaitedFor(t *testing.T) {
	answer, usual := make(chan struct{}), net.DefaultResolver
	defer func() { net.DefaultResolver = usual }()
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		<-answer
		return nil, errors.New("its late answer")
	}}
	time.AfterFunc(attemptTime+attemptTime/5, func() { close(answer) })
	if _, err := testKey().Call(t.Context(), "node.invalid.:1", nil); err == nil || !strings.Contains(err.Error(), "its late answer") {
		t.Errorf("a call gives %v", err)
	}
}

func TestAPayloadTakesMemoryOnlyAsItArrives(t *testing.T) {
	for topic := range link.Topics {
		wire := append(binary.AppendUvarint([]byte{byte(topic)}, mostPayloadBytes), make([]byte, pieceBytes)...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := readFrom(bytes.NewReader(wire), false, nil)
		if runtime.ReadMemStats(&after); !errors.Is(err, io.EOF) || after.TotalAlloc-before.TotalAlloc > mostPayloadBytes/16 {
			t.Errorf("one piece of topic %d took %d bytes, and ended with %v", topic, after.TotalAlloc-before.TotalAlloc, err)
		}
	}
}

func TestPayloadsThatOutgrowTheirMemoryArriveWhole(t *testing.T) {
	a, b := pair(t, false)
	random := rand.NewChaCha8([32]byte{})
	for _, size := range []int{16 * pieceBytes, 16*pieceBytes + 1, 33 * pieceBytes, 300 * pieceBytes} {
		want := make([]byte, size)
		_, _ = random.Read(want)
		topics := []link.Topic{link.Metadata, link.Queues}
		for _, topic := range topics {
			a.Send(b.Self(), topic, bytes.Clone(want))
		}
		for _, topic := range topics {
			if got := <-b.ears[topic].payloads; !bytes.Equal(got, want) {
				t.Errorf("%d bytes of topic %d came as %d others", size, topic, len(got))
			}
		}
	}
}
