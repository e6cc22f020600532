package buffer

import (
	"bytes"
	"testing"
)

func TestGatheredPartsStayWholeAsTheBufferMoves(t *testing.T) {
	const most = 4 * smallBytes
	var got, want []byte
	for i := 1; len(want) <= most; i++ {
		part := bytes.Repeat([]byte{byte(i)}, 100_003)
		if got, want = Gather(got, part, most), append(want, part...); cap(got) > max(most, len(got)) {
			t.Fatalf("%d bytes have a buffer of %d", len(got), cap(got))
		}
	}
	if !bytes.Equal(Grow(got, most), want) {
		t.Error("the bytes have changed")
	}
}

func TestDropTakesItsOwnPagesAndNoOthers(t *testing.T) {
	const from, end = 100, 100 + 2*smallBytes
	all := bytes.Repeat([]byte{1}, end+100)
	Drop(all[from:from:end])
	if all[smallBytes] != 0 || bytes.Contains(all[:from], []byte{0}) || bytes.Contains(all[end:], []byte{0}) {
		t.Error("its middle is not gone, or its neighbours are")
	}
}
