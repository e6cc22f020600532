package shard

import (
	"math/bits"
	"sync/atomic"

	"github.com/lepusmq/lepus/engine/ring"
)

// A shard's rings hold about ringBudget commands together, and at least
// smallestRing each.
const (
	ringBudget   = 1 << 15
	smallestRing = 1 << 9
)

// A mailbox carries commands from one shard to one other.
type mailbox struct {
	ring *ring.OneToOne[command]
	// wantsRoom asks the receiver to wake the sender once it has consumed something.
	wantsRoom atomic.Bool
}

// An outbox is the sender's end of a mailbox.
//
// Commands that find the ring full wait in the overflow, which stays bounded
// because all its sources are: a publisher is stalled as soon as it adds to it,
// deliveries are limited by their consumers' windows, and every other command
// answers one of those two or is awaited by its sender.
type outbox struct {
	*mailbox
	receiver *Shard
	overflow ring.Deque[command]
	moved    uint64 // from the overflow to the ring, ever
	stalled  ring.Deque[stalledSender]
	listed   bool // in Shard.unsent
}

// A stalledSender waits until that many commands have left the overflow.
type stalledSender struct {
	session *Session
	moved   uint64
}

// send has a shard handle a command: now if that is this one, else after [Shard.Flush].
func (s *Shard) send(to int, c *command) {
	if to == s.id {
		s.handle(c)
	} else {
		s.post(to, c)
	}
}

func (s *Shard) post(to int, c *command) {
	box := s.outboxes[to]
	if box == nil {
		box = s.openOutbox(to)
	}
	if box.overflow.Len() > 0 || box.ring.Full() {
		box.overflow.Push(*c)
	} else {
		box.ring.Push(c)
	}
	if !box.listed {
		box.listed, s.unsent = true, append(s.unsent, box)
	}
}

func (s *Shard) openOutbox(to int) *outbox {
	capacity := max(ringBudget>>bits.Len(uint(len(s.peers))), smallestRing)
	box := &outbox{mailbox: &mailbox{ring: ring.NewOneToOne[command](capacity)}, receiver: s.peers[to]}
	box.receiver.inboxes[s.id].Store(box.mailbox)
	s.outboxes[to] = box
	return box
}

// publish shows other shards the commands sent to them, and wakes those that sleep.
func (s *Shard) publish() {
	if len(s.unsent) > 0 {
		s.wipeSoon()
	}
	var released []*Session
	unsent := s.unsent[:0]
	for _, box := range s.unsent {
		for box.overflow.Len() > 0 && !box.ring.Full() {
			box.ring.Push(box.overflow.At(0))
			box.overflow.Pop()
			box.moved++
		}
		for box.stalled.Len() > 0 && box.stalled.At(0).moved <= box.moved {
			released = append(released, box.stalled.Pop().session)
		}
		if box.listed = box.overflow.Len() > 0; box.listed {
			box.wantsRoom.Store(true)
			unsent = append(unsent, box)
		}
		box.ring.Publish()
		box.receiver.Wake()
	}
	s.unsent = unsent
	// After the loop, since a session that stops waiting may send commands.
	for _, session := range released {
		session.stopWaiting()
	}
}

func (s *Shard) wipeSoon() { s.By(&s.wipe, s.Now()+int64(trimInterval)) }

// wipeRings keeps old commands from holding closed connections and deleted queues in memory.
func (s *Shard) wipeRings() {
	for _, box := range s.outboxes {
		if box != nil && !box.ring.Wipe() {
			s.wipeSoon()
		}
	}
}

func (s *Shard) canSend() bool {
	for _, box := range s.unsent {
		if !box.ring.Full() || !box.wantsRoom.Load() {
			return true
		}
	}
	return false
}

// receive handles at most one ringful from each sender.
func (s *Shard) receive() (hadMail bool) {
	for sender := range s.inboxes {
		box := s.inboxes[sender].Load()
		if box == nil {
			continue
		}
		commands := box.ring.Peek()
		if len(commands) == 0 {
			continue
		}
		s.handleAll(commands)
		box.ring.Consume(len(commands))
		hadMail = true
		if box.wantsRoom.Load() {
			box.wantsRoom.Store(false)
			s.peers[sender].Wake()
		}
	}
	return hadMail
}

func (s *Shard) hasMail() bool {
	for sender := range s.inboxes {
		if box := s.inboxes[sender].Load(); box != nil && len(box.ring.Peek()) > 0 {
			return true
		}
	}
	return false
}
