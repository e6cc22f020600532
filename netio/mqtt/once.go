package mqtt

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

// A message and the record of its packet identifier reach the disk apart, so a crash can leave
// either without the other. Between kept sessions, QoS 2 is exactly once all the same:
//
//  1. The publisher's record has the identifier as unsure, with the message's nonce, before any
//     queue has the message. That nonce is then marked in the virtual host.
//  2. If the client sends an unsure identifier again, the message is published again, with the
//     same nonce and as a repeat. The mark then lingers, since a queue may have both.
//  3. A subscriber's record has the nonce of a message that is durable in its queue, before the client
//     is sent it and for as long as the nonce is marked. A repeat of such a one is dropped.

// repeatBit, in a nonce, says that the message may have been published before.
const repeatBit = 2

// lingerTime is how long a repeat may wait in a queue and still be known for one, if sessions last no longer.
const lingerTime = 30 * 24 * time.Hour

func newNonce() uint64 { return (rand.Uint64() | 1) &^ repeatBit }

func (st *station) linger(vhost string, marks ...uint64) meta.Linger {
	now := st.shard.Now()
	return meta.Linger{VHost: vhost, Marks: marks, Now: now, Until: now + int64(max(lingerTime, time.Duration(st.options.MaxSessionExpiry)*time.Second))}
}

// nonceFor returns that of a publish of QoS 2.
func (c *connection) nonceFor(id uint16) uint64 {
	if nonce, again := c.unsure[id]; again {
		return nonce | repeatBit
	}
	return newNonce()
}

// intend notes a publish of QoS 2, and returns the round of saving that it must wait for.
func (c *connection) intend(id uint16, nonce uint64) uint64 {
	if c.received.add(id); !c.durable {
		return 0
	}
	if c.unsure == nil {
		c.unsure = map[uint16]uint64{}
	}
	c.unsure[id] = nonce &^ repeatBit
	return c.remember()
}

// heldBytes is about what a [heldMessage] takes beside its message.
const heldBytes = 128

// A heldMessage waits for a round of saving, or behind one that does.
type heldMessage struct {
	publisher *shard.Publisher
	message   message.Ref
	queues    []*meta.Queue
	round     uint64
}

func (c *connection) publishAfter(round uint64, p *shard.Publisher, m message.Ref, queues []*meta.Queue) {
	if in := &c.publishing; round == 0 && len(in.held) == 0 {
		p.Publish(m, queues)
	} else {
		c.nextRound() // whose start ends a pause
		c.saving.unsavedBytes += heldBytes + m.Size()
		in.held = append(in.held, heldMessage{p, m, slices.Clone(queues), round})
	}
}

// releaseHeld follows a round. If saving has failed, the client gets no answer for them, and repeats them.
func (c *connection) releaseHeld() {
	in := &c.publishing
	if len(in.held) == 0 {
		return
	}
	for len(in.held) > 0 && (c.saving.failed || in.held[0].round <= c.saving.done) {
		h := in.held[0]
		if in.held[0], in.held = (heldMessage{}), in.held[1:]; c.saving.failed {
			c.Shard.Release(h.message)
		} else {
			h.publisher.Publish(h.message, h.queues)
		}
	}
	if c.Session.Fence(); len(in.held) == 0 {
		in.held = nil
		c.Conn.Resume()
	}
}

// isRepeat reports whether the client has been given a message that its publisher has since repeated.
func (c *connection) isRepeat(sh *shipment) bool {
	if sh.QoS < 2 || sh.native.Nonce&repeatBit == 0 {
		return false
	}
	_, had := c.sending.had[sh.native.Nonce&^repeatBit]
	return had
}

// noteHad returns the round after which a new flight of QoS 2 may be sent.
func (c *connection) noteHad(f *flight, from *source) uint64 {
	if out := &c.sending; c.durable {
		if out.had == nil {
			out.had = map[uint64]uint64{}
		}
		f.round, c.saving.settled = c.remember(), from
		out.had[f.nonce&^repeatBit] = f.round
	}
	return f.round
}

// hadForRecord forgets the nonces that are not marked. In a cluster, a mark is sure to have reached this node only once a later change has.
func (c *connection) hadForRecord() (nonces []uint64) {
	v := c.Session.VHost()
	maps.DeleteFunc(c.sending.had, func(nonce, round uint64) bool {
		over := round <= c.saving.done && !v.IsMarked(nonce)
		if !over && round <= c.saving.synced {
			nonces = append(nonces, nonce)
		}
		return over
	})
	return nonces
}
