package mqtt

import (
	"context"
	"errors"
	"slices"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/mqtt"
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
}

func (c *connection) questionsOf(w *will) []access.Question {
	return access.ToPublish(c.VHost(), c.options.Exchange, [][]byte{c.keys.AppendKey(nil, w.Topic)})
}

// permitWill returns a step that keeps a will. As in RabbitMQ, a client may connect with one that it may not publish.
func (c *connection) permitWill(given *mqtt.Will) func() error {
	if given == nil {
		return func() error { return nil }
	}
	w := &will{slices.Clone(given.Topic), slices.Clone(given.Properties), slices.Clone(given.Payload), given.QoS, given.Retain, given.Properties.Number(mqtt.WillDelay, 0)}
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
func (c *connection) executeWill() {
	isRevoked := func(q access.Question) bool {
		return c.User.IsPrompt(q) && c.User.Check(context.Background(), q) != nil
	}
	switch w := c.will; {
	case w == nil:
	case slices.ContainsFunc(c.questionsOf(w), isRevoked):
		c.will = nil
	case w.Delay == 0 || c.expiry == 0:
		c.will = nil
		c.publishWill(c.Session, w)
	}
}

// publishWill has nobody to tell of a failure, and does as much as it can.
func (st *station) publishWill(se *shard.Session, w *will) {
	x, exists := se.VHost().FindExchange(st.options.Exchange)
	if !exists || x.Internal {
		return
	}
	native := convert.MQTTMessage{QoS: w.QoS, Retain: w.Retain}
	st.readProperties(&native, w.Properties)
	m, err := st.compose(&native, w.Topic, len(w.Payload))
	if err != nil {
		return
	}
	if copy(m.Body(), w.Payload); w.Retain {
		st.retain(se, m, true, func(error) {})
	}
	queues := st.routeMessage(se, x, m, native.Topic)
	if x.Published.Add(1); len(queues) > 0 {
		x.Routed.Add(1)
	}
	se.NewPublisher().Publish(m, queues)
}
