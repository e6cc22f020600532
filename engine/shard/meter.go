package shard

import (
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
)

// Queue returns the consumer's queue.
func (c *Consumer) Queue() *meta.Queue { return c.queue }

// Allow sets how many deliveries a metered consumer may have had in all. A receiver may call it in Deliver.
func (c *Consumer) Allow(total uint64) {
	c.session.tellAnywhere(c.queue.Shard, &command{op: opAllow, queue: c.queue, party: c, number: int64(total)})
}

// Poll answers, after the deliveries that are on their way, how many more messages wait for
// a metered consumer. With drain it acts as [queue.Queue.Drain] too, and gives that answer.
func (c *Consumer) Poll(drain bool, then func(available int, drained bool)) {
	c.session.ask(opPoll, c.queue, &request{consumer: c, drain: drain, then: func(r *request) { then(r.status.Messages, r.drain) }})
}

// SentAll is [Consumer.Sent] for several deliveries.
func (c *Consumer) SentAll(slots []uint32) {
	s := c.session.shard
	if c.queue.Shard != s.id {
		for _, slot := range slots {
			c.Sent(slot)
		}
		return
	}
	s.takeIn()
	for _, slot := range slots {
		c.settle(slot, queue.Sent)
	}
}

// An Amendment returns other properties for a message. It runs on the queue's shard.
type Amendment func(properties []byte) []byte

// Amend changes the message of a delivery of a quorum queue, just before it is settled.
func (c *Consumer) Amend(slot uint32, with Amendment) {
	c.session.shard.send(c.queue.Shard, &command{op: opAmend, queue: c.queue, party: amending{c, with}, slot: slot})
}

type amending struct {
	consumer *Consumer
	with     Amendment
}

// amend leaves the message as it is if there is no memory for another.
func (s *Shard) amend(slot uint32, a amending) {
	if far := a.consumer.far; far != nil && queue.IsSpare(slot) {
		far.gateway.amend(slot, a.with)
		return
	}
	q := &a.consumer.queue.Contents
	old := q.Held(slot)
	if m, err := s.copyWith(old, a.with(old.Properties())); err == nil {
		q.Replace(slot, m)
	}
}
