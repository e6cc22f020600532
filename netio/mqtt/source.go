package mqtt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/route"
	"github.com/lepusmq/lepus/engine/shard"
)

// mostUnsentBytes may wait for a subscriber of QoS 0 whose session is not kept, before the oldest are dropped.
const mostUnsentBytes = 256 << 20

// A source is a queue that a connection consumes, with the subscriptions that feed it. A
// client has one for QoS 0 and one for QoS 1 and 2, and a group has one for each of its filters.
type source struct {
	c        *connection
	name     string
	consumer *shard.Consumer // nil until it consumes
	qos      uint8           // 0 if nothing is acknowledged, else 1
	isShared bool

	subscriptions       map[string]*subscription
	particular, inexact int // how many of them are that, and are not plain
	// tables match by the exact key, and by RabbitMQ's for the messages of other protocols.
	// Each is made when a delivery first needs it, which for most clients is never.
	tables [2]route.Table[*subscription]
	added  uint64
}

// queueFor returns the name of the queue that a subscription feeds.
func (c *connection) queueFor(sub *subscription) string {
	if sub.group != "" {
		return queueName(sub.group+"/"+sub.filter, sharedSuffix)
	}
	return c.ownQueues()[min(sub.QoS, 1)]
}

func (c *connection) sourceOf(name string) *source {
	if c.sources == nil {
		c.sources = map[string]*source{}
	}
	s := c.sources[name]
	if s == nil {
		s = &source{c: c, name: name, isShared: strings.HasSuffix(name, sharedSuffix), subscriptions: map[string]*subscription{}}
		if c.sources[name] = s; !strings.HasSuffix(name, "qos0") {
			s.qos = 1
		}
	}
	return s
}

func (s *source) add(sub *subscription) {
	s.added++
	s.subscriptions[sub.Filter], sub.number = sub, s.added
	s.count(sub, 1, route.Table[*subscription].Add)
}

func (s *source) remove(sub *subscription) {
	delete(s.subscriptions, sub.Filter)
	s.count(sub, -1, route.Table[*subscription].Remove)
}

func (s *source) count(sub *subscription, n int, change func(route.Table[*subscription], route.Binding[*subscription])) {
	if sub.isParticular() {
		s.particular += n
	}
	if !sub.isPlain() {
		s.inexact += n
	}
	if sub.NoLocal {
		s.c.noLocal += n
	}
	for i, table := range s.tables {
		if table != nil {
			change(table, s.entry(sub, i))
		}
	}
}

const (
	exactTable = iota
	foreignTable
)

func (s *source) entry(sub *subscription, table int) route.Binding[*subscription] {
	key := mqtt.AppendExactKey(nil, []byte(sub.filter))
	if table == foreignTable {
		key = s.c.keys.AppendKey(nil, []byte(sub.filter))
	}
	return route.Binding[*subscription]{ID: sub.number, Key: string(key), Target: sub}
}

// match returns, until it is next called on this loop, the subscriptions that a message with that topic matches.
func (s *source) match(m message.Ref, topic []byte) []*subscription {
	st, which, key := s.c.station, foreignTable, m.Key()
	if convert.ProtocolOf(m.Properties()) == convert.MQTT {
		st.exactKey = mqtt.AppendExactKey(st.exactKey[:0], topic)
		which, key = exactTable, st.exactKey
	}
	if s.tables[which] == nil {
		s.tables[which], _ = route.New[*subscription]("topic")
		for _, sub := range slices.SortedFunc(maps.Values(s.subscriptions), func(a, b *subscription) int { return cmp.Compare(a.number, b.number) }) {
			s.tables[which].Add(s.entry(sub, which))
		}
	}
	st.matched = s.tables[which].Match(st.matched[:0], key, nil, &st.matching)
	return slices.DeleteFunc(st.matched, func(sub *subscription) bool { return mqtt.IsHidden(topic, sub.filter) })
}

// declaration returns the command that makes the queue. That of a session which is
// not kept goes with its connection, and any other with the last record that holds it.
func (s *source) declaration() meta.DeclareQueue {
	c := s.c
	d := meta.DeclareQueue{VHost: c.VHost(), QueueSpec: meta.QueueSpec{Name: s.name}, Near: c.Shard.ID(), IfAbsent: true}
	kind := "classic"
	switch d.Durable = c.durable || s.isShared; {
	case d.Durable && s.qos > 0:
		kind = c.options.DurableQueueType
	case !d.Durable && s.qos == 0 && c.options.MailboxLimit > 0:
		d.Args = d.Args.With("x-max-length", field.Int(int64(c.options.MailboxLimit))).With("x-max-length-bytes", field.Int(mostUnsentBytes))
	}
	if most := c.options.MaxSessionExpiry; !d.Durable {
		d.Owner = c.Session.Owner()
	} else if most != never && most > 0 {
		// This ends it even if MQTT is turned off, or its definition is taken to another broker.
		d.Args = d.Args.With("x-expires", field.Int(int64(most)*1000))
	}
	d.Args = d.Args.With("x-queue-type", field.String(kind))
	return d
}

// binding returns the commands that lead a subscription's messages to the queue.
func (s *source) binding(sub *subscription) []meta.Command {
	commands := []meta.Command{s.declaration()}
	sub.bindings = s.c.bindingsOf(sub, s.name)
	for _, b := range sub.bindings {
		commands = append(commands, meta.Bind{BindingSpec: b})
	}
	return commands
}

// consume is a step that starts the deliveries, unless they have started or the source is no longer wanted.
func (s *source) consume() (err error) {
	c := s.c
	if s.consumer != nil || c.sources[s.name] != s {
		return nil
	}
	if s.consumer, err = c.Session.NewConsumer(s.spec(), s); err == nil {
		s.consumer.Subscribe(c.fail)
	}
	return err
}

func (s *source) spec() shard.ConsumerSpec {
	// What the client has no room for stays in the queue, under its limits and for the others of a group.
	return shard.ConsumerSpec{Queue: s.name, NoAck: s.qos == 0, Prefetch: int(s.qos) * s.c.sending.window}
}

// Ended implements [shard.Receiver]. The client learns, by connecting again, that it must subscribe again.
func (s *source) Ended() {
	s.c.seats.evict(s.c, mqtt.Errorf(mqtt.AdministrativeAction, "queue '%s' is deleted, or cannot be read", s.name))
}
