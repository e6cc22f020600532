package amqp10

import (
	"cmp"

	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
)

// A plan is what must be made before a link can be attached.
type plan struct {
	questions []access.Question
	queue     *meta.QueueSpec
	binding   *meta.BindingSpec
}

// withQueue adds a queue that is made unless it exists.
func (l *linkEnd) withQueue(p *plan, name string, durable bool) {
	p.questions = append(p.questions, access.OnQueue(l.VHost(), name, meta.Configure))
	if _, exists := l.Session.VHost().FindQueue(name); !exists {
		p.queue = &meta.QueueSpec{Name: name, Durable: durable}
	}
}

// withTemporaryQueue adds a queue that ends with the link, and returns its name.
func (l *linkEnd) withTemporaryQueue(p *plan, prefix string) string {
	l.nextName = cmp.Or(l.nextName, shard.UniqueName(""))
	p.queue = &meta.QueueSpec{Name: prefix + l.nextName, Owner: l.Session.Owner()}
	p.questions = append(p.questions, access.OnQueue(l.VHost(), p.queue.Name, meta.Configure))
	return p.queue.Name
}

// dynamicPrefix starts the name of a dynamic node's queue as in RabbitMQ, so that the same permissions cover it.
func (l *linkEnd) dynamicPrefix() string {
	if len(l.containerID)+len(l.name) < 150 {
		return meta.CleanName("amq.dyn-" + l.containerID + "-" + l.name + "-")
	}
	return "amq.dyn.gen-"
}

// carryOut makes what a plan has, if the user may, and then calls then.
func (l *linkEnd) carryOut(p *plan, then func(error)) error {
	if err := l.Permit(p.questions...); err != nil {
		return denied(err)
	}
	l.nextName = ""
	bind := func(_ shard.Status, err error) {
		if err == nil && p.binding != nil {
			l.Session.Change(meta.Bind{BindingSpec: *p.binding}, then)
		} else {
			then(err)
		}
	}
	switch {
	case p.queue == nil:
		bind(shard.Status{}, nil)
	case p.queue.Owner == 0:
		l.Session.Change(meta.DeclareQueue{VHost: l.VHost(), QueueSpec: *p.queue, Near: l.Shard.ID(), IfAbsent: true}, then)
	default:
		l.temporary = p.queue.Name
		l.Session.DeclareQueue(*p.queue, true, bind)
	}
	return nil
}

// withAddress returns a terminus that the broker has made a queue for.
func withAddress(t *wire10.Terminus, queue string) {
	t.Address = new(wire10.Writer).Bytes(wire10.String, wire10.AppendQueueAddress(nil, []byte(queue))).First()
	t.Durable = false
}
