//go:build faults

package faults

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/test/rig"
)

// Each node has a publisher and a consumer of each queue.
var queues = []struct {
	name string
	args amqp.Table
}{
	{"quorum", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(-1)}},
	{"mirrored", nil},
	{"stream", amqp.Table{"x-queue-type": "stream"}},
}

const (
	// A publisher sends a message after each pause, with at most a window unanswered. It sends a burst
	// while the cluster has kept up with the last, so that a busy machine gathers no backlog.
	burst, pause, window = 20, 20 * time.Millisecond, 2000
	bodyBytes            = 200
)

// An id names a message by its connection, and its number there.
type id struct{ connection, number uint64 }

// A place is one queue as the clients of one node see it, since one fault began or ended.
type place struct {
	node  *node
	queue string
	era   int64
}

type load struct {
	t       *testing.T
	cluster *cluster
	// era counts the faults that have begun or ended. A message has that in which it was published.
	era                   atomic.Int64
	connections           atomic.Uint64
	stopPublishers, stop  context.CancelFunc
	publishers, consumers sync.WaitGroup

	mu                           sync.Mutex
	firstConfirm, firstDelivery  map[place]time.Time
	unseen                       map[id]string // confirmed, with their queues
	seen                         map[id]bool
	confirmed, nacked, duplicate int
	lastLate                     time.Time // when a message was delivered long after it was published
}

func startLoad(t *testing.T, c *cluster) *load {
	l := &load{t: t, cluster: c, firstConfirm: map[place]time.Time{}, firstDelivery: map[place]time.Time{}, unseen: map[id]string{}, seen: map[id]bool{}}
	rig.Check(t, c.nodes[0].Ask(http.MethodPut, "policies/%2F/ha", `{"pattern":"^mirrored$","definition":{"ha-mode":"all"}}`, nil))
	consuming, stop := context.WithCancel(context.Background())
	publishing, stopPublishers := context.WithCancel(consuming)
	l.stop, l.stopPublishers = stop, stopPublishers
	t.Cleanup(func() { stop(); l.publishers.Wait(); l.consumers.Wait() })
	for i, q := range queues {
		conn, ch, err := c.nodes[i].dial()
		rig.Check(t, err)
		_, err = ch.QueueDeclare(q.name, true, false, false, false, q.args)
		rig.Check(t, err)
		rig.Check(t, conn.Close())
		for _, n := range c.nodes {
			var offset int64
			l.publishers.Go(func() {
				l.keep(publishing, n, func(ch *amqp.Channel) error { return l.publish(publishing, ch, n, q.name) })
			})
			l.consumers.Go(func() {
				l.keep(consuming, n, func(ch *amqp.Channel) error { return l.consume(consuming, ch, n, q.name, &offset) })
			})
		}
	}
	for _, n := range c.nodes {
		l.awaitService(n, 0)
	}
	return l
}

func (n *node) dial() (*amqp.Connection, *amqp.Channel, error) {
	conn, err := amqp.DialConfig("amqp://guest:guest@"+n.Host, amqp.Config{Heartbeat: rig.Patience})
	if err != nil {
		return nil, nil, err
	}
	ch, err := conn.Channel()
	return conn, ch, err
}

// keep runs a client again whenever it fails, which it may only while its own node is restarted.
func (l *load) keep(ctx context.Context, n *node, client func(*amqp.Channel) error) {
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		conn, ch, err := n.dial()
		if err == nil {
			err = client(ch)
		}
		if err != nil && ctx.Err() == nil && !n.mayDropClients.Load() {
			l.t.Errorf("a client of %s has failed: %v", n.name, err)
		}
		if conn != nil {
			_ = conn.CloseDeadline(time.Now().Add(time.Second)) // its node may be gone
		}
	}
}

