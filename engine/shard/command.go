package shard

import (
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

type op uint8

const (
	// To a queue's shard.
	opEnqueue op = iota // queue, message, size, home, flags; party and number if a confirm is due
	opSettle            // queue, party, slot, outcome
	opCredit            // queue, party, number of bytes

	// To a session's shard.
	opConfirm // party, number
	opDeliver // party, message, slot, flags
	opEnded   // party
	opReply   // party

	// To a message's shard.
	opRelease // message

	// Requests, whose party is a *request and which opReply answers.
	opFence
	opInspect
	opPurge
	opDelete
	opGet
	opSubscribe
	opCancel
)

// A command is all that shards say to each other.
type command struct {
	op      op
	flags   queue.Flags
	outcome queue.Outcome
	home    uint8
	slot    uint32 // or the size of an entry
	message message.Ref
	number  int64
	queue   *meta.Queue
	party   any // a *Publisher, a *Consumer or a *request
}

// handle carries out a command, wherever it came from.
func (s *Shard) handle(c *command) {
	switch c.op {
	case opEnqueue:
		c.queue.Contents.Enqueue((*host)(s), queue.Entry{Message: c.message, Size: c.slot, Home: c.home, Flags: c.flags})
		if p, ok := c.party.(*Publisher); ok {
			s.send(p.shard, &command{op: opConfirm, party: p, number: c.number})
		}
	case opSettle:
		c.queue.Contents.Settle((*host)(s), &c.party.(*Consumer).seat, c.slot, c.outcome)
		s.schedule(c.queue)
	case opCredit:
		c.queue.Contents.Credit(&c.party.(*Consumer).seat, int(c.number))
		s.schedule(c.queue)
	case opConfirm:
		c.party.(*Publisher).confirm(uint64(c.number))
	case opDeliver:
		c.party.(*Consumer).receive(queue.Delivery{Message: c.message, Slot: c.slot, Flags: c.flags})
	case opEnded:
		c.party.(*Consumer).end()
	case opReply:
		c.party.(*request).complete()
	case opRelease:
		s.heap.Release(c.message)
	default:
		r := c.party.(*request)
		r.err = s.serve(c.op, c.queue, r)
		s.send(r.shard, &command{op: opReply, party: r})
	}
}
