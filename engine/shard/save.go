package shard

import (
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
)

// Issue is [Session.Change] for a client that does not wait for the disk, or waits with
// [Shard.WhenSaved]. It calls then even if the session has closed.
func (se *Session) Issue(c meta.Command, then func(meta.Effects, error)) {
	// Or the command would find the namesake of a virtual host that has been deleted.
	if se.shard.State().VHost(se.vhost.Name) != se.vhost {
		then(meta.Effects{}, meta.Errorf(meta.NotFound, "no vhost '%s'", se.vhost.Name))
		return
	}
	if d, ok := c.(meta.DeclareQueue); ok && d.Owner != 0 {
		se.ownsQueues = true
	}
	weight, effects, err := se.shard.tryApply(c)
	if weight > 0 {
		then(effects, err)
		se.yieldIfSpent()
		return
	}
	se.waits++
	se.shard.submit(c, func(effects meta.Effects, err error) {
		then(effects, err)
		se.stopWaiting()
	})
}

// IsClosed reports whether [Session.Close] has been called.
func (se *Session) IsClosed() bool { return se.closed }

// AwaitSaved has the session wait until all changes to the metadata so far are durable.
func (se *Session) AwaitSaved(then func(error)) { se.afterCatalog(true, then) }

// WhenSaved calls then, at once or in a later turn, when all changes to the metadata so far are durable.
func (s *Shard) WhenSaved(then func(error)) {
	if s.group.Store.Catalog.WhenSynced(func(err error) { s.Post(func() { then(failure(err)) }) }) {
		then(nil)
	}
}

// WhenSettled calls then when what the consumer has settled is durable, even if its session has closed.
func (c *Consumer) WhenSettled(then func(error)) {
	c.session.ask(opSync, c.queue, &request{consumer: c, always: func(r *request) { then(r.err) }})
}

// PublishAndWait has the session wait until the queues have taken or refused a message. It calls then in a later turn, even if the session has closed.
func (se *Session) PublishAndWait(m message.Ref, queues []*meta.Queue, then func()) {
	p := se.NewPublisher()
	se.waits++
	p.Confirm(func() {
		se.shard.Post(func() {
			then()
			se.stopWaiting()
		})
	})
	p.Publish(m, queues)
	se.shard.takeIn()
}

// IsConfirmed reports whether the queues have answered for every publish that wants an answer.
func (se *Session) IsConfirmed() bool {
	se.shard.takeIn()
	return se.unconfirmed == 0
}

// Alarmed reports whether publishers are blocked.
func (s *Shard) Alarmed() bool { return s.group.Alarm() != "" }

// OpenUnattended starts a session for the broker's own work.
func (s *Shard) OpenUnattended(vhost *meta.VHost) *Session { return s.Open(vhost, silent{}) }
