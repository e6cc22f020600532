package mqtt

import (
	"maps"
	"math"
	"slices"

	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
)

// never is the expiry of a session that has none.
const never = math.MaxUint32

// A session is what may outlast a connection, beside its queues and their bindings.
type session struct {
	seat     clientKey // empty until it has joined the line for that
	expiry   uint32    // in seconds
	leftAt   int64     // zero while it is connected
	will     *will
	received idSet // the client's publishes of QoS 2 that it has yet to release
	// unsure has the nonces of the publishes of QoS 2 that the queues may or may not have. One from an earlier connection is not in received.
	unsure     map[uint16]uint64
	willIsOut  bool // it has been published, and stays until that is durable
	cleanStart bool
	opened     bool // the session is this connection's
	present    bool // it was there before this connection
	durable    bool // its queues are, and its record follows every publish and delivery of QoS 2
	recorded   bool // it is durable, or has had a shared subscription
}

// issue applies commands in order, up to the first that fails. The session waits meanwhile.
func issue(se *shard.Session, commands []meta.Command, then func(error)) {
	if len(commands) == 0 {
		then(nil)
		return
	}
	se.Issue(commands[0], func(_ meta.Effects, err error) {
		if err != nil || se.IsClosed() {
			then(err)
		} else {
			issue(se, commands[1:], then)
		}
	})
}

func (c *connection) askExpiry(seconds uint32) {
	c.expiry = min(seconds, uint32(c.options.MaxSessionExpiry))
}

// ownQueues returns the names of the queues for subscriptions of QoS 0, and for the others.
func (c *connection) ownQueues() [2]string {
	return [2]string{queueName(c.ClientID, "qos0"), queueName(c.ClientID, "qos1")}
}

// openSession is a step that resumes the client's session, or discards it and starts another.
func (c *connection) openSession() error {
	v := c.Session.VHost()
	if err := c.permitSession(v); err != nil {
		return err
	}
	c.recorded = v.Client(c.ClientID) != nil // so that its end is durable before the CONNACK
	c.review(c.Session, c.seat, c.cleanStart, func(r *record, err error) {
		if c.fail(err); r != nil && c.phase != finished {
			c.present, c.durable = true, true
			c.resumeRecord(r)
		}
	})
	return nil
}

// openQueues is a step. The queues may be there without a record, if they came with RabbitMQ's definitions.
func (c *connection) openQueues() error {
	hasRecord := c.durable
	for _, name := range c.ownQueues() {
		if c.phase == finished {
			break
		}
		switch q, exists := c.Session.VHost().FindQueue(name); {
		case !exists:
		case c.cleanStart:
			c.Session.DeleteQueue(name, false, false, func(_ shard.Status, err error) { c.fail(err) })
		default:
			c.present, c.durable = c.present || !hasRecord, true
			c.resumeQueue(q)
		}
	}
	return nil
}

// claimSession is a step that says, in the record, that the session has a connection.
func (c *connection) claimSession() error {
	c.opened, c.durable = true, c.durable || c.expiry > 0
	if c.recorded = c.recorded || c.durable; !c.recorded {
		return nil
	}
	commands := []meta.Command{c.record()}
	if len(c.unsure) > 0 {
		commands = append(commands, c.linger(c.VHost(), slices.Collect(maps.Values(c.unsure))...))
	}
	// A group's queue may have been deleted, or its lease may have run out.
	for _, s := range c.sources {
		for _, sub := range s.subscriptions {
			if s.isShared {
				commands = append(commands, s.binding(sub)...)
			}
		}
	}
	issue(c.Session, commands, c.fail)
	return nil
}

// permitSession checks that the user may discard the queues that the session has, or read them.
func (c *connection) permitSession(v *meta.VHost) error {
	own, right := c.ownQueues(), meta.Read
	names := own[:]
	if c.cleanStart {
		right = meta.Configure
	} else if client := v.Client(c.ClientID); client != nil {
		names = append(names, client.Queues...)
	}
	var questions []access.Question
	for i, name := range names {
		if _, exists := v.FindQueue(name); exists || i >= len(own) {
			questions = append(questions, access.OnQueue(v.Name, name, right))
		}
	}
	return c.Permit(questions...)
}

func (c *connection) resumeRecord(r *record) {
	for _, name := range c.ownQueues() {
		// A client whose subscriptions have gone with their queue must be told to make them again.
		if _, exists := c.Session.VHost().FindQueue(name); !exists && slices.Contains(r.queues, name) {
			c.present = false
		}
	}
	if c.present {
		c.received, c.unsure, c.sending.resumed = r.Received, r.Unsure, r.Sent
		if len(r.Had) > 0 {
			c.sending.had = map[uint64]uint64{}
		}
		for _, nonce := range r.Had {
			c.sending.had[nonce] = 0
		}
	}
	for _, s := range r.Shared {
		sub := newSubscription(mqtt.Subscription{Filter: s.Filter, Options: mqtt.Options{QoS: s.QoS, ID: s.ID, RetainAsPublished: s.RetainAsPublished}})
		c.sourceOf(c.queueFor(sub)).add(sub)
	}
}

func (c *connection) resumeQueue(q *meta.Queue) {
	if lease := q.Behaviour().Expires; lease != queue.None {
		c.expiry = uint32(min(int64(c.expiry), max(lease/1000, 1)))
	}
	s := c.sourceOf(q.Name)
	c.Session.Issue(meta.ListBindings{To: q}, func(effects meta.Effects, _ error) {
		for _, b := range effects.Bindings {
			if b.Source == c.options.Exchange {
				s.restore(b)
			}
		}
	})
}

// record returns the command that brings the session's record up to date, which the caller must issue.
func (c *connection) record() meta.Command {
	r := record{Expiry: c.expiry, Left: c.leftAt, Node: c.engine.State.Self, Will: c.will}
	if c.durable {
		r.Received = slices.DeleteFunc(slices.Clone(c.received), func(id uint16) bool { return c.unsure[id] != 0 })
		r.Unsure, r.Sent, r.Had = c.unsure, c.unfinished(), c.hadForRecord()
	}
	r.queues = slices.Sorted(maps.Keys(c.sources))
	for _, name := range r.queues {
		if s := c.sources[name]; s.isShared {
			for _, sub := range s.subscriptions {
				r.Shared = append(r.Shared, shared{sub.Filter, sub.QoS, sub.ID, sub.RetainAsPublished})
			}
		}
	}
	c.saving.changed = false
	return r.command(c.seat, c.mostSessions)
}

// An idSet is packet identifiers, in order.
type idSet []uint16

func (s idSet) has(id uint16) bool {
	_, found := slices.BinarySearch(s, id)
	return found
}

func (s *idSet) add(id uint16) {
	if at, found := slices.BinarySearch(*s, id); !found {
		*s = slices.Insert(*s, at, id)
	}
}

func (s *idSet) remove(id uint16) bool {
	at, found := slices.BinarySearch(*s, id)
	if found {
		*s = slices.Delete(*s, at, at+1)
	}
	return found
}