func (l *load) publish(ctx context.Context, ch *amqp.Channel, n *node, queue string) error {
	if err := ch.Confirm(false); err != nil {
		return err
	}
	connection, confirms, ticker := l.connections.Add(1), ch.NotifyPublish(make(chan amqp.Confirmation, 2*window)), time.NewTicker(pause)
	defer ticker.Stop()
	eras, number, lastAnswer := map[uint64]int64{}, uint64(0), time.Now()
	for ctx.Err() == nil || len(eras) > 0 && !l.t.Failed() {
		select {
		case c, open := <-confirms:
			if !open {
				return amqp.ErrClosed
			}
			l.noteAnswer(id{connection, c.DeliveryTag}, place{n, queue, eras[c.DeliveryTag]}, c.Ack)
			delete(eras, c.DeliveryTag)
			lastAnswer = time.Now()
		case <-ticker.C:
			if time.Since(lastAnswer) > rig.Patience {
				l.t.Errorf("%d publishes to %s on %s are neither confirmed nor nacked", len(eras), queue, n.name)
				return nil
			}
			for left := l.allowance(len(eras)); left > 0 && ctx.Err() == nil; left-- {
				number++
				eras[number] = l.era.Load()
				body := make([]byte, bodyBytes)
				_, _ = binary.Encode(body, binary.BigEndian, [4]uint64{connection, number, uint64(eras[number]), uint64(time.Now().UnixNano())}) // there is room
				if err := ch.Publish("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (l *load) allowance(unanswered int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if unanswered == 0 && len(l.unseen) < burst && time.Since(l.lastLate) > time.Second {
		return burst
	}
	return min(1, window-unanswered)
}

func (l *load) consume(ctx context.Context, ch *amqp.Channel, n *node, queue string, offset *int64) error {
	var args amqp.Table
	if queue == "stream" {
		args = amqp.Table{"x-stream-offset": *offset}
	}
	if err := ch.Qos(200, 0, false); err != nil {
		return err
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, false, args)
	for newest := map[uint64]uint64{}; err == nil; {
		select {
		case <-ctx.Done():
			return nil
		case d, open := <-deliveries:
			if !open {
				return fmt.Errorf("the consumer of %s has ended", queue)
			}
			var head [4]uint64
			_, _ = binary.Decode(d.Body, binary.BigEndian, &head) // zeros are out of order
			if at, isStream := d.Headers["x-stream-offset"].(int64); isStream {
				if at != *offset {
					l.t.Errorf("%s has delivered offset %d in place of %d", n.name, at, *offset)
				}
				*offset = at + 1
			}
			if !d.Redelivered {
				if head[1] <= newest[head[0]] {
					l.t.Errorf("%s has delivered %v of %s for the first time after number %d", n.name, head, queue, newest[head[0]])
				}
				newest[head[0]] = head[1]
			}
			l.noteDelivery(id{head[0], head[1]}, place{n, queue, int64(head[2])}, time.Unix(0, int64(head[3])))
			err = d.Ack(false)
		}
	}
	return err
}

func noteFirst(times map[place]time.Time, p place) {
	if _, known := times[p]; !known {
		times[p] = time.Now()
	}
}

func (l *load) noteAnswer(m id, p place, taken bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !taken {
		l.nacked++
		return
	}
	l.confirmed++
	if noteFirst(l.firstConfirm, p); !l.seen[m] {
		l.unseen[m] = p.queue
	}
}

func (l *load) noteDelivery(m id, p place, published time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(published) > 5*pause {
		l.lastLate = time.Now()
	}
	if noteFirst(l.firstDelivery, p); l.seen[m] && p.queue != "stream" {
		l.duplicate++
	}
	l.seen[m] = true
	delete(l.unseen, m)
}

// awaitService returns when a node had, for every queue, confirmed and delivered a message of an era.
func (l *load) awaitService(n *node, era int64) (last time.Time) {
	l.t.Helper()
	for _, q := range queues {
		for what, times := range map[string]map[place]time.Time{" confirms to ": l.firstConfirm, " delivers from ": l.firstDelivery} {
			rig.Eventually(l.t, n.name+what+q.name, func() bool {
				l.mu.Lock()
				defer l.mu.Unlock()
				at, known := times[place{n, q.name, era}]
				if at.After(last) {
					last = at
				}
				return known
			})
		}
	}
	return last
}

// confirmedAt names a queue to which a node has confirmed a message of an era, if there is one.
func (l *load) confirmedAt(n *node, era int64) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, q := range queues {
		if _, known := l.firstConfirm[place{n, q.name, era}]; known {
			return q.name
		}
	}
	return ""
}

func (l *load) finish() {
	l.stopPublishers()
	l.publishers.Wait()
	defer func() {
		l.stop()
		l.consumers.Wait()
		lost := map[string]int{}
		for _, queue := range l.unseen {
			lost[queue]++
		}
		l.t.Logf("%d confirmed, %d nacked, %d delivered again; lost: %v", l.confirmed, l.nacked, l.duplicate, lost)
	}()
	rig.Eventually(l.t, "all that was confirmed is delivered", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.unseen) == 0
	})
}
