package shard_test

import (
	"slices"
	"testing"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
)

// A reader keeps its deliveries unsettled, and knows messages by the size of their bodies.
type reader struct {
	*client
	sizes []int
	slots []uint32
}

func (r *reader) Deliver(deliveries []queue.Delivery) {
	for _, d := range deliveries {
		r.sizes, r.slots = append(r.sizes, d.Message.BodySize()), append(r.slots, d.Slot)
	}
}

func TestASingleActiveConsumersSuccessorStartsWithWhatItLeft(t *testing.T) {
	for name, c := range map[string]struct {
		shard int  // of the one that leaves
		busy  bool // its session has work for several turns
	}{"on its way": {1, false}, "behind a chore": {0, true}, "both": {1, true}} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t, 2)
			turns := func(ids ...int) {
				for _, id := range ids {
					g.Shard(id).Run()
					g.Shard(id).Flush()
				}
			}
			publisher, first, second := connect(t, g, 0), &reader{client: connect(t, g, c.shard)}, &reader{client: connect(t, g, 0)}
			publisher.DeclareQueue(meta.QueueSpec{Name: "q", Args: field.Table{}.With("x-single-active-consumer", field.Bool(true))}, false, publisher.noError)
			for _, r := range []*reader{first, second} {
				var err error
				r.consumer, err = r.NewConsumer(shard.ConsumerSpec{Queue: "q"}, r)
				must(t, err)
				r.consumer.Subscribe(func(err error) { must(t, err) })
				turns(1, 0, 1)
			}
			publish := func(size int) {
				m, err := publisher.shard.NewMessage([]byte("\x00\x01q"), []byte{0, 0}, size)
				must(t, err)
				publisher.publisher.Publish(m, publisher.VHost().Queues())
			}
			publish(1)
			turns(0, 1)
			publish(2)
			g.Shard(0).Run()

			for left := 10; c.busy && left > 0; left-- {
				first.Gradually(1<<30, func() bool { return false })
			}
			first.consumer.Abandon()
			for _, slot := range first.slots {
				first.Gradually(1, func() bool { first.consumer.Settle(slot, queue.Requeued); return false })
			}
			turns(1, 1, 0)
			publish(3)
			for range 40 {
				turns(0, 1)
			}
			if !slices.Equal(second.sizes, []int{1, 2, 3}) || first.Waiting() {
				t.Errorf("the successor got %v, and the other is waiting: %t", second.sizes, first.Waiting())
			}
		})
	}
}
