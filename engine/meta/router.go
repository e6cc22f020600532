package meta

import (
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/route"
)

// A Router finds the queues that a message goes to. Each core has its own, and
// it allocates only to grow. The zero value is ready.
type Router struct {
	scratch   route.Scratch
	matched   []*node
	exchanges []*Exchange
	queues    []*Queue
	seen      idSet
}

// Route returns, each once, the queues that x and the exchanges behind it lead
// to for any of the keys. The slice is valid until the next call.
func (r *Router) Route(x *Exchange, keys [][]byte, headers field.Table) []*Queue {
	r.queues, r.exchanges = r.queues[:0], r.exchanges[:0]
	r.seen.reset()
	r.visit(x, keys, headers)
	if len(r.exchanges) > 0 {
		// The first exchange is not in the set, since most routes never come back to it.
		for i := 0; i < len(r.exchanges); i++ {
			if next := r.exchanges[i]; next != x {
				r.visit(next, keys, headers)
			}
		}
		clear(r.exchanges)
	}
	return r.queues
}

func (r *Router) visit(x *Exchange, keys [][]byte, headers field.Table) {
	if len(keys) > 1 && (x.Kind == "fanout" || x.Kind == "headers") {
		keys = keys[:1]
	}
	found := false
	for _, key := range keys {
		if x.Name != "" {
			r.matched = x.table.Match(r.matched[:0], key, headers, &r.scratch)
			for _, n := range r.matched {
				r.reach(n)
			}
			found = found || len(r.matched) > 0
		} else if q, ok := x.vhost.queues.Get(key); ok {
			r.reach(&q.node)
		}
	}
	if !found && x.alternate != "" {
		if alternate, ok := x.vhost.exchanges.GetString(x.alternate); ok {
			r.reach(&alternate.node)
		}
	}
}

func (r *Router) reach(n *node) {
	switch {
	case !r.seen.add(n.id):
	case n.queue != nil:
		r.queues = append(r.queues, n.queue)
	default:
		r.exchanges = append(r.exchanges, n.exchange)
	}
}

// An idSet is an open-addressed set that empties in constant time: a slot counts
// only if it was written in the current round.
type idSet struct {
	slots []idSlot
	round uint64
	count int
}

type idSlot struct{ id, round uint64 }

func (s *idSet) reset() { s.round, s.count = s.round+1, 0 }

// add reports whether id is new.
func (s *idSet) add(id uint64) bool {
	if 2*s.count >= len(s.slots) {
		s.grow()
	}
	for i := id * 0x9E3779B97F4A7C15 >> 32; ; i++ {
		slot := &s.slots[i&uint64(len(s.slots)-1)]
		if slot.round != s.round {
			*slot = idSlot{id, s.round}
			s.count++
			return true
		}
		if slot.id == id {
			return false
		}
	}
}

func (s *idSet) grow() {
	old := s.slots
	s.slots, s.count = make([]idSlot, max(2*len(old), 64)), 0
	for _, slot := range old {
		if slot.round == s.round {
			s.add(slot.id)
		}
	}
}
