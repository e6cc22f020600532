package stomp

import (
	"github.com/lepusmq/lepus/codec/stomp"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/shard"
)

const (
	// mostReceiptBytes of receipts that are not yet due pause the input.
	mostReceiptBytes = 4 << 20
	receiptBytes     = 16
)

// publishing is a connection's messages on their way to the queues, and the receipts that wait for them.
//
// Receipts go out in the order of their frames. Each waits until every message before it that
// is persistent, or has a receipt of its own, has been taken, and synced where it is logged.
// If one of those since the last receipt has been refused, an ERROR takes its place.
type publishing struct {
	plain     *shard.Publisher // for the messages that no receipt covers
	confirmed *shard.Publisher
	committer *shard.Publisher // for transactions
	numbered  uint64           // publishes that are confirmed
	answered  uint64
	// These are the numbers of the last publish that was refused, and of the last that the client knows was.
	refused, told uint64

	receipts ring.Deque[receipt]
	ids      []byte // theirs, end to end from idsAt
	idsAt    int
	farewell []byte // the id that DISCONNECT gave
}

type receipt struct {
	after   uint64 // the number of the publish that it waits for
	idSize  uint32
	own     bool // that publish is its frame's
	refused bool
}

func (p *publishing) isFull() bool {
	return len(p.ids)-p.idsAt+receiptBytes*p.receipts.Len() > mostReceiptBytes
}

func (p *publishing) isSettled() bool { return p.answered == p.numbered }

// receiptID returns the receipt that the current frame asks for, or nil.
func (c *connection) receiptID() []byte {
	id, _ := c.head.Get(stomp.Receipt)
	return id
}

// publish takes over a message, with the id of its receipt or nil.
func (c *connection) publish(m message.Ref, queues []*meta.Queue, id []byte) {
	p := &c.publishing
	if p.plain == nil {
		p.plain, p.confirmed = c.Session.NewPublisher(), c.Session.NewPublisher()
		p.confirmed.Confirm(c.Conn.WantFlush)
	}
	if id == nil && !m.Traits().Persistent {
		p.plain.Publish(m, queues)
		return
	}
	if p.numbered++; id != nil {
		p.await(id, receipt{own: true})
	}
	p.confirmed.Publish(m, queues)
}

func (p *publishing) await(id []byte, r receipt) {
	if p.idsAt > len(p.ids)/2 {
		p.ids, p.idsAt = p.ids[:copy(p.ids, p.ids[p.idsAt:])], 0
	}
	r.after, r.idSize = p.numbered, uint32(len(id))
	p.ids = append(p.ids, id...)
	p.receipts.Push(r)
}

// answer gives a frame that is done its receipt, unless the id is nil.
func (c *connection) answer(id []byte, refused bool) {
	if id == nil {
		return
	}
	if c.sendReceipts(); c.publishing.isSettled() {
		c.sendReceipt(id, refused)
	} else {
		c.publishing.await(id, receipt{refused: refused})
	}
}

// sendReceipts sends those that have become due.
func (c *connection) sendReceipts() {
	p := &c.publishing
	for !p.isSettled() && c.phase != finished {
		count, last, taken := p.confirmed.Next()
		if count == 0 {
			return
		}
		if p.answered = last; p.isFull() {
			c.Conn.Resume()
		}
		for p.receipts.Len() > 0 && p.receipts.At(0).after <= last {
			r := p.receipts.Pop()
			if r.own {
				c.traffic.Confirmed++
			}
			if !taken {
				p.refused = r.after
			}
			c.sendReceipt(p.ids[p.idsAt:][:r.idSize], r.refused)
			p.idsAt += int(r.idSize)
		}
		if !taken {
			p.refused = last
		}
	}
}

var errRefused = &stomp.Error{Message: "Message rejected", Detail: "A queue has not taken a message that this receipt would cover, since it is full or cannot store it.\n"}

func (c *connection) sendReceipt(id []byte, refused bool) {
	if p := &c.publishing; refused || p.told < p.refused {
		p.told = p.refused
		c.sendError(errRefused, append([]byte{}, id...))
	} else {
		c.finishFrame(stomp.AppendHeader(c.start("RECEIPT"), c.version, "receipt-id", id), "")
	}
}
