package store_test

import (
	"testing"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

func TestAFoldKeepsWhatALedgerHasNotApplied(t *testing.T) {
	arrival := func(body string) []byte {
		return append(message.AppendBareStart((&store.Edit{Kind: store.EditArrival}).AppendTo(nil), len(body)), body...)
	}
	entries := [][]byte{arrival("c"), (&store.Edit{Kind: store.EditGone, Count: 1}).AppendTo(arrival("d")), arrival("e")}
	for lost, want := range map[int]string{-1: "b c d e", 1: "a b c c e"} {
		disk := new(storetest.Disk)
		r := opened(t, disk, 0)
		for seq, body := range []string{"a", "b", "c"} { // the lane is ahead of the standing, as after a crash
			r.log(laneA, uint64(seq), body)
		}
		ledger := r.NewLedger(laneA.Queue)
		for i, data := range entries {
			if i != lost {
				ledger.Append(store.Entry{Index: uint64(6 + i), Term: 1, Data: data})
			}
		}
		ledger.Record(&store.Standing{Commit: 5, Applied: 5, Last: 8, NextSeq: 2})
		r.sync()
		must(t, r.close())

		whole := map[uint64]bool{}
		got, err := recovered(t, store.Options{FS: disk, Fold: func(queue uint64, is bool) { whole[queue] = is }})
		if must(t, err); got != want || whole[laneA.Queue] != (lost < 0) {
			t.Errorf("without entry %d: got %q, and whole is %v", lost, got, whole)
		}
		wantRecovered(t, disk, want)
	}
}
