package shard

import "github.com/lepusmq/lepus/engine/queue"

// A channel's shared limit is on the client's node, where a stand-in cannot claim places in it. So
// the stand-in says when it has messages for a consumer, and the gateway claims places and grants
// them. The stand-in uses those at once or never, and answers with how many it still wants.
// No message leaves its queue without a place, and no place is kept for a queue that is empty.

// noPlaces is a stand-in's copy of a shared limit that is in force, between grants.
const noPlaces = -1

// A claim is a far seat's part in a shared limit.
type claim struct {
	wanted int // by the stand-in, which waits for a grant
	places int // that have been granted, and not used
}

func (f *farSeat) isLimited() bool {
	shared := f.consumer.seat.Shared
	return shared != nil && shared.Active()
}

// takePlace reports whether a delivery may be made, and marks it if it has a place.
func (f *farSeat) takePlace(d *queue.Delivery) bool {
	switch {
	case f.places > 0:
		f.places--
	case !f.isLimited():
		return true
	case !f.consumer.seat.Shared.Claim():
		return false
	}
	d.Flags |= queue.Counted
	return true
}

// want ends a grant, if there is one.
func (f *farSeat) want(count int) {
	f.endClaim()
	f.wanted = count
	f.grant()
}

func (f *farSeat) grant() {
	if f.wanted == 0 || !f.isSeated() {
		return
	}
	limited := f.isLimited()
	for limited && f.places < f.wanted && f.consumer.seat.Shared.Claim() {
		f.places++
	}
	// Without the limit, a grant of nothing ends the stand-in's wait.
	if f.places > 0 || !limited {
		f.wanted = 0
		f.tunnel.record(recGrant, f.number, uint64(f.places))
	}
}

// endClaim frees the places that were not used, for which the channel's other consumers may be waiting.
func (f *farSeat) endClaim() {
	c, unused := f.consumer, f.places
	f.claim = claim{}
	for range unused {
		c.seat.Shared.Release()
	}
	if unused > 0 {
		f.gateway.shard.forward(c, &command{op: opRoom, party: c})
	}
}

// nudgeSiblings runs on the session's shard.
func (c *Consumer) nudgeSiblings() {
	for other := range c.session.consumers {
		if other.seat.Shared == c.seat.Shared {
			other.Nudge()
		}
	}
}

func (p *proxy) limit(limited bool) { p.seat.Shared.Set(noPlaces * int(bit(limited))) }

// refused is told that the queue has a message for which the consumer has no place.
func (p *proxy) refused() {
	if !p.wants && !p.granted {
		p.standIn.record(recWant, p.number, uint64(max(p.queue.Contents.Len(), 1)))
	}
	p.wants = true
}

func (p *proxy) grant(places int) {
	contents, limited := &p.queue.Contents, p.seat.Shared.Active()
	if p.wants, p.granted = false, true; places > 0 {
		p.seat.Shared.Restart(places)
	}
	contents.Credit(&p.seat, 0)
	contents.CatchUp()
	p.limit(limited)
	p.granted = false
	p.standIn.record(recWant, p.number, bit(p.wants)*uint64(max(contents.Len(), 1)))
}
