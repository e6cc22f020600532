package wire091

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// drawPiece returns bytes with spare capacity of any size, in which there are other bytes.
func drawPiece(t *rapid.T, label string, most int) []byte {
	piece := rapid.SliceOfN(rapid.Byte(), 0, most).Draw(t, label)
	spare := bytes.Repeat([]byte{0xEE}, rapid.IntRange(0, 2*Slack).Draw(t, "spare"))
	return slices.Clip(slices.Concat(piece, spare))[:len(piece)]
}

func plainFrame(kind FrameType, channel uint16, payload ...[]byte) []byte {
	whole := slices.Concat(payload...)
	return append(append(AppendFrameStart(nil, kind, channel, len(whole)), whole...), FrameEnd)
}

func TestDeliveriesAreEncodedAsIfFieldByField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		channel, size := rapid.Uint16().Draw(t, "channel"), rapid.IntRange(0, 60).Draw(t, "size of the consumer tags")
		consumers := []string{string(bytes.Repeat([]byte("a"), size)), string(bytes.Repeat([]byte("b"), size))}
		firstTags := []uint64{0, rapid.Uint64().Draw(t, "tag")}
		got := drawPiece(t, "before", 40)
		want, before := [][]byte{slices.Clone(got), slices.Clone(got)}, len(got)
		var offsets []int
		for n := range uint64(rapid.IntRange(1, 4).Draw(t, "deliveries")) {
			route, properties, body := drawPiece(t, "route", 200), drawPiece(t, "properties", 200), drawPiece(t, "body", 300)
			redelivered, frameMax := rapid.Bool().Draw(t, "redelivered"), rapid.IntRange(FrameOverhead+1, 400).Draw(t, "frame max")
			offsets = append(offsets, len(got)-before)
			got = NewDeliverStart(channel, consumers[0]).Append(got, n, redelivered, route)
			got = AppendBody(AppendHeader(got, channel, len(body), properties), channel, body, frameMax)
			for i, consumer := range consumers {
				want[i] = Begin(want[i], channel, BasicDeliver).ShortStr(consumer).LongLong(firstTags[i] + n).Bit(redelivered).Raw(route).End()
				want[i] = append(want[i], plainFrame(FrameHeader, channel, be.AppendUint64([]byte{0, ClassBasic, 0, 0}, uint64(len(body))), properties)...)
				for part := range slices.Chunk(body, frameMax-FrameOverhead) {
					want[i] = append(want[i], plainFrame(FrameBody, channel, part)...)
				}
			}
		}
		if !bytes.Equal(got, want[0]) {
			t.Fatalf("got\n%q, want\n%q", got, want[0])
		}
		if NewDeliverStart(channel, consumers[1]).Readdress(got[before:], offsets, firstTags[1]); !bytes.Equal(got, want[1]) {
			t.Fatalf("readdressed to\n%q, want\n%q", got, want[1])
		}
	})
}

func FuzzCut(f *testing.F) {
	f.Add(plainFrame(FrameBody, 1, []byte("body")), byte(FrameBody), uint16(1), uint16(4))
	f.Add(plainFrame(FrameBody, 1, []byte("body")), byte(FrameBody), uint16(1), uint16(3))
	f.Add(plainFrame(FrameBody, 2, nil), byte(FrameBody), uint16(1), uint16(9))
	f.Add(plainFrame(FrameMethod, 1, nil), byte(FrameBody), uint16(1), uint16(9))
	f.Add([]byte("\x03\x00\x00\xff\xff\xff\xff\xce"), byte(FrameBody), uint16(1), uint16(9))
	f.Fuzz(func(t *testing.T, b []byte, kind byte, channel, most uint16) {
		var want []byte
		wantSize := 0
		if len(b) >= FrameOverhead {
			k, c, n := FrameStart(b)
			if k == FrameType(kind) && c == channel && n <= int(most) && n+FrameOverhead <= len(b) && b[FrameStartSize+n] == FrameEnd {
				want, wantSize = b[FrameStartSize:][:n], n+FrameOverhead
			}
		}
		if got, size := Cut(b, FrameType(kind), channel, int(most)); size != wantSize || !bytes.Equal(got, want) {
			t.Errorf("got %q of %d bytes, want %q of %d", got, size, want, wantSize)
		}
	})
}
