package council

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

const topics = 6

func (w *world) retain(topic, bytes int) {
	w.t.Helper()
	_, err := w.node(1).state.Apply(meta.Retain{
		VHost: "/", Retained: meta.Retained{Topic: fmt.Sprint(topic), Body: make([]byte, bytes)}, Most: meta.RetainedSize{Messages: 1 << 20, Bytes: 1 << 30},
	})
	w.must(err)
}

// passTail has the first node apply more entries than any log keeps.
func (w *world) passTail() {
	commands := make([]meta.Command, tailEntries)
	for i := range commands {
		commands[i] = meta.AddVHost{Name: "/"}
	}
	for range 2 {
		_, err := w.node(1).state.ApplySome(commands)
		w.must(err)
	}
	synctest.Wait()
}

// leftBehind returns a world whose third node is down, and needs a snapshot of several pieces.
func leftBehind(t *testing.T) *world {
	w := newWorld(t, 0, 3)
	w.retain(topics, 1)
	w.crash(3)
	w.retain(topics, 0)
	for topic := range topics {
		w.retain(topic, pieceBytes/2)
	}
	w.passTail()
	return w
}

// holdPieces loses the pieces after the first until it is released, and counts those that pass.
func (w *world) holdPieces() (release func(), passed func() int) {
	count, held := 0, true
	w.rewire(func() {
		w.tap = func(payload []byte) bool {
			if len(payload) > 2*pieceBytes {
				w.t.Errorf("a payload has %d bytes", len(payload))
			}
			if payload[0] != snapshotPiece || held && count > 0 {
				return payload[0] == snapshotPiece
			}
			count++
			return false
		}
	})
	return func() { w.rewire(func() { held = false }) }, func() (n int) { w.rewire(func() { n = count }); return n }
}

func TestASnapshotGoesOnWhereItWasCutAndHoldsUpNoChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := leftBehind(t)
		release, passed := w.holdPieces()
		started := w.start(3)
		time.Sleep(time.Second)
		start := time.Now()
		if w.passTail(); time.Since(start) > 200*time.Millisecond {
			t.Errorf("changes have waited %v for a node that is catching up", time.Since(start))
		}
		w.rewire(func() { w.cuts[[2]link.NodeID{1, 3}] = true })
		time.Sleep(300 * time.Millisecond)
		w.rewire(func() { clear(w.cuts) })
		release()
		w.must(<-started)
		// Two topics fill a piece, and the last has the counters.
		if size := w.node(3).state.VHost("/").RetainedSize(); size.Messages != topics || passed() != topics/2+1 {
			t.Errorf("after %d pieces, the node has %+v", passed(), size)
		}
		w.expectConvergence()
	})
}

func TestASnapshotSurvivesAPowerCutAtEitherEnd(t *testing.T) {
	for _, victim := range []link.NodeID{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			w := leftBehind(t)
			release, _ := w.holdPieces()
			w.start(3)
			time.Sleep(time.Second)
			w.crash(victim)
			release()
			w.start(victim)
			w.expectConvergence()
		})
	}
}

func TestANewNodeVotesOnlyOnceItHasItsSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 1)
		for topic := range topics {
			w.retain(topic, pieceBytes/2)
		}
		release, _ := w.holdPieces()
		w.disks[2] = new(storetest.Disk)
		started := w.start(2)
		time.Sleep(3 * time.Second)
		if w.retain(0, 1); w.node(1).state.Member(2).Voter {
			t.Error("half of the votes are with a node that has nothing")
		}
		release()
		if w.must(<-started); !w.node(1).state.Member(2).Voter {
			t.Error("the node has no vote")
		}
		w.expectConvergence()
	})
}
