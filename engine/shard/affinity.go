package shard

import (
	"sync/atomic"
	"time"
)

const (
	// A session is busy with a shard when that has had busyLead more of its messages
	// than all the others together, within busyPeriod.
	busyLead   = 256
	busyPeriod = int64(250 * time.Millisecond)

	// Loads are the share of its time that a shard works, in thousandths. Sessions go to
	// a shard until it would be comfortable, and come back when it is overloaded.
	comfortable = 700
	overloaded  = 900
	loadPeriod  = int64(50 * time.Millisecond)

	// Each handoff doubles the time until the session's next, from firstStay to longestStay.
	firstStay   = int64(time.Second)
	longestStay = int64(time.Minute)
)

// A load is what other shards know of how busy one is.
type load struct {
	share, measuredAt atomic.Int64
}

func (l *load) at(now int64) int64 {
	if now-l.measuredAt.Load() > 3*loadPeriod {
		return 0 // it is asleep
	}
	return l.share.Load()
}

func (l *load) set(share, now int64) {
	l.share.Store(share)
	l.measuredAt.Store(now)
}

// Idled tells the shard, while it has work, how long it has had no work in all.
func (s *Shard) Idled(total int64) {
	now := s.Now()
	if period := now - s.idledAt; period >= loadPeriod {
		s.load.set(max(1000-(total-s.idled)/(period/1000), 0), now)
		s.idled, s.idledAt = total, now
	}
}

// An affinity finds the shard whose queues have most of a session's messages, by
// the majority vote of Boyer and Moore.
type affinity struct {
	candidate, lead int
	messages        int64 // since the vote began
	shardsMessages  int64 // of all the shard's sessions, when it began
	began           int64
	stay, stayUntil int64
}

// vote counts messages between the session and a queue of that shard.
func (se *Session) vote(shard, messages int) {
	a := &se.affinity
	a.messages += int64(messages)
	if se.shard.messages += int64(messages); shard == a.candidate {
		a.lead += messages
	} else if a.lead -= messages; a.lead < 0 {
		a.candidate, a.lead = shard, -a.lead
	}
	if a.lead >= busyLead {
		se.countVotes()
	}
}

func (se *Session) countVotes() {
	s, a, now := se.shard, &se.affinity, se.shard.Now()
	if _, can := se.client.(Traveller); can && s.group.Handoff && now-a.began < busyPeriod && now >= a.stayUntil {
		here := s.load.at(now)
		own := here * a.messages / max(s.messages-a.shardsMessages, a.messages)
		to, limit := s.peers[a.candidate], max(comfortable, here)
		if to == s && here > overloaded {
			to, limit = s.peers[se.owner%MaxShards], comfortable // where it came from
		}
		if there := to.load.at(now); to != s && there+own <= limit {
			// Until that shard measures again, so that a crowd does not follow.
			to.load.set(there+own, now)
			a.stay = min(max(2*a.stay, firstStay), longestStay)
			a.stayUntil = now + a.stay
			s.Post(func() { s.HandOff(se, to) })
		}
	}
	a.lead, a.messages, a.shardsMessages, a.began = 0, 0, s.messages, now
}
