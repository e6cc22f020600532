package shard_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// An heir is one of the consumers of a queue that has a single active one. It must get the messages in order.
type heir struct {
	*user
	end          *end
	last         uint64
	gone, moving bool
}

func (h *heir) Depart() bool { h.moving = true; return true }

func (h *heir) Arrive(s *shard.Shard) { h.shard, h.moving = s, false }

func (h *heir) Deliver(deliveries []queue.Delivery) {
	for _, d := range deliveries {
		number := binary.BigEndian.Uint64(d.Message.Body()[8:])
		if number <= h.last {
			h.t.Fatalf("message %d follows %d", number, h.last)
		}
		h.last = number
		h.hold(h.consumer, d)
	}
}

func (h *heir) Ended() { h.leave() }

func (h *heir) leave() {
	h.gone = true
	h.consumer.Abandon()
	h.giveBack()
	h.Close(func() {})
}

func (h *heir) giveBack() {
	held := h.held
	h.held = nil
	for _, d := range held {
		h.Gradually(3000, func() bool { d.from.Settle(d.slot, queue.Requeued); return false })
	}
}

// A succession is a pair whose queue has a single active consumer, and a publisher on that queue's shard.
type succession struct {
	*pair
	publisher *user
	received  map[[2]uint64]int
}

func newSuccession(t *testing.T) *succession {
	p := newPair(t)
	p.agree(meta.DeleteQueue{VHost: "/", Name: "q"})
	p.agree(meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: "q", Args: field.Table{}.With("x-single-active-consumer", field.Bool(true))}})
	q, _ := p.ends[0].State.VHost("/").FindQueue("q")
	return &succession{p, newUser(t, p.ends[0], q.Shard, 0, nil), map[[2]uint64]int{}}
}

func (p *succession) newHeir(node, id, prefetch int) *heir {
	e := p.ends[node]
	h := &heir{user: &user{client: &client{t: p.t, shard: e.Shard(id)}, received: p.received, newest: map[uint64]uint64{}}, end: e}
	h.Session = h.shard.Open(e.State.VHost("/"), h)
	var err error
	h.consumer, err = h.NewConsumer(shard.ConsumerSpec{Queue: "q", Prefetch: prefetch}, h)
	must(p.t, err)
	h.consumer.Subscribe(func(err error) {
		if err != nil {
			h.leave()
		}
	})
	return h
}

func (h *heir) act(random *rand.Rand) {
	switch n := random.IntN(12); {
	case h.moving:
	case n == 0:
		h.leave()
	case h.Waiting():
	case n == 1:
		h.consumer.Cancel(func() {
			h.gone = true
			h.giveBack()
			h.Close(func() {})
		})
	case n == 2:
		h.settleAll(queue.Accepted)
	case n < 5:
		h.move()
	}
}

func (h *heir) move() { h.shard.HandOff(h.Session, h.end.Shard(1-h.shard.ID())) }

func TestSingleActiveConsumersGetMessagesInOrderHoweverOthersLeave(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			p, random := newSuccession(t), rand.New(rand.NewPCG(seed, 0))
			join := func() *heir { return p.newHeir(random.IntN(2), random.IntN(2), 1+random.IntN(20)) }
			heirs := []*heir{join(), join(), join()}
			p.storm(random, func() {
				switch i := random.IntN(2 * len(heirs)); {
				case i >= len(heirs):
					p.publisher.send(0, 0)
				case heirs[i].gone:
					heirs[i] = join()
				default:
					heirs[i].act(random)
				}
			})
			for rounds := 0; len(p.received) < p.publisher.published; rounds++ {
				if p.mend(); rounds > p.publisher.published {
					t.Fatalf("%d of %d messages were delivered", len(p.received), p.publisher.published)
				}
				for i, h := range heirs {
					if h.settleAll(queue.Accepted); h.gone {
						heirs[i] = join()
					}
				}
			}
		})
	}
}

func TestASuccessorStartsWithWhatWasDetainedForAHandoff(t *testing.T) {
	p := newSuccession(t)
	home, at := p.ends[0], p.publisher.shard.ID()
	first := p.newHeir(0, 1-at, 1)
	p.settle()
	second := p.newHeir(0, at, 2)
	// No time passes in these, so the handoff has yet to find that the session has closed.
	turns := func(count int) {
		for i := range count {
			home.Shard(i % 2).Run()
			home.Shard(i % 2).Flush()
		}
	}
	first.move()
	turns(4)
	p.publisher.send(0, 0)
	p.publisher.send(0, 0)
	turns(2)
	first.leave()
	turns(20)
	if p.settle(); len(second.held) != 2 {
		t.Errorf("the successor has %d messages", len(second.held))
	}
}

func TestASuccessorStartsWithWhatWasLeftWhenALinkBreaksAfterTheCancel(t *testing.T) {
	p := newSuccession(t)
	home, at := p.ends[0], p.publisher.shard.ID()
	first := p.newHeir(1, 0, 1)
	p.publisher.send(0, 0)
	p.publisher.send(0, 0)
	p.settle()
	second := p.newHeir(0, at, 2)
	first.consumer.Cancel(func() {})
	for i := range 4 {
		p.turn(p.ends[1], i%2)
	}
	home.hear(len(home.inbox))
	p.turn(home, at)
	p.setLink(false)
	home.hear(1)
	for range 3 { // each takes a turn's work
		p.publisher.Gradually(1<<30, func() bool { return false })
	}
	if p.settle(); len(second.held) != 2 {
		t.Errorf("the successor has %d messages", len(second.held))
	}
}
