package front

import (
	"slices"
	"testing"
)

type copies struct{ bytes int64 }

func (c *copies) CopiedBytes() int64 { return c.bytes }

// A steady flow of smaller messages would otherwise always have some copies under way.
func TestNoClaimOvertakesTheOldestWhileThatWaitsForCopies(t *testing.T) {
	m, store := NewMemory(8*32), &copies{20}
	var granted []int64
	for _, bytes := range []int64{16, 2} {
		m.claims = append(m.claims, &claim{wanted: bytes, engine: store, granted: func() { granted = append(granted, bytes) }})
		m.waiting++
	}
	if m.Reconsider(); len(granted) > 0 {
		t.Errorf("beside 20 bytes of copies, the claims of %v are granted", granted)
	}
	store.bytes = 10
	if m.Reconsider(); !slices.Equal(granted, []int64{16, 2}) {
		t.Errorf("beside 10 bytes of copies, the claims of %v are granted", granted)
	}
}
