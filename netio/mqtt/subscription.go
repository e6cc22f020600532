package mqtt

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/mqtt"
	"github.com/lepusmq/lepus/engine/meta"
)

const (
	queuePrefix  = "mqtt-subscription-"
	sharedSuffix = "-shared"

	// The arguments of a binding. The first two are RabbitMQ's.
	optionsArgument = "x-mqtt-subscription-opts"
	keyArgument     = "x-binding-key"
	filterArgument  = "x-mqtt-topic-filter"
)

// queueName returns RabbitMQ's name for a queue or, if no name may be that long, one that ends in a hash of it.
func queueName(of, suffix string) string {
	if room := math.MaxUint8 - len(queuePrefix) - len(suffix); len(of) > room {
		hash := sha256.Sum256([]byte(of))
		of = strings.ToValidUTF8(of[:room-2*len(hash)], "") + hex.EncodeToString(hash[:])
	}
	return queuePrefix + of + suffix
}

// A subscription is a client's interest in a filter. It never changes.
type subscription struct {
	mqtt.Subscription
	group, filter string // the parts of Filter; the group is empty unless it is shared
	number        uint64 // in the tables of its source
	// bindings lead its messages to its queue.
	bindings []meta.BindingSpec
}

// newSubscription returns nil if the filter is not valid.
func newSubscription(s mqtt.Subscription) *subscription {
	group, filter, ok := mqtt.SplitFilter(s.Filter)
	if !ok {
		return nil
	}
	if group != "" {
		// A delivery that one member leaves unfinished goes to another, which is at least once.
		s.QoS = min(s.QoS, 1)
	}
	return &subscription{Subscription: s, group: group, filter: filter}
}

// mostKeyedBytes is the longest filter whose keys all fit in a binding, a Sparkplug's too.
const mostKeyedBytes = math.MaxUint8 - 2

// isPlain reports whether its binding key matches the messages that its filter does, and tells the filter.
func (sub *subscription) isPlain() bool {
	return mqtt.IsPlain(sub.filter) && len(sub.filter) <= mostKeyedBytes
}

// isParticular reports whether it matters, for a delivery of QoS 0 or 1, that it is this subscription that matches.
func (sub *subscription) isParticular() bool {
	return sub.ID != 0 || sub.RetainAsPublished || sub.group != "" && sub.QoS == 0 || !sub.isPlain()
}

// bindingsOf returns the bindings that a subscription needs: with RabbitMQ's key, and with the exact one if that differs.
func (c *connection) bindingsOf(sub *subscription, queue string) (bindings []meta.BindingSpec) {
	filter := []byte(sub.filter)
	for _, key := range [][]byte{c.keys.AppendKey(nil, filter), mqtt.AppendExactKey(nil, filter)} {
		if len(key) > math.MaxUint8 {
			// It is bound by its first levels, and the rest is matched on delivery.
			key = append(key[:bytes.LastIndexByte(key[:math.MaxUint8-1], '.')+1], '#')
		}
		if len(bindings) > 0 && bindings[0].Key == string(key) {
			break
		}
		b := meta.BindingSpec{VHost: c.VHost(), Source: c.options.Exchange, Destination: queue, Key: string(key), Asker: c.Session.Owner()}
		if sub.group == "" && (c.version == mqtt.V5 || sub.QoS == 2) {
			b.Args = b.Args.With(keyArgument, field.String(b.Key)).With(optionsArgument, field.Nested(writeOptions(sub.Options)))
		}
		if !sub.isPlain() {
			b.Args = b.Args.With(filterArgument, field.String(sub.filter))
		}
		bindings = append(bindings, b)
	}
	return bindings
}

func writeOptions(o mqtt.Options) (t field.Table) {
	small := func(n uint8) field.Value { return field.Value{Kind: field.KindUint8, Data: []byte{n}} }
	if o.ID != 0 {
		t = t.With("id", field.Value{Kind: field.KindUint32, Data: binary.BigEndian.AppendUint32(nil, o.ID)})
	}
	return t.With("no-local", field.Bool(o.NoLocal)).With("qos", small(o.QoS)).
		With("retain-as-published", field.Bool(o.RetainAsPublished)).With("retain-handling", small(uint8(o.RetainHandling)))
}

// readOptions takes whatever an operator may have put in a binding. The QoS is at least the queue's.
func readOptions(t field.Table, qos uint8) mqtt.Options {
	get := func(name string) field.Value { v, _ := t.Get(name); return v }
	number := func(name string, most int64) int64 { n, _ := get(name).Int(); return min(max(n, 0), most) }
	return mqtt.Options{
		ID: uint32(number("id", mqtt.MaxVarint)), QoS: max(qos, uint8(number("qos", 2*int64(qos)))),
		NoLocal: get("no-local").IsTrue(), RetainAsPublished: get("retain-as-published").IsTrue(),
		RetainHandling: mqtt.RetainHandling(number("retain-handling", int64(mqtt.SendNoRetained))),
	}
}

// restore adds the subscription that one of the queue's bindings stands for, if there is such a one.
func (s *source) restore(b meta.BindingSpec) {
	filter, given := b.Args.Get(filterArgument)
	if !given {
		filter.Data = s.c.keys.AppendFilter(nil, []byte(b.Key))
	}
	options, _ := b.Args.Get(optionsArgument)
	sub := newSubscription(mqtt.Subscription{Filter: string(filter.Data), Options: readOptions(options.Table(), s.qos)})
	if sub == nil || sub.group != "" {
		return
	}
	if known := s.subscriptions[sub.Filter]; known != nil {
		sub = known
	} else {
		s.add(sub)
	}
	sub.bindings = append(sub.bindings, b)
}
