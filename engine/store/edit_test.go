package store

import (
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lepusmq/lepus/engine/message"
)

func FuzzEdits(f *testing.F) {
	arrival, keep := Edit{Kind: EditArrival, Lane: 1, Item: Item{Time: Never}}, Edit{Kind: EditKeep, Seq: 9, Kept: roaring64.BitmapOf(1, 2, 3, 7, 1<<40)}
	f.Add(keep.AppendTo(append(message.AppendBareStart(arrival.AppendTo(nil), 4), "body"...)))
	f.Fuzz(func(t *testing.T, data []byte) {
		_ = ReadEdits(data, Place{}, func(e *Edit) error {
			encoded := e.AppendTo(nil)
			if e.Kind <= EditCopy {
				encoded = append(encoded, e.stored...)
			}
			if err := ReadEdits(encoded, Place{}, func(again *Edit) error {
				if again.Kind != e.Kind || again.Lane != e.Lane || again.Seq != e.Seq || again.Count != e.Count {
					t.Fatalf("%+v comes back as %+v", e, again)
				}
				return nil
			}); err != nil {
				t.Fatalf("%+v comes back as %v", e, err)
			}
			return nil
		})
	})
}

func FuzzLedgerNotes(f *testing.F) {
	f.Add(appendNumbers(nil, noteEntry, 2, 1, 0), appendNumbers(nil, noteStanding, 1, 0, 1, 1, 1, 2, 0, 0, 0, 1, 1, 0))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var m Minutes
		if m.read(first) && m.read(second) && m.trim() && len(m.Entries) > 0 && m.Entries[len(m.Entries)-1].Index != m.Last {
			t.Fatalf("%+v is taken for whole", m)
		}
	})
}
