package bridge

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

const (
	// boundFromArgument lists the links that a binding has crossed, the last first.
	boundFromArgument = "x-bound-from"
	// checkTime is how often a link looks whether what it has upstream is still there.
	checkTime = 30 * time.Second
)

// suffixes end the names of a link's funnels.
var suffixes = []string{"A", "B", "C"}

// A federatedExchange is the task of getting what an upstream exchange routes to the bindings of one here.
//
//	upstream exchange ── a copy of each binding ──→ funnel ──→ queue ══ link ══→ exchange
//
// The funnel, of type x-federation-upstream, stops what may not cross. AMQP cannot list bindings, so
// each connection fills a new funnel, and only then deletes the old one. The names are RabbitMQ's.
//
// Nor can AMQP change a queue's arguments. So the funnel fills a stand-in while the queue is emptied and
// declared anew, and then the queue while the stand-in is emptied. Each step is a connection of its own,
// which tells from the two queues alone what is left to do.
type federatedExchange struct {
	*upstream
	state      *meta.State
	exchange   *meta.Exchange
	theirs     string // the upstream exchange
	downstream meta.Downstream

	link          *link
	source        broker
	queue, suffix string
	filled, read  string // the queue or its stand-in: the one that the funnel fills, and the one that the link reads
	emptied       string // one that the last connection found empty, well after its funnel had gone
	hops          [2]field.Value
	editor        editor
	ownName       []byte
	bindings      *watch
}

func (u *upstream) federateExchange(state *meta.State, x *meta.Exchange, cluster string) *definition {
	f := &federatedExchange{
		upstream: u, state: state, exchange: x, theirs: cmp.Or(u.exchange, x.Name), ownName: []byte(x.Name),
		downstream: meta.Downstream{Cluster: cluster, VHost: x.VHost().Name, MaxHops: u.maxHops},
	}
	d := &definition{course: u.course, clear: f.clear, asset: asset{u.course.from.endpoints, f.theirs + "\x00" + cluster}}
	d.task, d.from.Exchange, d.to.Exchange = f, f.theirs, x.Name
	return d
}

func (f *federatedExchange) queueAt(b broker) string {
	name := fmt.Sprintf("federation: %s -> %s", f.theirs, f.downstream.Cluster)
	if f.downstream.VHost != b.state().endpoint.vhost {
		name += ":" + f.downstream.VHost + ":" + f.exchange.Name
	} else if f.theirs != f.exchange.Name {
		name += ":" + f.exchange.Name
	}
	return shortened(name)
}

// standInFor adds a hash. With a suffix that users could choose too, the name might be that of another link's queue.
func standInFor(queue string) string { return shortened(queue, "stand-in") }

func (f *federatedExchange) funnel() string { return f.queue + " " + f.suffix }

func (f *federatedExchange) prepare(l *link, source end) (err error) {
	b := source.(broker)
	f.link, f.source, f.queue = l, b, f.queueAt(b)
	for i, redelivered := range []bool{false, true} {
		f.hops[i] = field.Nested(hop(b, FederatedExchange, f.theirs).With("redelivered", field.Bool(redelivered)).
			With("cluster-name", field.String(b.clusterName())).With("vhost", field.String(b.state().endpoint.vhost)))
	}
	if err = b.findExchange(f.theirs); meta.Refused(err, meta.NotFound) {
		spec := f.exchange.ExchangeSpec
		spec.Name = f.theirs
		err = b.change(meta.DeclareExchange{ExchangeSpec: spec})
	}
	if err != nil {
		return err
	}
	if err = f.declareQueues(); isDown(err) { // the other may be on another node, and has to be kept
		l.queue, l.filled, l.owns = f.queue, standInFor(f.queue), true
		if _, err := b.inspectQueue(l.filled); isAbsent(err) {
			l.filled = ""
		}
	}
	if err != nil {
		return err
	}
	if l.queue, l.filled, l.owns = f.read, "", true; f.filled != f.read {
		l.filled = f.filled
	}
	return f.replaceFunnel()
}

// declareQueues chooses which queue to fill and which to read.
func (f *federatedExchange) declareQueues() error {
	standIn, emptied := standInFor(f.queue), f.emptied
	if f.emptied = ""; emptied == f.queue || emptied == standIn {
		if err := deleteOwnQueue(f.source, emptied, true); err != nil && !errors.Is(err, errInUse) {
			return err
		}
	}
	spec := meta.QueueSpec{Name: f.queue, Durable: true, Args: f.queueArgs}
	if !f.exchange.Durable { // a restart ends it, and leaves no link to clear up
		spec.Args = expiring(spec.Args)
	}
	f.link.noteArguments(spec.Args)
	_, err := f.source.declareQueue(spec)
	if meta.Refused(err, meta.PreconditionFailed) {
		if _, unseen := f.source.inspectQueue(f.queue); isDown(unseen) {
			return unseen
		} else if unseen != nil { // so the fault is in the new arguments
			return err
		}
		spec.Name, f.filled, f.read = standIn, standIn, f.queue
		return ensureQueue(f.source, spec)
	} else if err != nil {
		return err
	}
	f.filled, f.read = f.queue, standIn
	if _, err = f.source.inspectQueue(standIn); isAbsent(err) {
		f.read, err = f.queue, nil
	}
	return err
}

