package council

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/store"
	"github.com/lepusmq/lepus/engine/store/storetest"
)

const (
	// names are few, so that they are used again, and sometimes by two nodes at once.
	names = 6
	// recoveryTime is how long a cluster may take to work again.
	recoveryTime = 30 * time.Second
)

// operators change the members as the command line does, several at a time, and while there are faults.
// They erase a node only once its removal has been answered, or by force when the others are a majority.
// Their calls run on goroutines of their own, and all else on the test's.
type operators struct {
	*world
	*rand.Rand
	calls    sync.WaitGroup
	outcomes chan func()
	underWay int

	admitted map[link.NodeID]bool
	// While the cluster has a member that was reset by force, one other may ask to leave, and none else is forgotten.
	lost    link.NodeID
	mayGo   bool
	journal []string
}

func newOperators(w *world, seed uint64) *operators {
	o := &operators{world: w, Rand: rand.New(rand.NewPCG(seed, 99)), outcomes: make(chan func(), 1<<10), admitted: map[link.NodeID]bool{}}
	for id := range w.disks {
		o.admitted[id] = true
	}
	w.t.Cleanup(func() {
		for i := 0; w.t.Failed() && i < len(o.journal); i++ {
			w.t.Log(o.journal[i])
		}
	})
	return o
}

func (o *operators) note(format string, args ...any) {
	o.journal = append(o.journal, time.Now().Format("04:05.000 ")+fmt.Sprintf(format, args...))
}

// pick returns a node that has a disk.
func (o *operators) pick() link.NodeID {
	ids := slices.Sorted(maps.Keys(o.disks))
	return ids[o.IntN(len(ids))]
}

func (o *operators) members() (members []*meta.Member) {
	o.rewire(func() { members = o.latest })
	return members
}

func (o *operators) isMember(id link.NodeID) bool {
	return slices.ContainsFunc(o.members(), func(m *meta.Member) bool { return m.ID == id })
}

// call acts on its success later, unless the answer is lost.
func (o *operators) call(what string, call func() error, then func()) {
	heard := o.IntN(6) > 0
	o.note("%s begins", what)
	o.underWay++
	o.calls.Go(func() {
		err := call()
		o.outcomes <- func() {
			o.underWay--
			if o.note("%s gives %v, which is heard: %t", what, err, heard); err == nil && heard {
				then()
			}
		}
	})
}

func (o *operators) pass(d time.Duration) {
	for over := time.After(d); ; {
		select {
		case outcome := <-o.outcomes:
			outcome()
		case <-over:
			return
		}
	}
}

func (o *operators) restart(id link.NodeID) <-chan error {
	o.crash(id)
	return o.boot(id, func(*store.Catalog) (*Seat, error) { return nil, fmt.Errorf("node %d has lost its seat", id) })
}

func (o *operators) erase(id link.NodeID) {
	o.crash(id)
	o.rewire(func() { delete(o.disks, id) })
}

func (o *operators) removed(id link.NodeID) {
	if o.isMember(id) {
		o.t.Fatalf("node %d is a member, though its removal has been answered", id)
	}
	o.erase(id)
}

func (o *operators) change() {
	switch id, via := o.pick(), o.anyNode(o.Rand); {
	case via == nil:
	case o.IntN(names+2) >= len(o.disks):
		o.join(via, fmt.Sprint("n", 1+o.IntN(names)))
	case o.IntN(2) == 0:
		o.leave(id)
	default:
		// Whoever is to be forgotten may as well be up, and cut off from just this node.
		if members := via.state.Members(); o.lost == 0 {
			o.forget(via, members[o.IntN(len(members))].ID)
		} else {
			o.forget(via, o.lost)
		}
	}
}

func (o *operators) join(via *node, name string) {
	var admission Admission
	o.call(fmt.Sprintf("joining %s by way of %d", name, via.id), func() (err error) {
		admission, err = o.caller(0).Join(o.t.Context(), via.group.Address, meta.Member{Name: name})
		return err
	}, func() {
		var seat Seat
		o.must(json.Unmarshal(admission[seatKey], &seat))
		if o.admitted[seat.ID] {
			o.t.Fatalf("two nodes have been admitted as %d", seat.ID)
		}
		o.admitted[seat.ID] = true
		o.rewire(func() { o.disks[seat.ID] = new(storetest.Disk) })
		o.boot(seat.ID, admission.Take)
	})
}

