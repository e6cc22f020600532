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

func (c *checker) check(d *delivery) error {
	s, id := d.subscription, messageID(be.Uint64(d.body))
	from := id.publisher()
	if from >= len(c.publishers) || id.number() >= c.publishers[from].sent {
		return fault(s.queue, id, "was never published")
	}
	lane, round := c.script.place(id)
	t, arrived := c.script.template(id, lane, round), &s.arrived[from]
	before := arrived.next
	switch {
	case !bytes.Equal(d.body[idSize:], c.script.body(id)[idSize:]):
		return fault(s.queue, id, "has a corrupt body")
	case lane != s.lane:
		return fault(s.queue, id, fmt.Sprintf("was misrouted: it belongs in queue %d", lane))
	case !bytes.Equal(d.route, t.route):
		return fault(s.queue, id, "has another exchange or routing key than it was sent with")
	case !bytes.Equal(d.properties, t.properties):
		return fault(s.queue, id, "has other properties than it was sent with")
	case !arrived.tick(round):
		return fault(s.queue, id, "came twice")
	case s.floor == nil && round != before:
		return fault(s.queue, id, fmt.Sprintf("came before message %d, which is lost or reordered", before*c.script.lanes+lane))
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
			if n := arrived.next*c.script.lanes + uint64(queue)%c.script.lanes; n < c.publishers[from].sent {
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
