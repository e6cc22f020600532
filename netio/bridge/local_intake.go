package bridge

import (
	"sync"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	deque "github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
)

// congestedBatches is how many may await the link before their queue is told to hold back.
const congestedBatches = 4

// An intake is the part of a local end that serves as a source.
type intake struct {
	passing sync.WaitGroup
	begin   sync.Once

	// The shard's.
	subscription subscription
	consumer     *shard.Consumer
	receipts     deque.Deque[receipt]
	settled      uint64
	headers      field.Table
	properties   []byte

	gathering sync.Mutex // guards what follows
	gathered  deque.Deque[*batch]
	congested bool
	bell      chan struct{}
}

type receipt struct {
	from *shard.Consumer
	slot uint32
}

func (s subscription) spec() shard.ConsumerSpec {
	return shard.ConsumerSpec{Queue: s.queue, Prefetch: s.prefetch, NoAck: s.noAck, Args: s.args}
}

func (e *local) subscribe(s subscription) error {
	if err := e.permit(access.OnQueue(e.vhost.Name, s.queue, meta.Read)); err != nil {
		return err
	}
	e.begin.Do(func() {
		e.bell = make(chan struct{}, 1)
		e.passing.Go(func() { e.fail(e.pass(s.queue)) })
	})
	return e.await(func(done func(error)) {
		c, err := e.session.NewConsumer(s.spec(), e)
		if err != nil {
			done(err)
			return
		}
		e.subscription, e.consumer = s, c
		c.Subscribe(done)
	})
}

func (e *local) unsubscribe() error {
	return e.await(func(done func(error)) {
		e.consumer.Cancel(func() {
			e.consumer = nil
			done(nil)
		})
	})
}

// Deliver implements [shard.Receiver]. It copies, since a queue may page out what is unsettled.
func (e *local) Deliver(deliveries []queue.Delivery) {
	e.gathering.Lock()
	defer e.gathering.Unlock()
	for _, d := range deliveries {
		if n := e.gathered.Len(); n == 0 || (*e.gathered.At(n - 1)).isFull() {
			e.gathered.Push(newBatch())
		}
		b, m := *e.gathered.At(e.gathered.Len() - 1), d.Message
		b.messages = append(b.messages, Message{
			Exchange: b.keep(m.Exchange()), Key: b.keep(m.Key()), Properties: b.keep(e.propertiesOf(d)), Body: b.keep(m.Body()),
			Redelivered: d.Flags&queue.Redelivered != 0,
		})
		if e.subscription.noAck {
			e.traffic.DeliveredNoAck++
		} else {
			e.traffic.Delivered++
			e.receipts.Push(receipt{e.consumer, d.Slot})
		}
	}
	ring(e.bell)
}

// propertiesOf gives a message of a stream its offset, as a remote end finds it.
func (e *local) propertiesOf(d queue.Delivery) []byte {
	properties := d.Message.Properties()
	if d.Flags&queue.WithOffset == 0 {
		return properties
	}
	e.headers = convert.Dialect{}.Headers(properties).AppendWithout(e.headers[:0], offsetName).With(offsetName, field.Int(d.Number))
	e.properties = convert.Dialect{}.Rewrite(e.properties[:0], properties, e.headers, true)
	return e.properties
}

// Ended implements [shard.Receiver].
func (e *local) Ended() { e.fail(errCancelled) }

// Congested implements [shard.Client].
func (e *local) Congested() bool {
	e.gathering.Lock()
	defer e.gathering.Unlock()
	e.congested = e.congested || e.gathered.Len() >= congestedBatches
	return e.congested
}

// pass hands the link what the shard gathers, for as long as the users may read it.
func (e *local) pass(from string) error {
	var permitted grant
	for {
		b := e.nextGathered()
		if b == nil {
			select {
			case <-e.bell:
				continue
			case <-e.Done():
				return nil
			}
		}
		if !permitted.renew(e.Engine.State) {
			if err := e.permit(access.OnQueue(e.vhost.Name, from, meta.Read)); err != nil {
				return err
			}
		}
		select {
		case e.arrivals <- b:
		case <-e.Done():
			return nil
		}
	}
}

func (e *local) nextGathered() (b *batch) {
	e.gathering.Lock()
	if e.gathered.Len() > 0 {
		b = e.gathered.Pop()
	}
	drained := e.congested && e.gathered.Len() <= congestedBatches/2
	e.congested = e.congested && !drained
	if e.gathering.Unlock(); drained {
		e.shard.Post(func() { e.session.Drained() }) // before the close, which waits for this goroutine
	}
	return b
}

func (e *local) settle(last uint64) error {
	e.shard.Post(func() {
		for ; e.settled < last; e.settled++ {
			r := e.receipts.Pop()
			r.from.Settle(r.slot, queue.Accepted)
			e.traffic.Acknowledged++
		}
	})
	return nil
}

// giveBack returns what is unsettled to its queue, as if it had never left: no delivery limit counts it.
func (e *local) giveBack() {
	if e.consumer != nil {
		e.consumer.Abandon()
	}
	if e.receipts.Len() > 0 {
		e.session.Gradually(shard.SettleWork(queue.Unsent), func() bool {
			r := e.receipts.Pop()
			r.from.Settle(r.slot, queue.Unsent)
			return e.receipts.Len() > 0
		})
	}
}
