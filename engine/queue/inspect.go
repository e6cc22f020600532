package queue

import "cmp"

// Counters count what has happened in a queue since it was opened.
type Counters struct {
	Published, Delivered, Got, Redelivered uint64
	// Sent are the deliveries and gets that needed no acknowledgement.
	Sent, Acknowledged uint64
	// Dead are by [Reason], whether or not they became letters.
	Dead [Due]uint64
}

// Stats are a queue at one moment.
type Stats struct {
	Counters
	Ready, Unacknowledged, PagedOut, Consumers int
	// Persistent are those of the ready and the unacknowledged that a restart would keep.
	Persistent int
	// Capacity is the share of the last few seconds in which a consumer could have taken a message.
	Capacity float64
	// IdleSince is a Unix time in nanoseconds, or zero if the queue has been in use lately.
	IdleSince int64
	// ReadyBytes and UnacknowledgedBytes are of bodies, and MemoryBytes of all that is in memory.
	ReadyBytes, UnacknowledgedBytes, MemoryBytes int64
	// Active is the Owner of the single active consumer, if there is one.
	Active any
	// Damage is why some messages cannot be read, or nil.
	Damage error
}

// Stats returns the queue's figures. It need not be open.
func (q *Queue) Stats() Stats {
	s := Stats{
		Counters: q.counters, Ready: q.Len(), Unacknowledged: q.heldCount - q.letterCount, Consumers: len(q.consumers),
		ReadyBytes: q.bodyBytes, UnacknowledgedBytes: q.heldBodyBytes, MemoryBytes: int64(q.heldBytes),
	}
	if s.Persistent = s.Ready + s.Unacknowledged; q.replica == nil && q.Kind != Stream {
		s.Persistent = max(s.Persistent-q.transient-q.heldTransient, 0)
	}
	if q.IsOpen() {
		s.Capacity, s.IdleSince = q.capacity(q.core.clock.Now()), q.idleSince(q.core.clock.Now())
	}
	for _, l := range q.lanes {
		if l != nil {
			s.PagedOut, s.MemoryBytes, s.Damage = s.PagedOut+l.paged, s.MemoryBytes+int64(l.residentBytes), cmp.Or(s.Damage, l.damage)
		}
	}
	if q.stream != nil && len(q.lanes) > 0 {
		s.PagedOut = max(0, s.Ready-q.lanes[0].back.len())
	}
	if q.active != nil {
		s.Active = q.active.Owner
	}
	return s
}

// Configure changes how an open queue behaves, in all that a policy can say. As
// in RabbitMQ, a new TTL is for the messages that come from now on.
func (q *Queue) Configure(config Config) {
	leaseChanged := config.Expires != q.Expires
	if q.Config = config; leaseChanged {
		q.core.clock.Stop(&q.lease)
		q.Renew()
	}
	q.wakeBy(q.core.clock.Now())
}
