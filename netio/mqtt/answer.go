package mqtt

import (
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/ring"
)

// mostAnswers may be owed to a client before its input is paused. One that waits for
// its identifiers to come free never gets there.
const mostAnswers = 1 << 17

// An answer is a PUBACK, PUBREC, PUBREL or PUBCOMP that has yet to be sent.
type answer struct {
	round     uint64 // of saving, which it waits for
	id        uint16
	kind      mqtt.Type
	reason    mqtt.Reason
	published bool // it waits for its message's queues, too
}

// answers are sent in the order of what they answer.
type answers struct {
	owed ring.Deque[answer]
	// decided is how many of the first of those have been confirmed or refused, if they wait for that.
	decided int
	// undecided counts the PUBRECs after them.
	undecided int
	// run is how many more confirms the publisher has reported, all of which are taken or not.
	run   uint64
	taken bool
}

func (a *answers) isFull() bool { return a.owed.Len() >= mostAnswers }

// isUndecided reports whether it is still unknown if a publish of QoS 2 has been taken.
func (a *answers) isUndecided() bool { return a.undecided > 0 }

func (c *connection) answer(a answer) {
	if c.answers.owed.Push(a); a.kind == mqtt.TypePubRec {
		c.answers.undecided++
	}
	c.Conn.WantFlush()
}

// takeConfirms applies what the queues have said to the answers that wait for it.
func (c *connection) takeConfirms() {
	all := &c.answers
	for ; all.decided < all.owed.Len(); all.decided++ {
		a := all.owed.At(all.decided)
		if a.published {
			if all.run == 0 {
				if all.run, _, all.taken = c.publishing.confirmed.Next(); all.run == 0 {
					return
				}
			}
			if all.run--; !all.taken {
				a.reason = mqtt.ImplementationSpecific
			}
			c.traffic.Confirmed++
		}
		if a.kind != mqtt.TypePubRec {
			continue
		}
		all.undecided--
		refused := a.reason.Failed()
		if refused && a.published {
			c.received.remove(a.id)
		}
		// A client that cannot be told of a refusal repeats the message, which other queues may have taken.
		if _, unsure := c.unsure[a.id]; unsure && (!refused || c.version == mqtt.V5) {
			delete(c.unsure, a.id)
			if c.saving.changed = true; refused {
				a.round = c.remember() // the identifier is free for another message
			}
		}
	}
}

var errRefused = mqtt.Errorf(mqtt.ImplementationSpecific, "a queue has refused a message, which this version of MQTT has no way to say")

func (c *connection) sendAnswers() {
	all := &c.answers
	if c.takeConfirms(); all.decided == 0 || c.phase != running {
		return
	}
	if all.isFull() {
		c.Conn.Resume()
	}
	b := c.Conn.Buffer(all.decided * mqtt.MaxAckSize)
	for ; all.decided > 0 && all.owed.At(0).round <= c.saving.done; all.decided-- {
		a := all.owed.Pop()
		if a.reason == mqtt.ImplementationSpecific && c.version < mqtt.V5 {
			c.Reply(b)
			c.Warn("closing an MQTT connection", errRefused)
			all.decided--
			c.finish()
			return
		}
		b = mqtt.AppendAck(b, c.version, a.kind, a.id, a.reason)
	}
	c.Reply(b)
}

// release answers a PUBREL, once no crash could make a new message with that identifier count as a repeat.
func (c *connection) release(id uint16) {
	a := answer{kind: mqtt.TypePubComp, id: id, reason: mqtt.PacketIDNotFound}
	if _, unsure := c.unsure[id]; c.received.remove(id) || unsure {
		a.reason = mqtt.Success
	}
	delete(c.unsure, id)
	a.round = c.remember()
	c.answer(a)
}
