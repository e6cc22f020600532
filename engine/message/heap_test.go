package message

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestEverySizeHasAClassThatWastesLittle(t *testing.T) {
	// Each class starts one byte beyond the block of the class before.
	size := 1
	for want := range classCount {
		class, block := classOf(size)
		if last, lastBlock := classOf(block); class != want || last != want || lastBlock != block {
			t.Fatalf("sizes %d to %d have classes %d to %d, want %d", size, block, class, last, want)
		}
		if waste := block - size; waste < 0 || waste >= max(block/8, 16) || block%16 != 0 {
			t.Fatalf("size %d gets a block of %d", size, block)
		}
		size = block + 1
	}
	if size-1 != MaxSize+headerSize {
		t.Errorf("the largest block has %d bytes", size-1)
	}
}

// held is a message and what it must contain.
type held struct {
	Ref
	route, properties, body []byte
	references              int
}

func (m held) intact() bool {
	return bytes.Equal(m.Route(), m.route) && bytes.Equal(m.Key(), m.route[3:]) && bytes.Equal(m.Properties(), m.properties) &&
		bytes.Equal(m.Body(), m.body) && m.Size() == headerSize+len(m.route)+len(m.properties)+len(m.body) && m.Home() == 7 && m.Traits() == Traits{}
}

func TestLiveMessagesNeverOverlapOrChange(t *testing.T) {
	// Blocks of 60 KB fill a span quickly, and those of 300 KB have one each.
	sizes := rapid.OneOf(rapid.IntRange(0, 300), rapid.SampledFrom([]int{60_000, 300_000}))
	rapid.Check(t, func(t *rapid.T) {
		h := NewHeap(7)
		defer h.Close()
		var live []held
		var mark byte
		marked := func(size int) []byte {
			mark++
			return bytes.Repeat([]byte{mark}, size)
		}
		release := func(i int) {
			h.Release(live[i].Ref)
			if live[i].references--; live[i].references == 0 {
				live = slices.Delete(live, i, i+1)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"new": func(t *rapid.T) {
				size := sizes.Draw(t, "size")
				for range rapid.IntRange(1, 5).Draw(t, "n") {
					m := held{route: append([]byte("\x01x\x02"), marked(2)...), properties: marked(size % 9), body: marked(size)}
					var err error
					if m.Ref, err = h.New(m.route, m.properties, size); err != nil {
						t.Fatal(err)
					}
					copy(m.Body(), m.body)
					m.references = rapid.IntRange(1, 2).Draw(t, "references")
					m.Retain(m.references - 1)
					live = append(live, m)
				}
			},
			"release": func(t *rapid.T) {
				for range rapid.IntRange(0, 2*len(live)).Draw(t, "n") {
					if len(live) > 0 {
						release(rapid.IntRange(0, len(live)-1).Draw(t, "which"))
					}
				}
			},
			"trim": func(*rapid.T) { h.Trim() },
			"": func(t *rapid.T) {
				if h.Live() != len(live) || slices.ContainsFunc(live, func(m held) bool { return !m.intact() }) {
					t.Fatalf("%d messages are live, want %d intact ones", h.Live(), len(live))
				}
			},
		})
		for len(live) > 0 {
			release(0)
		}
		h.Trim()
		if h.Trim(); h.Mapped() != 0 {
			t.Fatalf("an empty heap keeps %d bytes", h.Mapped())
		}
	})
}

func TestSpanInUseBetweenTrimsIsKeptAndItsBlockReused(t *testing.T) {
	h := NewHeap(0)
	defer h.Close()
	var first Ref
	for i := range 4 {
		m, err := h.New([]byte{0, 0}, nil, 100)
		if err != nil {
			t.Fatal(err)
		}
		if i == 0 {
			first = m
		}
		h.Release(m)
		if h.Trim(); m != first || h.Mapped() == 0 {
			t.Fatalf("message %d is at %#x, want %#x; %d bytes are mapped", i, m, first, h.Mapped())
		}
	}
}

func TestMessageBeyondTheLargestClassIsRefused(t *testing.T) {
	h := NewHeap(0)
	defer h.Close()
	if _, err := h.New([]byte{0}, nil, MaxSize); err == nil || h.Live() != 0 || h.Mapped() != 0 {
		t.Errorf("got %v, with %d messages in %d bytes", err, h.Live(), h.Mapped())
	}
}

func TestAMessageComesBackWithItsLastReference(t *testing.T) {
	h := NewHeap(0)
	defer h.Close()
	for more := range 3 * mostReleased {
		m, err := h.New([]byte{0, 0}, nil, 1)
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			m.Retain(more)
			for range more {
				h.Release(m)
			}
		}
		before := h.Live()
		if h.Release(m); before != 1 || h.Live() != 0 {
			t.Fatalf("with %d more references, %d messages are live before the last release and %d after", more, before, h.Live())
		}
	}
}
