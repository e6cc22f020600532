package shard

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/ring"
)

// Work is an amount of a turn. One is about that of acknowledging a delivery.
type Work int

const (
	// turnWork is what a shard does in a turn for requests that could take any
	// time, and again for the chores that they leave.
	turnWork Work = 8000
	// weightWork is that of a command to the metadata, for each of its weight.
	weightWork Work = 100
)

// SettleWork returns the work of settling one delivery.
func SettleWork(outcome queue.Outcome) Work {
	if outcome <= queue.Accepted {
		return 1
	}
	return 4
}

// A chore is work of a session's that may take many turns.
type chore struct {
	work Work // of a step
	step func() (more bool)
}

// chores are those that a session has yet to finish. It waits while it has any.
type chores struct {
	list     ring.Deque[chore]
	stepping bool
	// paused are the queues that a chore has put messages back in. They deliver
	// nothing until all are back, and so in order.
	paused map[*meta.Queue]struct{}
	last   *meta.Queue // of those
}

// Affords reports whether there is room for some work now. If so, it counts as done.
func (se *Session) Affords(work Work) bool {
	if se.chores != nil || work > se.shard.workLeft {
		return false
	}
	se.shard.workLeft -= work
	return true
}

// Gradually calls step until it reports that there is no more to do: from now on,
// or once the session's earlier chores are done, and only so often in a turn. The
// session waits meanwhile. It goes on after [Session.Close].
func (se *Session) Gradually(work Work, step func() (more bool)) {
	if se.chores != nil {
		se.chores.list.Push(chore{work, step})
		return
	}
	se.waits++
	se.chores = new(chores)
	se.chores.list.Push(chore{work, step})
	se.stepChores()
	se.awaitTurn()
}

// yieldIfSpent has the session wait for the next turn, if this one has no more room.
func (se *Session) yieldIfSpent() {
	if se.shard.workLeft <= 0 && se.chores == nil {
		se.Gradually(0, func() bool { return false })
	}
}

func (se *Session) stepChores() {
	c, s := se.chores, se.shard
	for c.stepping = true; c.list.Len() > 0 && s.workLeft > 0; {
		next := *c.list.At(0)
		if s.workLeft -= next.work; !next.step() {
			c.list.Pop()
		}
	}
	c.stepping = false
}

// awaitTurn lines the session up for its chores once other shards have caught up
// with them, so that none gets more than a turn's work at once.
func (se *Session) awaitTurn() {
	awaited := 1
	arrived := func(*request) {
		if awaited--; awaited == 0 {
			se.shard.busy.Push(se)
		}
	}
	if se.chores.list.Len() > 0 {
		se.unfenced.drain(func(to int) {
			awaited++
			se.askShard(to, opFence, nil, &request{always: arrived})
		})
	}
	arrived(nil)
}

func (s *Shard) doChores() {
	s.workLeft = turnWork
	for n := s.busy.Len(); n > 0 && s.workLeft > 0; n-- {
		se := s.busy.Pop()
		if se.stepChores(); se.chores.list.Len() > 0 {
			se.awaitTurn()
			continue
		}
		for q := range se.chores.paused {
			se.tellAnywhere(q.Shard, &command{op: opUnpause, queue: q})
		}
		se.chores = nil
		se.stopWaiting()
	}
	s.workLeft = turnWork
}

// pauseForChore comes before a message is put back.
func (se *Session) pauseForChore(q *meta.Queue) {
	c := se.chores
	if !c.stepping || c.last == q {
		return
	}
	c.last = q
	if _, paused := c.paused[q]; !paused {
		if c.paused == nil {
			c.paused = map[*meta.Queue]struct{}{}
		}
		c.paused[q] = struct{}{}
		se.tellAnywhere(q.Shard, &command{op: opPause, queue: q})
	}
}

// pause runs on the queue's shard.
func (s *Shard) pause(q *meta.Queue, more bool) {
	if q.Contents.Open(s.queues); more {
		q.Contents.Pause()
	} else {
		q.Contents.Unpause()
	}
	if s.remote != nil && s.remote.gateways[q] != nil {
		s.remote.gateways[q].pause(more)
	}
}
