package council

import (
	"context"
	"log/slog"
	"reflect"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

// payloadOf is a model of what the senders write.
func payloadOf(l letter) []byte {
	if l.kind == raftMessage {
		b, _ := proto.MarshalOptions{}.MarshalAppend([]byte{raftMessage}, l.message)
		return b
	}
	b := appendNumbers([]byte{l.kind}, l.index, l.number)
	if l.kind == snapshotPiece {
		b = le.AppendUint64(append(b, l.records...), l.next)
	}
	return b
}

func emptyCatalog(t *testing.T) *store.Catalog {
	files, err := store.Open(store.Options{FS: new(storetest.Disk), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = files.Close() })
	return files.Catalog
}

// FuzzLetters reads a payload, and then the entries or the records in it.
func FuzzLetters(f *testing.F) {
	var g Group
	appending := &raftpb.Message{Type: raftpb.MsgApp.Enum(), Term: new(uint64(2))}
	for i, c := range []meta.Command{meta.AddVHost{Name: "/"}, meta.Member{ID: 2, Name: "n2"}} {
		p := &proposal{entry: &meta.Entry{Command: c, Origin: 1}, serial: uint64(i + 1)}
		p.encoded, _ = p.entry.Append(nil)
		g.unapplied = append(g.unapplied, p)
		appending.Entries = append(appending.Entries, g.entryAt(i))
	}
	for _, l := range []letter{
		{message: appending}, {kind: appliedIndex, index: 300, number: 1 << 63}, {kind: snapshotWant, index: 1, number: 2},
		{kind: snapshotPiece, index: 1, next: seatKey, records: []byte("\x07\x02{}")},
	} {
		if _, ok := readLetter(payloadOf(l)); !ok {
			f.Fatalf("%+v is not read", l)
		}
		f.Add(payloadOf(l))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		l, ok := readLetter(payload)
		if !ok {
			return
		}
		again, ok := readLetter(payloadOf(l))
		if !ok || !proto.Equal(again.message, l.message) {
			t.Fatalf("%+v comes back as %+v, %t", l, again, ok)
		}
		if again.message = l.message; !reflect.DeepEqual(again, l) {
			t.Fatalf("%+v comes back as %+v", l, again)
		}
		for _, entry := range l.message.GetEntries() {
			if _, _, e, err := readEntry(entry); err == nil && e.Command == nil {
				t.Fatalf("%v has no command", entry)
			}
		}
		if l.kind == snapshotPiece {
			draft, err := emptyCatalog(t).NewDraft()
			if err != nil {
				t.Fatal(err)
			}
			_ = draft.AddPiece(l.records) // which may refuse them
			draft.Discard()
		}
	})
}

// FuzzCalls takes the bytes both as a request to a node that is starting, and as the reply to a node that joins.
func FuzzCalls(f *testing.F) {
	f.Add(encode(request{Join: &meta.Member{Name: "n2"}}))
	f.Add(encode(request{Leave: 2, Cluster: "c"}))
	f.Add(encode(reply{Cluster: "c", ID: 2, Records: Admission{progressKey: []byte(`{"index":1}`), entryKeys + 2: {0x18, 2}}}))
	f.Add([]byte("\xa1\x67Records\xba\xfa\x91\x00\x00")) // claims four billion
	f.Fuzz(func(t *testing.T, b []byte) {
		answering := func(answer []byte) Caller {
			return func(context.Context, string, []byte) ([]byte, error) { return answer, nil }
		}
		if r, err := answering(Answer(nil, "n1", true, b)).ask(t.Context(), "", request{}); err == nil && (r.Name != "n1" || r.ID != 0) {
			t.Fatalf("a node that is starting answers %+v", r)
		}
		if admission, err := answering(b).Join(t.Context(), "", meta.Member{Name: "n2"}); err == nil {
			if seat, err := admission.Take(emptyCatalog(t)); seat == nil && err == nil {
				t.Fatalf("%v gives neither a seat nor an error", admission)
			}
		}
	})
}
