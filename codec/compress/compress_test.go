package compress

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
)

const blockBytes = 64 << 10

// blocks are made up, in the likeness of what queues hold.
func blocks() map[string][]byte {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	fill := func(add func(b []byte, i int) []byte) (b []byte) {
		for i := 0; len(b) < blockBytes; i++ {
			b = add(b, i)
		}
		return b
	}
	noise := make([]byte, blockBytes)
	_, _ = source.Read(noise)
	states := []string{"created", "paid", "packed", "shipped", "returned"}
	return map[string][]byte{
		"random": noise,
		"json": fill(func(b []byte, i int) []byte {
			return fmt.Appendf(b, "\x06orders\x0dorder.changed\x10application/json"+
				`{"id":"%016x%016x","sequence":%d,"customer":%d,"state":%q,"total":%.2f,"items":[{"sku":"SKU-%05d","count":%d}],"at":%d}`,
				random.Uint64(), random.Uint64(), i, random.IntN(1e6), states[random.IntN(len(states))],
				random.Float64()*500, random.IntN(1e5), random.IntN(9), 1.7e12+random.Int64N(1e5))
		}),
		"small": fill(func(b []byte, i int) []byte {
			return append(fmt.Appendf(b, "%c\x00\x01\x01\x00\x00\x0a\x03\x10\x00\x08readings\x10\x00\x02", i), noise[i*16:][:16]...)
		}),
	}
}

func TestBlocksArePackedOnlyWhereThatPays(t *testing.T) {
	for name, raw := range blocks() {
		packed := Pack(nil, raw)
		if stored := len(packed) == len(raw)+1; stored != (name == "random") || !stored && len(packed) > len(raw)*7/8 {
			t.Errorf("%s: %d bytes became %d", name, len(raw), len(packed))
		}
		if _, err := Unpack(nil, packed, len(raw)-1); err == nil {
			t.Errorf("%s: the limit was not kept", name)
		}
	}
}

func FuzzPackAndUnpack(f *testing.F) {
	for _, raw := range blocks() {
		f.Add(raw[:2000])
		f.Add(Pack(nil, raw[:2000]))
	}
	f.Add([]byte{})
	f.Add([]byte{methodS2, 0xff, 0xff, 0xff, 0xff, 0x0f})
	f.Fuzz(func(t *testing.T, data []byte) {
		const before = "before"
		packed := Pack([]byte(before), data)
		raw, err := Unpack([]byte(before), packed[len(before):], len(data))
		if err != nil || string(packed[:len(before)]) != before || string(raw) != before+string(data) {
			t.Errorf("got %q, %v", raw, err)
		}
		raw, err = Unpack([]byte(before), data, blockBytes)
		if !bytes.HasPrefix(raw, []byte(before)) || len(raw) > len(before)+blockBytes || err != nil && string(raw) != before {
			t.Errorf("as a packed block: got %q, %v", raw, err)
		}
	})
}

func BenchmarkMethods(b *testing.B) {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false))
	if err != nil {
		b.Fatal(err)
	}
	decoder, err := zstd.NewReader(nil)
	if err != nil {
		b.Fatal(err)
	}
	defer decoder.Close()
	for _, method := range []struct {
		name   string
		pack   func(dst, raw []byte) []byte
		unpack func(dst, packed []byte) ([]byte, error)
	}{
		{"s2", Pack, func(dst, packed []byte) ([]byte, error) { return Unpack(dst, packed, 2*blockBytes) }},
		{"zstd", func(dst, raw []byte) []byte { return encoder.EncodeAll(raw, dst) },
			func(dst, packed []byte) ([]byte, error) { return decoder.DecodeAll(packed, dst) }},
	} {
		for name, raw := range blocks() {
			packed, out := method.pack(nil, raw), []byte(nil)
			b.Run(fmt.Sprintf("block=%s/method=%s/pack", name, method.name), func(b *testing.B) {
				b.SetBytes(int64(len(raw)))
				for b.Loop() {
					out = method.pack(out[:0], raw)
				}
				b.ReportMetric(100*float64(len(out))/float64(len(raw)), "%size")
			})
			b.Run(fmt.Sprintf("block=%s/method=%s/unpack", name, method.name), func(b *testing.B) {
				b.SetBytes(int64(len(raw)))
				for b.Loop() {
					if out, err = method.unpack(out[:0], packed); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
