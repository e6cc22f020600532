package quorum_test

import (
	"testing"
	"time"
)

// A split that filled the followers' disks would never be committed, and so no message would leave to make room.
func TestDelayedMessagesLeaveThoughOnlyTheFollowersHaveNoRoomToSortThem(t *testing.T) {
	const messages = 400
	withTunnels(t, 0, func(w *world) {
		w.logBytes, w.budgetBytes = 64<<10, 4<<20
		w.postpone(messages, 16<<10)
		w.awaitSilence()
		w.handOver(delay, w.nodes[0], time.Second, func() {})
		w.awaitSilence()
		for _, n := range w.nodes[1:] {
			n.disk.Resize(n.disk.UsedBytes() + 100<<10)
			n.engine.Report(0, true)
		}
		w.pass(time.Second)
		time.Sleep(2 * time.Minute)
		w.expect("those that have left", w.awaitEmpty(delay), span(0, messages))
	})
}

func TestAFollowerWhoseDiskIsFullKeepsLittleInMemoryAndCatchesUpLater(t *testing.T) {
	const messages, size = 400, 64 << 10
	for _, restarts := range []bool{false, true} {
		withQueue(t, ofType("quorum"), func(w *world, a, _, c *node) {
			w.end(cleanStop, c)
			w.logBytes, w.budgetBytes = 64<<10, 16<<10
			w.heal()
			w.expect("confirmed", a.post(0, 10, size), span(0, 10))
			w.awaitSilence()
			c.disk.Resize(c.disk.UsedBytes() + 3*size)
			c.engine.Report(0, true)
			w.expect("confirmed by the others", a.post(10, messages, size), span(10, messages))
			if c.engine.Store.Trouble() == nil {
				t.Fatal("the disk is not full")
			}
			if used, _ := c.engine.Memory(); used+c.engine.Shard(0).CopiedBytes() > messages*size/4*3 {
				t.Errorf("it has %d bytes of messages, and %d of copies", used, c.engine.Shard(0).CopiedBytes())
			}
			if restarts {
				w.end(powerCut, c)
			}
			c.disk.Resize(0)
			w.heal()
			w.expect("left", w.settled(), span(0, messages))
		})
	}
}
