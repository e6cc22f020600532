package bridge

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

const (
	// demandTime is how often the federated queues are asked whether they have idle consumers.
	demandTime = 50 * time.Millisecond
	// patience is how long a queue may go without before its link unsubscribes.
	patience = 20 * time.Millisecond
)

// A federatedQueue is the task of fetching an upstream queue's messages while one here is empty and has
// an idle consumer. It consumes at a priority below the usual, so the upstream's own consumers come first,
// and two queues that federate each other do not pass messages to and fro.
type federatedQueue struct {
	*upstream
	demand  *demand
	queue   *meta.Queue
	theirs  string
	ownName []byte

	source broker
	hop    field.Table
	entry  field.Table
	rest   []byte
	editor editor

	mu         sync.Mutex // guards what follows
	subscribed bool
	hungryAt   time.Time
}

func (u *upstream) federateQueue(demand *demand, q *meta.Queue) *definition {
	f := &federatedQueue{upstream: u, demand: demand, queue: q, theirs: cmp.Or(u.queue, q.Name), ownName: []byte(q.Name)}
	d := &definition{course: u.course, beside: q}
	d.task, d.from.Queue, d.to.Queue = f, f.theirs, q.Name
	return d
}

func (f *federatedQueue) prepare(l *link, source end) error {
	l.queue = f.theirs
	f.source, f.hop, f.subscribed = source.(broker), hop(source, FederatedQueue, f.theirs), false
	return ensureQueue(f.source, meta.QueueSpec{Name: f.theirs, Durable: f.queue.Durable, AutoDelete: f.queue.AutoDelete, Args: f.queue.Args})
}

func (f *federatedQueue) aim(destination end) error {
	return destination.beginSending(sending{confirms: f.course.acks == onConfirm, mandatory: true})
}

func (*federatedQueue) start() error { return nil }

func (f *federatedQueue) tend() (err error) {
	news := f.demand.follow(f.queue)
	defer f.demand.leave(news)
	for err == nil {
		select {
		case hungry := <-news:
			_, err = f.follow(hungry)
		case <-f.source.state().Done():
			return nil
		}
	}
	return err
}

// follow subscribes or unsubscribes, and reports whether it is left waiting for the queue to be hungry again.
func (f *federatedQueue) follow(hungry bool) (waiting bool, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if hungry {
		f.hungryAt = time.Now()
	}
	switch {
	case hungry == f.subscribed:
		return false, nil
	case hungry:
		err = f.source.subscribe(subscription{
			queue: f.theirs, tag: f.consumerTag, prefetch: f.prefetch, noAck: f.course.acks == noAck, noWait: true,
			args: field.Table{}.With(priorityName, field.Int(-1)),
		})
		f.subscribed = err == nil
		return false, err
	case time.Since(f.hungryAt) < patience:
		return true, nil
	}
	f.subscribed = false
	return false, f.source.unsubscribe()
}

// settling holds back the acknowledgement, which would bring more, until the queue wants more or the link has unsubscribed.
func (f *federatedQueue) settling(*Message) {
	line := f.source.state()
	for pause := 50 * time.Microsecond; ; pause *= 2 {
		hungry, err := f.demand.engine.Hungry([]*meta.Queue{f.queue})
		waiting := false
		if err == nil {
			waiting, err = f.follow(hungry[0])
		}
		if err != nil {
			line.fail(err)
		}
		if !waiting || !sleep(line, pause) {
			return
		}
	}
}

func (f *federatedQueue) address(m *Message, b *batch) bool {
	e := &f.editor
	if e.open(m); !f.trustsUserID {
		e.dropUserID()
	}
	if copies, has := e.headers.Get("CC"); has { // which would name further queues here
		e.setHeader("x-original-cc", copies)
		e.dropHeader("CC")
	}
	// A message may come this way many times, and has one entry for them all.
	way, _ := e.headers.Get(meta.ReceivedFromHeader)
	visits, others := int64(0), field.Value{Kind: field.KindArray, Data: f.rest[:0]}
	for earlier := range way.Elements() {
		if count, _ := earlier.Table().Get("visit-count"); f.isOwn(earlier.Table()) {
			visits, _ = count.Int()
		} else {
			others = others.Append(earlier)
		}
	}
	if f.rest = others.Data; way.Kind == field.KindArray {
		e.setHeader(meta.ReceivedFromHeader, others)
	} else {
		e.setHeader("x-original-exchange", field.Value{Kind: field.KindString, Data: m.Exchange})
		e.setHeader("x-original-routing-key", field.Value{Kind: field.KindString, Data: m.Key})
	}
	f.entry = append(f.entry[:0], f.hop...).With("redelivered", field.Bool(m.Redelivered)).With("visit-count", field.Int(visits+1))
	e.prepend(meta.ReceivedFromHeader, field.Nested(f.entry))
	e.save(m, b)
	m.Exchange, m.Key = nil, f.ownName
	return true
}

func (f *federatedQueue) isOwn(entry field.Table) bool {
	for name, own := range f.hop.All() {
		if v, _ := entry.Get(string(name)); !bytes.Equal(v.Data, own.Data) {
			return false
		}
	}
	return true
}

// demand tells links whether their queues are hungry. It asks about all at once, and only while there are any.
type demand struct {
	engine *shard.Group
	asking sync.WaitGroup

	mu        sync.Mutex
	followers map[chan bool]*meta.Queue // nil unless it is asking
}

func (d *demand) follow(q *meta.Queue) chan bool {
	news := make(chan bool, 1)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.followers == nil {
		d.followers = map[chan bool]*meta.Queue{}
		d.asking.Go(d.ask)
	}
	d.followers[news] = q
	return news
}

func (d *demand) leave(news chan bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.followers, news)
}

func (d *demand) ask() {
	for {
		d.mu.Lock()
		followers := slices.Collect(maps.Keys(d.followers))
		queues := make([]*meta.Queue, len(followers))
		for i, news := range followers {
			queues[i] = d.followers[news]
		}
		if len(followers) == 0 {
			d.followers = nil
		}
		if d.mu.Unlock(); len(followers) == 0 {
			return
		}
		answers, _ := d.engine.Hungry(queues) // none, if the broker is stopping
		for i, hungry := range answers {
			select {
			case followers[i] <- hungry:
			default:
			}
		}
		time.Sleep(demandTime)
	}
}
