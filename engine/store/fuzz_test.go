package store_test

import (
	"bytes"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// survive wants whatever is on a disk to be read or named as damage, and to be readable after a salvage.
func survive(t *testing.T, disk *storetest.Disk) {
	_, err := recovered(t, store.Options{FS: storetest.NewDisk(disk.Files())})
	if err != nil && strings.Contains(err.Error(), "has format version") {
		return
	}
	if err != nil && !errors.As(err, new(*store.Damage)) {
		t.Fatal(err)
	}
	salvaged, err := recovered(t, store.Options{FS: disk, Salvage: func(*store.Damage) {}})
	must(t, err)
	wantRecovered(t, disk, salvaged)
}

func FuzzFrames(f *testing.F) {
	files := sample(f)
	names := slices.Sorted(maps.Keys(files))
	for i, name := range names {
		f.Add(uint8(i), files[name])
		f.Add(uint8(i), []byte{})
	}
	f.Fuzz(func(t *testing.T, which uint8, file []byte) {
		survive(t, with(files, names[int(which)%len(names)], file))
	})
}

// fuzzPayload fuzzes the payload of a file's frame behind valid checksums.
func fuzzPayload(f *testing.F, name string, seal func(file, payload []byte) []byte, seeds ...[]byte) {
	files := sample(f)
	_, payloads, _ := store.FramesOf(files[name])
	for _, payload := range append(payloads, seeds...) {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) { survive(t, with(files, name, seal(files[name], payload))) })
}

func asOnlyFrame(file, payload []byte) []byte {
	notes, _, _ := store.FramesOf(file)
	return store.FileOf(notes[0], payload)
}

func FuzzLogRecords(f *testing.F) {
	highest := append(bytes.Repeat([]byte{0xff}, 9), 1)
	fuzzPayload(f, sampleLog, asOnlyFrame, slices.Concat([]byte{1, 1, 0}, highest, []byte{0, 1, 0, 0, 0, 2, 0, 0, 0, 0}))
}

func FuzzCheckpoint(f *testing.F)     { fuzzPayload(f, "checkpoint", asOnlyFrame) }
func FuzzCatalogChanges(f *testing.F) { fuzzPayload(f, "catalog", asOnlyFrame) }
func FuzzItems(f *testing.F)          { fuzzPayload(f, sampleSegment, store.WithPayload) }

func FuzzStoredMessage(f *testing.F) {
	f.Add([]byte("\x07\x05\x64\x04\x02\x03\x01x\x01k\x00\x00abc"))
	f.Add([]byte("\x00\x00\x00\x07\x00\x00\x01x\x01k\x02bc"))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte("\x00\x00\x00\x02\x00\x00\x09x"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second message.Stored
		size := first.Decode(data)
		if size == 0 {
			return
		}
		heap := message.NewHeap(0)
		defer heap.Close()
		m, err := heap.Load(&first)
		must(t, err)
		again := m.AppendTo(nil)
		if len(m.Exchange())+len(m.Key())+len(m.BlindKeys())+len(m.Body()) > size || second.Decode(again) != len(again) ||
			second.Traits != first.Traits || !bytes.Equal(second.Body, first.Body) {
			t.Errorf("%+v became %+v", first, second)
		}
	})
}
