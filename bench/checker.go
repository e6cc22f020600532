package bench

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/wire091"
)

// errCheck marks a broker's wrong behaviour, as opposed to its refusal or absence.
var errCheck = errors.New("check failed")

var errStray = fmt.Errorf("%w: a message came that is not for any of the consumers", errCheck)

// A subscription is one consumer of one queue.
type subscription struct {
	queue int
	lane  uint64
	// arrived has a ledger of rounds for each publisher. Competing consumers share it.
	arrived []ledger
	// floor is the lowest round from each publisher that would be in order. It
	// is nil for a queue's only consumer, which must get every round in turn.
	floor []uint64

	route     []byte     // the exchange and routing key of its deliveries, if not those that were sent
	amendment *amendment // nil if the properties must not change
	rejects   bool
	standby   bool // it must get nothing
}

// A checker compares deliveries with the script.
type checker struct {
	script     *script
	publishers []*publisher
	declared   topology
	consumed   int        // how many of its queues have consumers
	arrived    [][]ledger // by queue and publisher or, where there are homes, by lane and publisher
	// homes has the queue in which each lane first turned up. It is nil where lanes are queues.
	homes     []int
	delays    []time.Duration // by lane; nil if there are none
	delivered uint64
	readAt    time.Duration // when the deliveries being checked were read, if pace or delays need that
	pace      *pace         // nil if unpaced
}

const noHome = -1

func newChecker(w Workload, t topology, s *script) *checker {
	c := &checker{script: s, declared: t, consumed: w.Queues, arrived: make([][]ledger, cmp.Or(t.feature.classes, max(w.Queues, w.copies())))}
	for i := range c.arrived {
		c.arrived[i] = make([]ledger, w.Publishers)
		if t.feature.classes > 0 {
			c.homes = append(c.homes, noHome)
		}
		if t.feature.delayed {
			c.delays = append(c.delays, delayOf(i, w.Delay))
		}
	}
	return c
}

// subscriptions returns those of the i-th of n consumers.
func (c *checker) subscriptions(i, n int) (all []subscription) {
	queues, t := c.consumed, c.declared
	for queue := i % queues; queue < queues; queue += n {
		s := subscription{queue: queue, lane: uint64(queue) % c.script.lanes}
		if c.homes == nil {
			s.arrived = c.arrived[queue]
		}
		if queue+queues < n {
			s.floor = make([]uint64, len(s.arrived))
		}
		switch f := t.feature; {
		case f.death != "" && queue == deadQueue:
			s.route = wire091.AppendRoute(nil, t.exchange, deadKey)
			s.amendment = diedOnce(f.death, t.queue(liveQueue), t.exchange, liveKey)
		case f.death != "":
			s.rejects = true
		case f.delayed:
			s.amendment = negatedDelay(c.script.lanes)
		case f.stream:
			s.amendment = numbered()
		case f.standby:
			s.standby = i > 0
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
	if c.homes != nil {
		s.lane = id.number() % c.script.lanes
		if s.arrived = c.arrived[s.lane]; c.homes[s.lane] == noHome {
			c.homes[s.lane] = s.queue
		} else if home := c.homes[s.lane]; home != s.queue {
			return fault(s.queue, id, fmt.Sprintf("was misrouted: others with its key went to queue %d", home))
		}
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
	case s.standby:
		return fault(s.queue, id, "went to a consumer that is not the active one")
	case s.route != nil && !bytes.Equal(route, s.route):
		return fault(s.queue, id, "lacks the dead-letter exchange and routing key, or those of its reply")
	case s.amendment != nil && !s.amendment.accepts(lane, t.header, header):
		return fault(s.queue, id, fmt.Sprintf("lacks the headers that the broker must set, or has other changes: %q", header))
	case s.route == nil && !bytes.Equal(route, t.route):
		return fault(s.queue, id, "has another exchange or routing key than it was sent with")
	case s.amendment == nil && !bytes.Equal(header, t.header):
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
	var delay time.Duration
	if c.delays != nil {
		delay = c.delays[lane]
		if waited := c.readAt - c.sentAfter(id); waited < delay-clockGrain {
			return fault(s.queue, id, fmt.Sprintf("came within %v, though its delay is %v", waited, delay))
		}
	}
	if c.pace != nil {
		return c.pace.record(id, c.readAt-delay)
	}
	return nil
}

// clockGrain is how early a broker that counts whole milliseconds may deliver.
const clockGrain = time.Millisecond

// sentAfter returns a time before which a message had not been sent.
func (c *checker) sentAfter(id messageID) time.Duration {
	if c.pace != nil {
		return c.pace.dueAt(id.publisher(), id.number())
	}
	if p := c.publishers[id.publisher()]; id.number() >= p.markSent {
		return p.markAt
	}
	return 0
}

// lopsided is an error if a consistent hash sent every key to one of several queues.
func (c *checker) lopsided() error {
	if c.declared.feature.hashed && c.consumed > 1 && c.homes[0] != noHome && slices.Min(c.homes) == slices.Max(c.homes) {
		return fmt.Errorf("%w: all %d keys went to queue %d", errCheck, len(c.homes), c.homes[0])
	}
	return nil
}

// missing describes a delivery or confirm that is outstanding, if there is one.
func (c *checker) missing() error {
	for i, ledgers := range c.arrived {
		queue := i
		if c.homes != nil {
			queue = max(c.homes[i], 0)
		}
		for from, arrived := range ledgers {
			if n := c.script.number(uint64(i)%c.script.lanes, arrived.next); n < c.publishers[from].sent {
				return fault(queue, newMessageID(from, n), "is lost or late")
			}
		}
	}
	for _, p := range c.publishers {
		if p.confirms && p.confirmed.next < p.sent {
			return fmt.Errorf("%w: publish %d of publisher %d is unconfirmed", errCheck, p.confirmed.next+1, p.index)
		}
	}
	return nil
}

func fault(queue int, id messageID, what string) error {
	return fmt.Errorf("%w: queue %d: message %d of publisher %d %s", errCheck, queue, id.number(), id.publisher(), what)
}
