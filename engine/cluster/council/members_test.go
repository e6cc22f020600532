package council

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
)

// lose has the network lose those of Raft's messages that a function picks.
func (w *world) lose(picks func(*raftpb.Message) bool) {
	w.rewire(func() {
		w.tap = func(payload []byte) bool {
			l, _ := readLetter(payload)
			return l.kind == raftMessage && picks(l.message)
		}
	})
}

// withhold has both of two nodes store a command, and returns the answer that the leader needs to commit it.
func (w *world) withhold(c meta.Command) (answer *raftpb.Message) {
	time.Sleep(time.Second)
	w.lose(func(m *raftpb.Message) bool {
		if m.GetType() == raftpb.MsgAppResp {
			answer = m
		}
		return m == answer
	})
	w.node(1).state.Submit(c, func(meta.Effects, error) {})
	time.Sleep(20 * time.Millisecond)
	w.lose(func(*raftpb.Message) bool { return true })
	return answer
}

// commitAndAppend has a leader take an answer and a new command in one step.
func (n *node) commitAndAppend(answer *raftpb.Message) {
	n.must(n.group.post(func() {
		n.group.step(answer)
		n.group.Propose(&meta.Entry{Command: meta.AddVHost{Name: "last"}, Origin: n.id}, func(meta.Effects, error) {})
	}, false))
	time.Sleep(20 * time.Millisecond)
}

func (w *world) expectToGoOnAlone(id link.NodeID) {
	w.t.Helper()
	w.rewire(func() { w.tap = nil })
	time.Sleep(5 * time.Second)
	state := w.node(id).state
	if _, err := state.Apply(meta.AddVHost{Name: "alone"}); err != nil || len(state.Members()) != 1 {
		w.t.Errorf("node %d has %d members, and a change gives %v", id, len(state.Members()), err)
	}
}

func TestARemovalThatWasAnsweredNeedsTheRemovedNodeNoMore(t *testing.T) {
	for seed := range uint64(8) {
		synctest.Test(t, func(t *testing.T) {
			w, stays := newWorld(t, seed, 2), link.NodeID(1+seed%2)
			_, err := w.node(stays).state.Apply(meta.Forget{Node: 3 - stays})
			w.must(err)
			w.crash(stays)
			w.crash(3 - stays)
			w.start(stays)
			w.expectToGoOnAlone(stays)
		})
	}
}

func TestALeaderThatForgetsHavingRemovedTheOtherNodeLeadsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 2)
		leader, answer := w.node(1), w.withhold(meta.Forget{Node: 2})
		// The power goes as it tells of the commit, and sends an entry that it has yet to sync.
		w.lose(func(m *raftpb.Message) bool {
			if m.GetCommit() >= answer.GetIndex() {
				leader.dark.Store(true)
			}
			return false
		})
		leader.commitAndAppend(answer)
		w.crash(1)
		w.start(1)
		w.expectToGoOnAlone(1)
	})
}

func TestANodeLeadsThoughTheLeaderCouldNotTellItOfLeaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 2)
		w.node(1).commitAndAppend(w.withhold(meta.Forget{Node: 1}))
		w.expectToGoOnAlone(2)
	})
}

func TestANodeCatchesUpAsSoonAsItIsLinked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 3)
		for _, name := range []string{"a", "b", "c", "d"} {
			w.rewire(func() { w.cuts[[2]link.NodeID{1, 3}] = true })
			_, err := w.node(1).state.Apply(meta.AddVHost{Name: name})
			w.must(err)
			w.rewire(func() { clear(w.cuts) })
			if time.Sleep(w.node(1).group.Timeout / ticksInTimeout); w.node(3).state.VHost(name) == nil {
				t.Errorf("a tick later, it lacks %q", name)
			}
		}
	})
}

func TestTwoAdmissionsOfOneNameNeverShareAnID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 2)
		faults := make(chan error)
		for _, address := range []string{"1", "2"} {
			go func() {
				_, err := w.caller(0).Join(t.Context(), address, meta.Member{Name: "twin"})
				faults <- err
			}()
		}
		if a, b := <-faults, <-faults; (a == nil) == (b == nil) {
			t.Errorf("they give %v and %v", a, b)
		}
	})
}

func TestAnAdmissionThatComesLateTakesNoVoteAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := newWorld(t, 0, 2).node(1).state
		if _, err := state.Apply(meta.Member{ID: 2, Name: "n2"}); err == nil || !state.Member(2).Voter {
			t.Errorf("it gives %v, and leaves %+v", err, state.Member(2))
		}
	})
}

func TestANodeLeavesOnlyIfTheOthersKeepAMajority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 3)
		leave := func() error { return w.caller(1).Leave(t.Context(), w.node(1).group, w.node(1).state.Members()) }
		w.crash(3)
		if err := leave(); !strings.Contains(fmt.Sprint(err), "first start n3, or else") {
			t.Fatalf("with the third down, it gives %v", err)
		}
		_, err := w.node(2).state.Apply(meta.Forget{Node: 3})
		w.must(err)
		w.must(leave())
		w.crash(1)
		w.expectToGoOnAlone(2)
	})
}

func TestANodeDoesNotLeaveOnceOneThatItCountedOnHas(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, 0, 3)
		all := w.node(1).state.Members()
		w.must(w.caller(3).Leave(t.Context(), w.node(3).group, all))
		if err := w.caller(2).Leave(t.Context(), w.node(2).group, all); !strings.Contains(fmt.Sprint(err), "has left meanwhile") {
			t.Fatalf("it gives %v", err)
		}
		w.must(w.caller(2).Leave(t.Context(), w.node(2).group, w.node(2).state.Members()))
		w.expectToGoOnAlone(1)
	})
}
