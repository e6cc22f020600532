package mqtt

import (
	"context"
	"errors"
	"slices"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/front"
)

// A will is a message that its client was allowed to publish when it connected.
type will struct {
	Topic      []byte `json:"topic"`
	Properties []byte `json:"properties,omitempty"`
	Payload    []byte `json:"payload,omitempty"`
	QoS        uint8  `json:"qos"`
	Retain     bool   `json:"retain,omitempty"`
	// Delay is in seconds.
	Delay uint32 `json:"delay,omitempty"`
	// Nonce is for QoS 2.
	Nonce uint64 `json:"nonce,omitempty"`
}

func (c *connection) questionsOf(w *will) []access.Question {
	return access.ToPublish(c.VHost(), c.options.Exchange, [][]byte{c.keys.AppendKey(nil, w.Topic)})
}

// permitWill returns a step that keeps a will. As in RabbitMQ, a client may connect with one that it may not publish.
func (c *connection) permitWill(given *mqtt.Will) func() error {
	if given == nil {
		return func() error { return nil }
	}
	w := &will{slices.Clone(given.Topic), slices.Clone(given.Properties), slices.Clone(given.Payload), given.QoS, given.Retain, given.Properties.Number(mqtt.WillDelay, 0), 0}
	if w.QoS == 2 {
		w.Nonce = newNonce()
	}
	return func() error {
		switch err := c.Permit(c.questionsOf(w)...); {
		case errors.Is(err, front.ErrAsking):
			return err
		case err != nil:
			c.Warn("an MQTT will is refused", err)
		default:
			c.will = w
		}
		return nil
	}
}

// executeWill publishes the will of a connection that has ended, unless it is to wait in the session's record.
// The record keeps it until its queues have it, so that no crash loses it.
func (c *connection) executeWill() {
	isRevoked := func(q access.Question) bool {
		return c.User.IsPrompt(q) && c.User.Check(context.Background(), q) != nil
	}
	switch w := c.will; {
	case w == nil || c.willIsOut:
	case slices.ContainsFunc(c.questionsOf(w), isRevoked):
		c.will = nil
	case w.Delay == 0 || c.expiry == 0:
		if c.willIsOut = true; !c.recorded {
			c.publishWill(c.Session, w, nil)
			return
		}
		c.publishWill(c.Session, w, func() {
			c.will, c.saving.changed = nil, true
			c.wake()
		})
	}
}

// repeatWill publishes the will in a record, which a crash may have left there after it was published.
func (st *station) repeatWill(se *shard.Session, w *will, then func()) {
	if w.Nonce == 0 {
		st.publishWill(se, w, then)
		return
	}
	se.Issue(st.linger(se.VHost().Name, w.Nonce), func(meta.Effects, error) {
		w.Nonce |= repeatBit
		st.publishWill(se, w, then)
	})
}

// publishWill has nobody to tell of a failure, and does as much as it can. Unless then is nil, it is called once that is durable.
func (st *station) publishWill(se *shard.Session, w *will, then func()) {
	switch m, queues := st.routeWill(se, w); {
	case m != 0 && then != nil:
		se.PublishAndWait(m, queues, then)
	case m != 0:
		se.NewPublisher().Publish(m, queues)
	case then != nil:
		then()
	}
}

// routeWill returns no message if there is no way for one.
func (st *station) routeWill(se *shard.Session, w *will) (message.Ref, []*meta.Queue) {
	x, exists := se.VHost().FindExchange(st.options.Exchange)
	if !exists || x.Internal {
		return 0, nil
	}
	native := convert.MQTTMessage{QoS: w.QoS, Retain: w.Retain, Nonce: w.Nonce}
	st.readProperties(&native, w.Properties)
	m, err := st.compose(&native, w.Topic, len(w.Payload))
	if err != nil {
		return 0, nil
	}
	if copy(m.Body(), w.Payload); w.Retain {
		st.retain(se, m, true, func(error) {})
	}
	queues := st.routeMessage(se, x, m, native.Topic)
	if x.Published.Add(1); len(queues) > 0 {
		x.Routed.Add(1)
	}
	return m, queues
}
