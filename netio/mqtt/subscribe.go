package mqtt

import (
	"cmp"
	"errors"
	"slices"

	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/front"
)

// What one client may have. Each shared subscription has a queue, and a place in the session's record.
const (
	mostSubscriptions = 1 << 16
	mostSources       = 2 + 1024
)

// A request is a SUBSCRIBE or an UNSUBSCRIBE under way.
type request struct {
	kind    mqtt.Type
	reasons []mqtt.Reason
	// afterwards is the steps that follow the answer.
	afterwards []func() error
	// fatal ends the connection after the answer.
	fatal error
}

func (c *connection) changeSubscriptions(t mqtt.Type, body []byte) error {
	id, all, err := mqtt.ReadSubscribe(c.version, t, body)
	if err != nil {
		return err
	}
	r, change := &request{kind: t}, c.subscribe
	if t == mqtt.TypeUnsubscribe {
		change = c.unsubscribe
	}
	c.then(c.fence)
	for _, s := range all {
		c.then(func() error {
			err := r.fatal
			if err == nil {
				err = change(r, s)
			}
			if errors.Is(err, front.ErrAsking) {
				return err
			}
			if err != nil {
				c.conclude(r, 0, err)
			}
			return nil
		})
	}
	c.then(c.awaitSaved, func() error {
		c.then(r.afterwards...)
		return cmp.Or(c.reply(mqtt.AppendSubAck(nil, c.version, t+1, id, r.reasons)), r.fatal)
	})
	return nil
}

// conclude gives the filter in hand its reason, which is that of the error if there is one.
func (c *connection) conclude(r *request, reason mqtt.Reason, err error) {
	if err != nil {
		reason = reasonFor(err)
	}
	switch {
	case err == nil:
	case reason == mqtt.ProtocolError:
		r.fatal, reason = err, mqtt.UnspecifiedError
	case reason == mqtt.NotAuthorized && r.kind == mqtt.TypeSubscribe && c.options.DisconnectOnUnauthorized,
		c.version == mqtt.V31, c.version == mqtt.V311 && r.kind == mqtt.TypeUnsubscribe: // their answers cannot tell of a failure
		r.fatal = err
	default:
		c.Warn("an MQTT subscription is refused", err)
	}
	r.reasons = append(r.reasons, reason)
}

// find returns the subscription that the client has to the same filter, if it has one.
func (c *connection) find(sub *subscription) (*source, *subscription) {
	names := c.ownQueues()
	for _, name := range [...]string{names[0], names[1], c.queueFor(sub)} {
		if s := c.sources[name]; s != nil && s.subscriptions[sub.Filter] != nil {
			return s, s.subscriptions[sub.Filter]
		}
	}
	return nil, nil
}

func (c *connection) permitBinding(sub *subscription, queue string, more ...access.Question) error {
	key := string(c.keys.AppendKey(nil, []byte(sub.filter)))
	return c.Permit(append(more, access.ToBind(meta.BindingSpec{VHost: c.VHost(), Source: c.options.Exchange, Destination: queue, Key: key})...)...)
}

// subscribe concludes, now or later, unless it returns an error. So does unsubscribe.
func (c *connection) subscribe(r *request, asked mqtt.Subscription) error {
	sub := newSubscription(asked)
	if sub == nil {
		return mqtt.Errorf(mqtt.TopicFilterInvalid, "'%s' is not a filter of up to %d levels", asked.Filter, mqtt.MaxFilterLevels)
	}
	if sub.group != "" && sub.NoLocal {
		return mqtt.Errorf(mqtt.ProtocolError, "a shared subscription cannot leave out the client's own messages")
	}
	name := c.queueFor(sub)
	if err := c.permitBinding(sub, name, access.OnQueue(c.VHost(), name, meta.Configure), access.OnQueue(c.VHost(), name, meta.Read)); err != nil {
		return err
	}
	oldSource, old := c.find(sub)
	isNew := c.sources[name] == nil
	if old == nil && (isNew && len(c.sources) >= mostSources || !isNew && len(c.sources[name].subscriptions) >= mostSubscriptions) {
		return mqtt.Errorf(mqtt.QuotaExceeded, "the client has too many subscriptions")
	}
	s := c.sourceOf(name)
	if old != nil {
		oldSource.remove(old)
	}
	s.add(sub)
	var commands []meta.Command
	// The record comes first: once it holds a group's queue, no other member's leaving deletes that.
	if s.isShared || isNew && c.durable {
		commands, c.recorded = append(commands, c.record()), true
	}
	if commands = append(commands, s.binding(sub)...); old != nil && !s.isShared {
		commands = append(commands, c.unbinding(old, sub.bindings)...)
	}
	issue(c.Session, commands, func(err error) {
		if c.conclude(r, mqtt.Reason(sub.QoS), err); err == nil {
			r.follow(s, sub, old == nil)
			return
		}
		if s.remove(sub); old != nil {
			oldSource.add(old)
		}
		if isNew {
			c.dropSource(s, func(error) {}) // a record that could not be written does not hold it
		}
	})
	return nil
}

// follow has the deliveries of a subscription start after the SUBACK.
func (r *request) follow(s *source, sub *subscription, isNew bool) {
	if s.consumer == nil {
		r.afterwards = append(r.afterwards, s.consume)
	}
	if !s.isShared && (sub.RetainHandling == mqtt.SendRetained || sub.RetainHandling == mqtt.SendRetainedIfNew && isNew) {
		r.afterwards = append(r.afterwards, func() error { return s.c.startReplay(s, sub) })
	}
}

// unbinding returns the commands that remove a subscription's bindings, but for those that another has taken over.
func (c *connection) unbinding(sub *subscription, kept []meta.BindingSpec) (commands []meta.Command) {
	for _, b := range sub.bindings {
		if b.Asker = c.Session.Owner(); !slices.ContainsFunc(kept, func(k meta.BindingSpec) bool { return k.Names(b) }) {
			commands = append(commands, meta.Unbind{BindingSpec: b})
		}
	}
	return commands
}

func (c *connection) dropSource(s *source, then func(error)) {
	if delete(c.sources, s.name); s.consumer != nil {
		s.consumer.Abandon()
	}
	if c.recorded && c.phase != finished {
		issue(c.Session, []meta.Command{c.record()}, then)
	} else {
		then(nil)
	}
}

func (c *connection) unsubscribe(r *request, asked mqtt.Subscription) error {
	var s *source
	sub := newSubscription(asked)
	if sub != nil {
		s, sub = c.find(sub)
	}
	if sub == nil {
		c.conclude(r, mqtt.NoSubscriptionExisted, nil)
		return nil
	}
	if err := c.permitBinding(sub, s.name); err != nil {
		return err
	}
	done := func(err error) { c.conclude(r, mqtt.Success, err) }
	if s.remove(sub); s.isShared {
		c.dropSource(s, done)
	} else {
		issue(c.Session, c.unbinding(sub, nil), done)
	}
	return nil
}
