package shard

import (
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

type op uint8

const (
	// To a queue's shard.
	opEnqueue op = iota // queue, party, message, size, body size, home, flags; number if a confirm is due
	opSettle            // queue, party, slot, outcome
	opCredit            // queue, party, number of bytes

	// To a session's shard.
	opConfirm // party, number
	opRefuse  // party, number
	opDeliver // party, message, number, slot, flags
	opEnded   // party
	opReply   // party
	opStall   // party
	opResume  // party

	// To a message's shard.
	opRelease // message

	// Requests, whose party is a *request and which opReply answers.
	opFence
	opSync
	opInspect
	opPurge
	opDelete
	opGet
	opSubscribe
	opCancel
)

// A command is all that shards say to each other.
type command struct {
	op       op
	flags    queue.Flags
	outcome  queue.Outcome
	home     uint8
	slot     uint32 // or the size of an entry
	bodySize uint32
	message  message.Ref
	number   int64
	queue    *meta.Queue
	party    any // a *Publisher, a *Consumer, a *Session or a *request
}

// handle carries out a command, wherever it came from.
func (s *Shard) handle(c *command) {
	switch c.op {
	case opEnqueue:
		s.enqueue(c)
	case opSettle:
		c.queue.Contents.Settle(&c.party.(*Consumer).seat, c.slot, c.outcome)
	case opCredit:
		c.queue.Contents.Credit(&c.party.(*Consumer).seat, int(c.number))
	case opConfirm, opRefuse:
		c.party.(*Publisher).answer(uint64(c.number), c.op == opRefuse)
	case opDeliver:
		// Only a delivery from another core can find its consumer gone.
		if to := c.party.(*Consumer); to.receiver == nil {
			to.Settle(c.slot, queue.Unsent)
		} else if to.receive(queue.Delivery{Message: c.message, Number: c.number, Slot: c.slot, Flags: c.flags}) {
			to.Sent(c.slot)
		}
	case opEnded:
		c.party.(*Consumer).end()
	case opReply:
		c.party.(*request).complete()
	case opStall:
		c.party.(*Session).waits++
	case opResume:
		c.party.(*Session).stopWaiting()
	case opRelease:
		s.heap.Release(c.message)
	default:
		s.serve(c.op, c.queue, c.party.(*request))
	}
}

func (s *Shard) enqueue(c *command) {
	contents, p := &c.queue.Contents, c.party.(*Publisher)
	if !contents.IsOpen() {
		contents.Open(s.queues)
	}
	verdict := contents.Enqueue(&queue.Entry{Message: c.message, Size: c.slot, BodySize: c.bodySize, Home: c.home, Flags: c.flags})
	if verdict != queue.Taken || contents.Holds() {
		s.checkPace(p.session, stall{p.shard, c.queue, verdict == queue.Logged})
	}
	switch {
	case c.number == 0:
	case verdict == queue.Taken && p.shard == s.id:
		p.answer(uint64(c.number), false)
	case verdict == queue.Taken:
		s.send(p.shard, &command{op: opConfirm, party: p, number: c.number})
	case verdict == queue.Refused:
		s.send(p.shard, &command{op: opRefuse, party: p, number: c.number})
	default:
		s.unsynced.Push(syncWaiter{batch: s.disk.Barrier(), publisher: p, number: c.number})
	}
}

// A syncWaiter is a confirm or a reply that waits for a batch of the log.
type syncWaiter struct {
	batch     uint64
	publisher *Publisher
	number    int64
	request   *request
}

func (s *Shard) answerSynced() {
	done, failed := s.disk.Done()
	for s.unsynced.Len() > 0 && (failed || s.unsynced.At(0).batch <= done) {
		switch w := s.unsynced.Pop(); {
		case w.request != nil && w.batch > done:
			s.reply(w.request, failure(s.group.Store.Failure()))
		case w.request != nil:
			s.reply(w.request, nil)
		case w.batch > done:
			s.send(w.publisher.shard, &command{op: opRefuse, party: w.publisher, number: w.number})
		default:
			s.send(w.publisher.shard, &command{op: opConfirm, party: w.publisher, number: w.number})
		}
	}
}
