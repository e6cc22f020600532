package quorum_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
)

func (n *node) hasDependants() bool {
	answer := make(chan []*meta.Queue, 1)
	go func() {
		queues, _, _ := n.replicas.Dependants()
		answer <- queues
	}()
	n.world.until("the shards answer", time.Second, func() bool { return len(answer) > 0 })
	return len(<-answer) > 0
}

// Those that are down never come back, so a node may go only if the rest can then remove it and them.
func TestANodeMayLeaveOnlyIfItsQueueGoesOnWithThoseThatRun(t *testing.T) {
	for _, c := range []struct {
		voters, down int
		mayLeave     bool
	}{{2, 0, true}, {2, 1, false}, {3, 0, true}, {3, 1, false}, {4, 1, false}, {5, 1, true}, {5, 2, false}} {
		for leaving := range min(c.voters-c.down, 2) { // the leader, and a follower
			t.Run(fmt.Sprint(c.voters, c.down, leaving), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					w := newWorld(t, 1, c.voters)
					defer w.end(kill, w.nodes...)
					w.declare(q, ofType("quorum"), []link.NodeID{1, 2, 3, 4, 5}[:c.voters]...)
					w.expect("confirmed", w.awaitLeader(q).post(0, 1, 8), span(0, 1))
					w.awaitSilence()
					w.end(kill, w.nodes[c.voters-c.down:]...)
					w.pass(3 * time.Second)
					n := w.nodes[leaving]
					if n.hasDependants() == c.mayLeave {
						t.Fatalf("that it may leave should be %t", c.mayLeave)
					} else if c.mayLeave {
						w.end(kill, n)
						w.log = append(w.log, meta.Entry{Command: meta.Forget{Node: n.id}, Origin: w.nodes[1-leaving].id})
						w.pass(10 * time.Second)
						w.expect("confirmed afterwards", w.awaitLeader(q).post(1, 2, 8), span(1, 2))
					}
				})
			})
		}
	}
}
