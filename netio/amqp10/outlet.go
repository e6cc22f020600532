package amqp10

import (
	"math"
	"time"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/clock"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/front"
)

// volatileCapability asks for a dynamic source that is a direct reply-to queue.
const volatileCapability = "rabbitmq:volatile-queue"

// A queue that cannot finish a drain at once is asked again, at these intervals and those between.
const (
	firstDrainWait   = time.Millisecond
	longestDrainWait = 128 * time.Millisecond
)

// An outlet is a link on which the broker sends.
//
// Its delivery count and credit change when a message comes from the queue, even if that then
// waits for the session's window. So it tells the client of them only when none of its messages waits.
type outlet struct {
	linkEnd
	consumer  *shard.Consumer // nil for the management node
	spec      shard.ConsumerSpec
	filter    wire10.Value // those in force
	settles   bool         // it sends its messages settled
	mostBytes int
	received  uint64   // from the queue, in all
	waits     int      // its messages among those that wait for the session's window
	gone      []uint32 // the slots of those sent settled in this turn
	responses [][]byte // of the management node, which wait for credit

	draining   bool
	drainWait  time.Duration
	drainTimer clock.Timer
	owesState  bool
	available  int
	doom       error // ends it when the turn does
}

var supportedOutcomes = new(wire10.Writer).Symbols(
	wire10.Accepted.String(), wire10.Rejected.String(), wire10.Released.String(), wire10.Modified.String()).First()

func (l *outlet) attach(a *wire10.Attach) error {
	var t wire10.Terminus
	err := t.Decode(a.Source)
	switch l.address = string(t.Address.Data); {
	case err != nil:
		return err
	case t.Kind != wire10.Source:
		return failf(ofLink, wire10.InvalidField, "Attach refused: a source is required")
	case l.consumers >= l.Settings.ConsumerMaxPerChannel && l.Settings.ConsumerMaxPerChannel != 0:
		return failf(ofLink, wire10.ResourceLimitExceeded, "reached maximum (%d) of consumers per session", l.consumers)
	}
	if l.mostBytes = math.MaxInt; a.MaxMessageSize > 0 {
		l.mostBytes = int(min(a.MaxMessageSize, math.MaxInt))
	}
	if l.address == managementAddress {
		l.settles, a.SendMode = true, wire10.SendSettled
		l.attached(a, l.pair(a))
		return nil
	}
	if l.settles = a.SendMode == wire10.SendSettled; !l.settles {
		a.SendMode = wire10.SendUnsettled
	}
	var p plan
	if err := l.planSource(&p, &t); err != nil {
		return err
	}
	if err := l.readOptions(&t, a.Properties); err != nil {
		return err
	}
	a.Source = new(wire10.Writer).Terminus(&t).First()
	return l.carryOut(&p, func(err error) {
		if err == nil {
			l.consumer, err = l.Session.NewConsumer(l.spec, l)
		}
		if err != nil {
			l.attached(a, err)
			return
		}
		l.consumers++
		l.consumer.Subscribe(func(err error) { l.attached(a, err) })
	})
}

func (l *outlet) planSource(p *plan, t *wire10.Terminus) error {
	var name string
	switch {
	case t.Dynamic && t.Capabilities.Has(volatileCapability):
		if !l.settles {
			return failf(ofLink, wire10.NotImplemented, "a volatile queue sends its messages settled")
		}
		l.spec.Queue = l.withTemporaryQueue(p, front.ReplyQueue+".")
		p.questions, p.queue.Reply = nil, true
		withAddress(t, l.spec.Queue)
		return nil
	case t.Dynamic:
		name = l.withTemporaryQueue(p, l.dynamicPrefix())
		withAddress(t, name)
	case isCurrentAddress(t.Address.Data):
		route, ok := appendRoute(nil, t.Address.Data)
		if !ok || route[0] != 0 {
			return badAddress(l.address)
		}
		name = string(route[2:])
	case l.refusesOldAddresses():
		return oldAddressRefused(l.address)
	default:
		old, ok := parseOldAddress(l.address)
		switch name = old.key; {
		case !ok || old.exchange == "" && name == "":
			return badAddress(l.address)
		case old.declares:
			l.withQueue(p, name, t.Durable)
		case old.exchange != "":
			name = l.withTemporaryQueue(p, "amq.gen-")
			p.binding = &meta.BindingSpec{VHost: l.VHost(), Source: old.exchange, Destination: name, Key: old.key, Asker: l.Session.Owner()}
			p.questions = append(p.questions, access.ToBind(*p.binding)...)
		}
	}
	l.spec.Queue, p.questions = name, append(p.questions, access.OnQueue(l.VHost(), name, meta.Read))
	return nil
}

// filterArguments has the consumer argument that each of RabbitMQ's filters for streams stands for.
var filterArguments = map[string]string{
	"rabbitmq:stream-offset-spec":      "x-stream-offset",
	"rabbitmq:stream-filter":           "x-stream-filter",
	"rabbitmq:stream-match-unfiltered": "x-stream-match-unfiltered",
}