// leave is stop_app and reset. A node that knows of no other member has nobody to ask, and is kept.
func (o *operators) leave(id link.NodeID) {
	if o.lost != 0 && !o.mayGo {
		return
	}
	o.mayGo = false
	started := o.restart(id)
	g := o.node(id).group
	o.call(fmt.Sprint("the leaving of ", id), func() error {
		behind := <-started // which is no reason not to ask
		var asked bool
		err := Caller(func(ctx context.Context, address string, request []byte) ([]byte, error) {
			asked = true
			return o.caller(id)(ctx, address, request)
		}).Leave(o.t.Context(), g, g.State.Members())
		if !asked {
			return errors.Join(errors.New("it is alone"), behind)
		}
		return err
	}, func() { o.removed(id) })
}

func (o *operators) forget(via *node, id link.NodeID) {
	if via.group.Reaches(id) {
		return
	}
	o.call(fmt.Sprintf("forgetting %d at %d", id, via.id), func() error {
		_, err := via.state.Apply(meta.Forget{Node: id})
		return err
	}, func() { o.removed(id) })
}

// forceReset comes when the cluster is whole, and nothing is under way.
func (o *operators) forceReset() {
	if id := o.pick(); len(o.disks) >= 3 {
		o.note("node %d is reset by force", id)
		o.erase(id)
		o.lost, o.mayGo = id, true
	}
}

// heal ends the faults, and expects the cluster to come right with no more help than forgetting the members
// that are gone: every other one votes, has a change agreed, and counts votes by the members that it lists.
func (o *operators) heal() {
	o.note("the faults end")
	o.rewire(func() { clear(o.cuts); o.rough, o.tap = false, nil })
	for _, id := range slices.Sorted(maps.Keys(o.disks)) {
		if n := o.node(id); n == nil || n.dark.Load() {
			o.restart(id)
		}
	}
	deadline := time.Now().Add(recoveryTime)
	for o.pass(2 * time.Second); ; o.pass(time.Second) {
		err := o.tend()
		if err == nil {
			break
		}
		if time.Now().After(deadline) {
			for id := range o.disks {
				o.note("node %d has %s", id, roll(o.node(id).state.Members()))
			}
			o.t.Fatalf("the cluster of %s does not recover: %v", roll(o.members()), err)
		}
	}
	o.lost = 0
	for id := range o.disks {
		if !o.isMember(id) {
			o.erase(id)
		}
	}
}

func (o *operators) tend() error {
	if o.underWay > 0 {
		return errors.New("a call has no answer")
	}
	members := o.members()
	for _, m := range members {
		n := o.node(m.ID)
		if n == nil {
			continue
		}
		if _, err := n.state.Apply(meta.AddVHost{Name: "/"}); err != nil {
			return fmt.Errorf("node %d: %w", m.ID, err)
		}
		if err := n.checkVoters(); err != nil {
			return err
		}
		for _, gone := range members {
			if o.disks[gone.ID] == nil {
				_, err := n.state.Apply(meta.Forget{Node: gone.ID})
				return errors.Join(fmt.Errorf("node %d was still a member", gone.ID), err)
			}
		}
	}
	if now := o.members(); roll(now) != roll(members) || slices.ContainsFunc(now, func(m *meta.Member) bool { return !m.Voter || o.node(m.ID) == nil }) {
		return errors.New("not all members run and vote")
	}
	return nil
}

func (n *node) checkVoters() error {
	result := make(chan error, 1)
	n.must(n.group.post(func() {
		counted, listed := n.group.node.Status().Config.Voters[0].Slice(), n.group.log.members().Voters
		if !slices.Equal(counted, listed) {
			result <- fmt.Errorf("node %d counts the votes of %v, and lists %v", n.id, counted, listed)
		}
		close(result)
	}, false))
	return <-result
}
