package mqtt

import (
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// replayPause is how long a replay waits for a queue or an alarm before it looks again.
const replayPause = 10 * time.Millisecond

// retain makes a message its topic's retained one. If there is no room and it is
// published regardless, the topic is left with none, and not with one that is out of date.
func (st *station) retain(se *shard.Session, m message.Ref, regardless bool, then func(error)) {
	var native convert.MQTTMessage
	st.in.ToMQTT(&native, m.Properties())
	c := meta.Retain{VHost: se.VHost().Name, Now: st.shard.Now(), Most: st.mostRetained}
	c.Topic, c.Properties, c.Body = string(st.topicOf(&st.key, m, &native)), slices.Clone(m.Properties()), slices.Clone(m.Body())
	if native.Expires {
		c.Expires = native.Deadline() * int64(time.Millisecond)
	}
	se.Issue(c, func(_ meta.Effects, err error) {
		if c.Body = nil; regardless && meta.Refused(err, meta.Exhausted) {
			se.Issue(c, func(meta.Effects, error) { then(err) })
		} else {
			then(err)
		}
	})
}

// A replay sends a new subscription the retained messages that it matches.
type replay struct {
	meta.RetainedSearch
	source *source
	sub    *subscription
}

// replaying is the replays that did not end with their first step. They take a step in each turn.
type replaying struct {
	unfinished []*replay
	timer      clock.Timer
}

func (r *replay) isOver() bool { return r.Done || r.source.subscriptions[r.sub.Filter] != r.sub }

func (c *connection) hasRoomFor(r *replay) bool {
	if r.source.qos == 0 {
		return !c.Congested()
	}
	return !c.Session.Waiting() && !c.Shard.Alarmed()
}

// startReplay is a step.
func (c *connection) startReplay(s *source, sub *subscription) (err error) {
	r, all := &replay{meta.RetainedSearch{Filter: sub.filter}, s, sub}, &c.replaying
	if !r.isOver() && c.hasRoomFor(r) {
		err = c.replayStep(r)
	}
	if r.isOver() {
		return err
	}
	if len(all.unfinished) == cap(all.unfinished) {
		all.unfinished = slices.DeleteFunc(all.unfinished, (*replay).isOver)
	}
	all.unfinished, all.timer.Fire = append(all.unfinished, r), c.continueReplay
	c.wantReplay()
	return err
}

func (c *connection) wantReplay() {
	if len(c.replaying.unfinished) > 0 {
		c.Shard.After(&c.replaying.timer, 0)
	}
}

func (c *connection) continueReplay() {
	all := &c.replaying
	switch r := all.unfinished[0]; {
	case r.isOver():
		all.unfinished[0], all.unfinished = nil, all.unfinished[1:]
	case !c.hasRoomFor(r) && r.source.qos == 0:
		return // until it has drained
	case !c.hasRoomFor(r):
		c.Shard.After(&all.timer, replayPause)
		return
	default:
		c.fail(c.replayStep(r))
	}
	c.wantReplay()
}

// replayStep writes the next messages for a subscription of QoS 0. For another it puts them in
// the queue, where they keep to the client's window and last as long as the session.
func (c *connection) replayStep(r *replay) error {
	q, err := c.Session.VHost().Queue(r.source.name, c.Session.Owner())
	if err != nil {
		return err
	}
	c.found = r.Step(c.found[:0], c.Session.VHost(), c.Shard.Now())
	defer clear(c.found)
	for _, retained := range c.found {
		var native convert.MQTTMessage
		c.in.ToMQTT(&native, retained.Properties)
		if native.QoS, native.Replayed, native.Nonce = min(native.QoS, r.sub.QoS), true, 0; r.sub.ID != 0 {
			c.passed = append(c.passed[:0], native.Properties...).WithNumber(mqtt.SubscriptionID, r.sub.ID)
			native.Properties = c.passed
		}
		m, err := c.compose(&native, []byte(retained.Topic), len(retained.Body))
		if err != nil {
			return err
		}
		if copy(m.Body(), retained.Body); r.source.qos > 0 {
			c.unconfirmed().Publish(m, []*meta.Queue{q})
		} else {
			r.source.Deliver([]queue.Delivery{{Message: m}})
			c.Shard.Release(m)
		}
	}
	return nil
}
