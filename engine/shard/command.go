package shard

import (
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

type op uint8

const (
	// To a queue's shard.
	opEnqueue  op = iota // queue, party, message, size, body size, home, flags; number if a confirm is due
	opRepeat             // the same, where the last command from that shard had the same message
	opSettle             // queue, party, slot, outcome
	opCredit             // queue, party, number of bytes
	opAllow              // queue, party, number of deliveries
	opAmend              // queue, party, slot
	opRedirect           // queue, party, number of a shard
	opPause              // queue
	opUnpause            // queue

	// To a session's shard.
	opConfirm // party, number
	opRefuse  // party, number
	opStray   // party, number; before the refusal of a letter that has found no way to its queue
	opDeliver // party, message, number, slot, flags; releases as the body size
	opEnded   // party
	opRoom    // party, in whose shared limit there is some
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
	opPoll
	opDetain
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
	party    any // a *Publisher, a *Consumer, a *Session, a *request or an amending
}

// isBulky reports whether a message counts as copied while it is on its way, since its queue's shard may be held up.
func (c *command) isBulky() bool { return c.slot > 1<<20 && c.op == opEnqueue }

// handleAll carries out another shard's commands. Runs of messages are handled together.
func (s *Shard) handleAll(commands []command) {
	for i := 0; i < len(commands); {
		switch c := &commands[i]; c.op {
		case opEnqueue, opRepeat:
			b := s.arrivals.open
			if c.op == opEnqueue || i == 0 || commands[i-1].op > opRepeat {
				s.takeInIfDue()
				var e *queue.Entry
				b, e = s.arrive(c.party.(*Publisher), c.number)
				e.Message, e.Size, e.BodySize, e.Home, e.Flags = c.message, c.slot, c.bodySize, c.home, c.flags
				if b.Bytes += int(c.slot); c.isBulky() {
					s.reported.copied += int64(c.slot) // which the next account corrects to what the store has made of it
				}
			}
			b.aim(c.queue)
			i++
		case opDeliver:
			s.takeIn()
			run, to := s.deliveries[:0], c.party.(*Consumer)
			for ; i < len(commands) && len(run) < cap(run) && commands[i].op == opDeliver && commands[i].party.(*Consumer) == to; i++ {
				c = &commands[i]
				run = append(run, queue.Delivery{Message: c.message, Number: c.number, Slot: c.slot, Flags: c.flags, Releases: uint16(c.bodySize)})
			}
			to.receiveFromAfar(run)
		default:
			s.handle(c)
			i++
		}
	}
	s.takeIn()
}

// handle carries out any other command, wherever it came from.
func (s *Shard) handle(c *command) {
	if c.op != opCredit && c.op != opAllow { // which a consumer gives while a queue is at work
		s.takeIn()
	}
	switch c.op {
	case opSettle:
		c.party.(*Consumer).settle(c.slot, c.outcome)
	case opCredit:
		if to := c.party.(*Consumer); to.far != nil {
			to.far.credit(int(c.number))
		} else {
			c.queue.Contents.Credit(&to.seat, int(c.number))
		}
	case opAllow:
		if to := c.party.(*Consumer); to.far != nil {
			to.far.allow(uint64(c.number))
		} else {
			c.queue.Contents.Allow(&to.seat, uint64(c.number))
		}
	case opRedirect:
		s.redirect(c.party.(*Consumer), int(c.number))
	case opAmend:
		s.amend(c.slot, c.party.(amending))
	case opPause, opUnpause:
		s.pause(c.queue, c.op == opPause)
	case opStray:
		p := c.party.(*Publisher)
		p.strayed = max(p.strayed, uint64(c.number))
	case opConfirm, opRefuse:
		p := c.party.(*Publisher)
		p.answer(uint64(c.number), c.op == opRefuse)
		p.advance()
	case opEnded:
		c.party.(*Consumer).end()
	case opRoom:
		c.party.(*Consumer).nudgeSiblings()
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
