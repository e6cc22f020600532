package bench

import (
	"bytes"
	"errors"
	"fmt"
)

// ErrCheck marks a broker's wrong behaviour, as opposed to its refusal or absence.
var ErrCheck = errors.New("check failed")

// A subscription is one consumer of one queue.
type subscription struct {
	queue int
	lane  uint64
	// arrived has a ledger of rounds for each publisher. Competing consumers share it.
	arrived []ledger
	// floor is the lowest round from each publisher that would be in order. It
	// is nil for a queue's only consumer, which must get every round in turn.
	floor []uint64
}

// A checker compares deliveries with the script.
type checker struct {
	script     *script
	publishers []*publisher
	arrived    [][]ledger // by queue and publisher
	delivered  uint64
	pace       *pace // nil if unpaced
}

func newChecker(w Workload, s *script) *checker {
	c := &checker{script: s, arrived: make([][]ledger, w.Queues)}
	for queue := range c.arrived {
		c.arrived[queue] = make([]ledger, w.Publishers)
	}
	return c
}

// subscriptions returns those of the i-th of n consumers.
func (c *checker) subscriptions(i, n int) (all []subscription) {
	queues := len(c.arrived)
	for queue := i % queues; queue < queues; queue += n {
		s := subscription{queue: queue, lane: uint64(queue) % c.script.lanes, arrived: c.arrived[queue]}
		if queue+queues < n {
			s.floor = make([]uint64, len(s.arrived))
		}
		all = append(all, s)
	}
	return all
}

// check takes a delivery's exchange and routing key, its header and its body, all as encoded.
func (c *checker) check(s *subscription, route, header, body []byte) error {
	id := messageID(be.Uint64(body))
	from := id.publisher()
	if from >= len(c.publishers) || id.number() >= c.publishers[from].sent {
		return fault(s.queue, id, "was never published")
	}
	arrived := &s.arrived[from]
	before := arrived.next
	lane, round := s.lane, before
	if id.number() != c.script.number(lane, round) {
		lane, round = id.number()%c.script.lanes, id.number()/c.script.lanes
	}
	t := &c.script.slots[c.script.number(lane, round&c.script.roundMask)]
	c.script.stamp(t, id)
	switch {
	case !bytes.Equal(body[idSize:], t.noise):
		return fault(s.queue, id, "has a corrupt body")
	case lane != s.lane:
		return fault(s.queue, id, fmt.Sprintf("was misrouted: it belongs in queue %d", lane))
	case !bytes.Equal(route, t.route):
		return fault(s.queue, id, "has another exchange or routing key than it was sent with")
	case !bytes.Equal(header, t.header):
		return fault(s.queue, id, "has another size or other properties than it was sent with")
	case !arrived.tick(round):
		return fault(s.queue, id, "came twice")
	case s.floor == nil && round != before:
		return fault(s.queue, id, fmt.Sprintf("came before message %d, which is lost or reordered", c.script.number(lane, before)))
	case s.floor != nil && round < s.floor[from]:
		return fault(s.queue, id, "was reordered: it came after a later one")
	case s.floor != nil:
		s.floor[from] = round + 1
	}
	c.publishers[from].settled += arrived.next - before
	c.delivered++
	if c.pace != nil {
		return c.pace.record(id)
	}
	return nil
}

// missing describes a delivery or confirm that is outstanding, if there is one.
func (c *checker) missing() error {
	for queue, ledgers := range c.arrived {
		for from, arrived := range ledgers {
			if n := c.script.number(uint64(queue)%c.script.lanes, arrived.next); n < c.publishers[from].sent {
				return fault(queue, newMessageID(from, n), "is lost or late")
			}
		}
	}
	for _, p := range c.publishers {
		if p.confirms && p.confirmed.next < p.sent {
			return fmt.Errorf("%w: publish %d of publisher %d is unconfirmed", ErrCheck, p.confirmed.next+1, p.index)
		}
	}
	return nil
}

func fault(queue int, id messageID, what string) error {
	return fmt.Errorf("%w: queue %d: message %d of publisher %d %s", ErrCheck, queue, id.number(), id.publisher(), what)
}