// Filter expressions are refused and not just left out, since clients of RabbitMQ expect them to be in force.
var (
	expressionFilters = map[string]bool{"amqp:sql-filter": true, "amqp:properties-filter": true, "amqp:application-properties-filter": true}
	expressionCodes   = map[uint64]bool{0x120: true, 0x173: true, 0x174: true}
)

// readOptions completes the consumer's spec, and leaves in the source only what is in force.
func (l *outlet) readOptions(t *wire10.Terminus, properties wire10.Value) error {
	for outcome := range t.Outcomes.Elements() {
		if !supportedOutcomes.Has(string(outcome.Data)) {
			return failf(ofLink, wire10.NotImplemented, "Outcomes not supported: %s", outcome.Data)
		}
	}
	if t.DefaultOutcome = wire10.ReleasedState; t.Outcomes.Type() == wire10.Null {
		t.Outcomes = supportedOutcomes
	}
	var args field.Table
	if priority := properties.Get("rabbitmq:priority"); priority.Type() != wire10.Null {
		args = convert.AppendEntry(args, []byte("x-priority"), priority)
	}
	var w wire10.Writer
	inForce := w.Open(wire10.Map)
	for key, filter := range t.Filter.Entries() {
		descriptor, value := filter.Undescribe()
		if descriptor.Type() == wire10.Null {
			descriptor = key // as RabbitMQ's first clients have it
		}
		if argument, ok := filterArguments[string(descriptor.Data)]; ok {
			args = convert.AppendEntry(args, []byte(argument), value)
			w.Value(key).Value(filter)
		} else if code, _ := descriptor.Unsigned(); expressionFilters[string(descriptor.Data)] || expressionCodes[code] {
			return failf(ofLink, wire10.NotImplemented, "filter expressions are not supported")
		}
	}
	if w.Close(inForce); t.Filter.Type() != wire10.Null {
		t.Filter = w.First()
	}
	l.address, l.filter, l.spec.Args, l.spec.Metered = string(t.Address.Data), t.Filter, args, true
	return nil
}

func (l *outlet) stop() {
	if l.Shard.Stop(&l.drainTimer); l.consumer != nil {
		l.consumers--
		l.consumer.Abandon()
		l.forgetGone()
	}
}

// Ended implements [shard.Receiver].
func (l *outlet) Ended() { l.condemn(queueDeleted(l.spec.Queue)) }

// condemn is [linkEnd.fail] for when a queue is at work.
func (l *outlet) condemn(err error) {
	l.doom = err
	l.wantEndTurn()
}

func (l *outlet) endTurn() {
	if l.forgetGone(); l.doom != nil {
		l.fail(l.doom)
	}
}

func (l *outlet) flow(f wire10.Flow) {
	onTheirWay := int64(int32(l.deliveryCount - f.DeliveryCount))
	l.credit, l.draining = uint32(min(max(int64(f.Credit)-onTheirWay, 0), math.MaxUint32)), f.Drain
	l.Shard.Stop(&l.drainTimer)
	l.allow()
	if f.Drain || f.Echo {
		l.drainWait = firstDrainWait
		l.poll(f.Echo)
	}
}

// allow tells the queue how far it may go: no further while messages wait for the session's window.
func (l *outlet) allow() {
	switch {
	case l.manages:
		l.sendResponses()
	case l.waits > 0:
		l.consumer.Allow(l.received)
	default:
		l.consumer.Allow(l.received + uint64(l.credit))
	}
}

// poll finishes a drain if it can, and sends the link's state then, or anyway for an echo.
func (l *outlet) poll(echo bool) {
	paused := l.waits > 0
	answer := func(available int, drained bool) {
		if l.stopped {
			return
		}
		// A queue that was paused has used up what it was allowed, but not the link's credit.
		l.available, drained = available, l.draining && drained && (!paused && l.waits == 0 || l.credit == 0)
		if drained {
			l.deliveryCount, l.credit = l.deliveryCount+l.credit, 0
		} else if l.draining {
			l.pollLater()
		}
		l.owesState = l.owesState || drained || echo
		l.sendState()
	}
	if l.manages {
		answer(0, true)
	} else {
		l.consumer.Poll(l.draining, answer)
	}
}

// pollLater leaves alone a session that waits: if it is changing shards, an answer would overtake deliveries.
func (l *outlet) pollLater() {
	l.drainTimer.Fire = func() {
		if l.Session.Waiting() {
			l.pollLater()
		} else {
			l.poll(false)
		}
	}
	l.Shard.After(&l.drainTimer, l.drainWait)
	l.drainWait = min(2*l.drainWait, longestDrainWait)
}

func (l *outlet) sendState() {
	if l.owesState && l.waits == 0 {
		l.owesState = false
		l.sendFlow(&wire10.Flow{
			HasHandle: true, Handle: l.handle, DeliveryCount: l.deliveryCount, Credit: l.credit,
			HasAvailable: true, Available: uint32(min(l.available, math.MaxUint32)), Drain: l.draining,
		})
	}
}
