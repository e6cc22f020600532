package bridge

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
)

// A recorder is a connection that keeps what it is sent.
type recorder struct {
	net.Conn
	sent bytes.Buffer
}

func (r *recorder) Write(b []byte) (int, error) { return r.sent.Write(b) }

// scripted returns an end whose broker sends those frames, and takes all.
func scripted(ctx context.Context, frames []byte) (*remote10, *recorder) {
	r, conn := &remote10{mostPayload: 100}, &recorder{}
	r.line, r.conn, r.reader = newLine(ctx, "", &endpoint{}), conn, bufio.NewReader(bytes.NewReader(frames))
	r.arrivals, r.leaving, r.mostBody, r.window, r.credit = make(chan *batch, len(frames)), make(chan struct{}), 1<<16, 1<<30, 1<<30
	return r, conn
}

func (r *remote10) takeAll() (all []*Message, err error) {
	err = r.listen()
	r.handOver()
	close(r.arrivals)
	for b := range r.arrivals {
		for i := range b.messages {
			all = append(all, &b.messages[i])
		}
	}
	return all, err
}

func transferOf(id uint32, payload string, more bool) []byte {
	return append(wire10.AppendTransfer(nil, 0, 0, id, false, more, len(payload)), payload...)
}

func payloadsOf(t *testing.T, frames []byte) (payloads []byte) {
	for len(frames) > 0 {
		var f wire10.Frame
		size := wire10.FrameSize(frames)
		if err := f.Decode(frames[:size]); err != nil {
			t.Fatal(err)
		}
		payloads, frames = append(payloads, f.Payload...), frames[size:]
	}
	return payloads
}

// oddMessage has wide encodings, a descriptor that is a symbol, and keys out of order.
const oddMessage = "\x00\x53\x73\xd0\x00\x00\x00\x0a\x00\x00\x00\x01\xb1\x00\x00\x00\x01m" +
	"\x00\xa3\x1famqp:application-properties:map\xc1\x0f\x04\xa1\x01z\x70\x00\x00\x00\x01\xa1\x01a\xa3\x01s" +
	"\x00\x53\x75\xb0\x00\x00\x00\x01x\x00\x53\x75\xa0\x00\x00\x53\x78\xc1\x01\x00"

func TestABareMessagePassesByteForByte(t *testing.T) {
	for _, o := range []overlay{{}, {addsTime: true, deliveryAnnotations: field.Table{}.With("x-hop", field.Int(1))}} {
		r, conn := scripted(t.Context(), slices.Concat(transferOf(7, oddMessage[:9], true), transferOf(7, oddMessage[9:], false)))
		messages, _ := r.takeAll()
		if r.sending.overlay = o; r.send(messages) != nil || !bytes.HasSuffix(payloadsOf(t, conn.sent.Bytes()), []byte(oddMessage)) {
			t.Errorf("it became %q", conn.sent.Bytes())
		}
		if got := bytes.Contains(payloadsOf(t, conn.sent.Bytes()), []byte("\x00\x53\x71\xc1\x11\x02\xa3\x05x-hop")); got != o.addsTime {
			t.Errorf("whether it has delivery annotations: %t", got)
		}
	}
}

func TestAMessageThatTellsNoExchangeIsNotSentNowhere(t *testing.T) {
	r, _ := scripted(t.Context(), transferOf(0, oddMessage, false))
	r.subscription.routed = true
	if messages, err := r.takeAll(); len(messages) > 0 || len(r.impasse) == 0 || !errors.Is(<-r.impasse, errUnrouted) {
		t.Errorf("it took %d, and ended with %v", len(messages), err)
	}
}

func TestOnlyAcceptedConfirmsAMessageAndItsFirstOutcomeCounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const count = 12
		before := rapid.SampledFrom([]uint64{0, 1<<32 - 5}).Draw(t, "before") // the ids wrap around
		var w wire10.Writer
		want := map[uint64]bool{}
		for range rapid.IntRange(1, 8).Draw(t, "dispositions") {
			first, more, settled := before+rapid.Uint64Range(0, count).Draw(t, "first"), rapid.Uint64Range(0, 5).Draw(t, "more"), rapid.Bool().Draw(t, "settled")
			kind := rapid.IntRange(0, 3).Draw(t, "state")
			state := []wire10.Value{wire10.AcceptedState, wire10.RejectedState, wire10.ReleasedState, {}}[kind]
			w.Disposition(0, &wire10.Disposition{IsReceiver: true, First: uint32(first), Last: uint32(first + more), Settled: settled, State: state})
			for n := first + 1; n <= min(first+more+1, before+count) && (settled || kind < 3); n++ {
				if _, has := want[n]; !has {
					want[n] = kind == 0
				}
			}
		}
		r, _ := scripted(context.Background(), w.B)
		for r.landed = before; r.outstanding.Len() < count; {
			r.outstanding.Push(true)
		}
		if err := r.listen(); err != io.EOF { //nolint:errorlint // it is the script's own
			t.Fatal(err)
		}
		answers := r.takeAnswers(nil)
		for n := before + 1; n <= before+count+5; n++ {
			i := slices.IndexFunc(answers, func(a answer) bool { return a.number == n || a.multiple && a.number > n })
			if taken, has := want[n]; has != (i >= 0) || has && answers[i].taken != taken {
				t.Fatalf("message %d has %v, want %v", n, answers, want)
			}
		}
	})
}

// FuzzBrokerFrames10 gives what a source sends to the reader, and its messages to a destination.
func FuzzBrokerFrames10(f *testing.F) {
	w := wire10.Writer{B: slices.Concat(transferOf(0, oddMessage[:9], true), transferOf(0, oddMessage[9:], false), transferOf(1, "\x00\x53\x70\x45", false))}
	w.Flow(0, &wire10.Flow{IncomingWindow: 9, HasHandle: true, Credit: 3, Echo: true})
	w.Disposition(0, &wire10.Disposition{IsReceiver: true, State: wire10.RejectedState})
	f.Add(w.B)
	f.Fuzz(func(t *testing.T, frames []byte) {
		source, _ := scripted(t.Context(), frames)
		source.subscription.noAck = true
		messages, _ := source.takeAll()
		for _, m := range messages {
			r, conn := scripted(t.Context(), nil)
			r.sending.overlay = overlay{addsTime: true, hasProperties: true, application: field.Table{}.With("a", field.Int(1))}
			var sent wire10.Message
			if r.send([]*Message{m}) != nil || sent.Decode(payloadsOf(t, conn.sent.Bytes())) != nil || sent.Application.Value().Get("a").Type() != wire10.Long {
				t.Errorf("it became %q", conn.sent.Bytes())
			}
		}
	})
}
