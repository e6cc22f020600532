package wire091

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestFrameStartRoundTrips(t *testing.T) {
	const wire = "\x03\xfe\xdc\xff\x02\x03\x04"
	kind, channel, size := FrameStart([]byte(wire))
	if kind != FrameBody || channel != 0xfedc || size != 0xff020304 {
		t.Errorf("got type %d, channel %#x, size %#x", kind, channel, size)
	}
	if got := AppendFrameStart(nil, kind, channel, size); string(got) != wire {
		t.Errorf("encoded as %q", got)
	}
	if want := append(AppendFrameStart(nil, FrameHeartbeat, 0, 0), FrameEnd); Heartbeat != string(want) {
		t.Errorf("a heartbeat is %q", want)
	}
}

func TestABodyTakesTheFewestFramesThatFit(t *testing.T) {
	const most = MinFrameMax - FrameOverhead
	for size, want := range map[int]int{0: 0, 1: 1, most: 1, most + 1: 2, 3 * most: 3} {
		body := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(body) // never fails
		var joined []byte
		frames := 0
		for b := AppendBody(nil, 7, body, MinFrameMax); len(b) > 0; frames++ {
			kind, channel, n := FrameStart(b)
			if kind != FrameBody || channel != 7 || n > most || b[FrameStartSize+n] != FrameEnd {
				t.Fatalf("%d bytes: frame %d has type %d, channel %d, size %d", size, frames, kind, channel, n)
			}
			joined, b = append(joined, b[FrameStartSize:][:n]...), b[FrameOverhead+n:]
		}
		if frames != want || !bytes.Equal(joined, body) {
			t.Errorf("%d bytes: %d frames carry %d bytes", size, frames, len(joined))
		}
	}
}