func (f *federatedExchange) replaceFunnel() error {
	// If all exist, changes were cut short, and the last is the least likely to be whole.
	for _, f.suffix = range suffixes {
		if err := f.source.findExchange(f.funnel()); meta.Refused(err, meta.NotFound) {
			break
		} else if err != nil {
			return err
		}
	}
	spec := meta.ExchangeSpec{Name: f.funnel(), Kind: meta.UpstreamKind, Durable: true, AutoDelete: true, Internal: true}
	spec.Args = spec.Args.With(meta.MaxHopsArgument, field.Int(f.maxHops)).With(meta.DownstreamNameArgument, field.String(f.downstream.Cluster)).
		With(meta.DownstreamVHostArgument, field.String(f.downstream.VHost)).With(purposeArgument, field.String("federation"))
	err := f.source.change(meta.DeleteExchange{Name: spec.Name}, meta.DeclareExchange{ExchangeSpec: spec})
	if meta.Refused(err, meta.PreconditionFailed) { // a RabbitMQ without the plugin; the messages are then stopped here
		spec.Kind = "fanout"
		err = f.source.change(meta.DeclareExchange{ExchangeSpec: spec})
	}
	if err == nil {
		err = f.source.change(meta.Bind{BindingSpec: meta.BindingSpec{Source: spec.Name, Destination: f.filled}})
	}
	if err != nil {
		return err
	}
	f.bindings = newWatch()
	context.AfterFunc(f.source.state(), f.state.WatchBindings(f.exchange, f.bindings.note))
	if err := f.propagate(); err != nil {
		return err
	}
	return deleteFunnels(f.source, f.queue, f.suffix)
}

func deleteFunnels(b broker, queue, but string) error {
	var commands []meta.Command
	for _, suffix := range suffixes {
		if suffix != but {
			commands = append(commands, meta.DeleteExchange{Name: queue + " " + suffix})
		}
	}
	return b.change(commands...)
}

// propagate brings the funnel's bindings into line. It binds first, so that nothing is missed in between.
func (f *federatedExchange) propagate() error {
	var binds, unbinds []meta.Command
	gained, lost := f.bindings.take()
	for _, b := range gained {
		if spec, crosses := f.copyOf(b); crosses {
			binds = append(binds, meta.Bind{BindingSpec: spec})
		}
	}
	for _, b := range lost {
		if spec, crosses := f.copyOf(b); crosses {
			unbinds = append(unbinds, meta.Unbind{BindingSpec: spec})
		}
	}
	return f.source.change(append(binds, unbinds...)...)
}

// copyOf returns a binding's upstream copy, unless it has no hops left or has come from there.
func (f *federatedExchange) copyOf(b binding) (spec meta.BindingSpec, crosses bool) {
	args, hops := field.Table(b.args), f.maxHops
	way, _ := args.Get(boundFromArgument)
	for last := range way.Elements() {
		v, _ := last.Table().Get("hops")
		left, _ := v.Int()
		hops = min(hops, left-1)
		break
	}
	if hops <= 0 || meta.HasVisited(way, f.source.clusterName(), f.source.state().endpoint.vhost) {
		return spec, false
	}
	entry := field.Table{}.With("cluster-name", field.String(f.downstream.Cluster)).With("vhost", field.String(f.downstream.VHost)).
		With("exchange", field.String(f.downstream.VHost+":"+f.exchange.Name+" "+f.suffix)).
		With("hops", field.Value{Kind: field.KindInt16, Data: binary.BigEndian.AppendUint16(nil, uint16(hops))})
	e := editor{headers: args}
	e.prepend(boundFromArgument, field.Nested(entry))
	return meta.BindingSpec{Source: f.theirs, Destination: f.funnel(), ToExchange: true, Key: b.key, Args: e.headers}, true
}

func (f *federatedExchange) aim(destination end) error {
	return destination.beginSending(sending{confirms: f.course.acks == onConfirm})
}

func (f *federatedExchange) start() error {
	return f.source.subscribe(subscription{queue: f.read, tag: f.consumerTag, prefetch: f.prefetch, noAck: f.course.acks == noAck})
}

func (f *federatedExchange) tend() (err error) {
	check := time.NewTicker(checkTime)
	if f.read != f.filled {
		check.Reset(idleTime)
	}
	defer check.Stop()
	for err == nil {
		select {
		case <-f.bindings.bell:
			err = f.propagate()
		case <-check.C:
			err = f.check()
		case <-f.source.state().Done():
			return nil
		}
	}
	return err
}

func (f *federatedExchange) check() error {
	if err := cmp.Or(f.source.findExchange(f.theirs), f.source.findExchange(f.funnel())); err != nil || f.read == f.filled {
		return err
	}
	if _, err := f.source.inspectQueue(f.filled); err != nil { // which renews its lease
		return err
	}
	status, err := f.source.inspectQueue(f.read)
	if err == nil && status.Messages == 0 && status.Consumers <= 1 && f.link.pending.Load() == 0 {
		f.emptied = f.read
		return errAgain
	}
	return err
}

func (f *federatedExchange) address(m *Message, b *batch) bool {
	e := &f.editor
	if e.open(m); !f.downstream.Admits(e.headers) {
		return false
	}
	if !f.trustsUserID {
		e.dropUserID()
	}
	hop := f.hops[0]
	if m.Redelivered {
		hop = f.hops[1]
	}
	e.prepend(meta.ReceivedFromHeader, hop)
	e.save(m, b)
	m.Exchange = f.ownName
	return true
}

func (*federatedExchange) settling(*Message) {}

func (f *federatedExchange) clear(open func(use func(broker) error) error, replaced bool) error {
	if f.keepsResources {
		return nil
	}
	return open(func(b broker) error {
		if err := deleteFunnels(b, f.queueAt(b), ""); err != nil {
			return err
		}
		return errors.Join(deleteOwnQueue(b, f.queueAt(b), replaced), deleteOwnQueue(b, standInFor(f.queueAt(b)), replaced))
	})
}
