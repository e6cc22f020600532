package test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	stressPublishers  = 3
	stressStreams     = 25 // for each publisher
	stressStreamSize  = 200
	stressQueues      = 3
	stressConsumers   = 2 // for each queue
	stressShortQueues = 2
)

// The seed fixes what each actor chooses to do. How the actors interleave is up to the machine.
func TestRacingClientsLoseDoubleAndReorderNothing(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("LEPUS_TEST_SEED"), "1"), 10, 64)
	check(t, err)
	c := connect(t)
	exchange := c.exchange("fanout")
	ledgers := make([]*ledger, stressQueues)
	for i := range ledgers {
		ledgers[i] = &ledger{queue: c.boundQueue(exchange, ""), states: map[stamp]state{}}
	}

	var publishers, others sync.WaitGroup
	publishing, published := context.WithCancel(t.Context())
	var actors uint64
	start := func(group *sync.WaitGroup, role string, act func(t *testing.T, random *rand.Rand)) {
		actors++
		random := rand.New(rand.NewPCG(seed, actors))
		group.Go(func() { t.Run(role, func(t *testing.T) { act(t, random) }) })
	}
	for _, l := range ledgers {
		for range stressConsumers {
			start(&others, "consumer", func(t *testing.T, random *rand.Rand) {
				for publishing.Err() == nil {
					l.consumeAWhile(publishing, connect(t), random)
				}
			})
		}
	}
	// RabbitMQ may nack a publish to a queue that is being deleted.
	for range (departure[int]{lepus: stressShortQueues, rabbitMQ: 0}).want() {
		queue := newName(t)
		start(&others, "deleter", func(t *testing.T, random *rand.Rand) {
			for publishing.Err() == nil {
				useAndDelete(publishing, t, exchange, queue, random)
			}
		})
	}
	for p := range stressPublishers {
		start(&publishers, "publisher", func(t *testing.T, random *rand.Rand) {
			for s := range stressStreams {
				publishStream(connect(t), exchange, p*stressStreams+s, random)
			}
		})
	}
	publishers.Wait()
	published()
	others.Wait()
	if t.Failed() {
		t.Fatalf("seed %d", seed)
	}
	for _, l := range ledgers {
		l.settleTheRest(connect(t))
	}
}

// A stamp names a message. A stream is what one channel published, so it has an order.
type stamp struct{ stream, index int }

// body pads the stamp by an amount that varies, so that a body mixed up with another shows.
func (s stamp) body() []byte {
	text := fmt.Sprintf("%d %d ", s.stream, s.index)
	return []byte(strings.Repeat(text, 1+s.index*s.index%97))
}

func stampOf(t *testing.T, d amqp.Delivery) (s stamp) {
	t.Helper()
	check(t, errorOf(fmt.Sscan(string(d.Body), &s.stream, &s.index)))
	sameBytes(t, "body", d.Body, s.body())
	return s
}

// publishStream either waits for confirms, or closes right behind its last message.
func publishStream(c *client, exchange string, stream int, random *rand.Rand) {
	messages := make([]amqp.Publishing, stressStreamSize)
	for i := range messages {
		messages[i].Body = stamp{stream, i}.body()
	}
	if random.IntN(2) == 0 {
		c.publishMessages(exchange, "", messages...)
	} else {
		for _, message := range messages {
			check(c.t, c.Publish(exchange, "", false, false, message))
		}
	}
	if random.IntN(2) == 0 {
		check(c.t, c.Close())
	}
	check(c.t, c.conn.Close())
}

// The state of a message in one queue, as its consumers know it.
type state int

const (
	unseen state = iota
	held
	released // requeued, or about to be
	ackSent  // its socket may yet die and lose the ack
	gone
)

// A ledger accounts for every message of a queue that is never deleted. A
// consumer writes in it before it tells the broker, so entries are in true order.
type ledger struct {
	queue  string
	mu     sync.Mutex
	states map[stamp]state
}

func (l *ledger) set(s stamp, to state) (from state) {
	l.mu.Lock()
	defer l.mu.Unlock()
	from, l.states[s] = l.states[s], to
	return from
}

// A visit is the life of one consumer.
type visit struct {
	*ledger
	t     *testing.T
	holds map[stamp]bool
	next  map[int]int // for each stream, the lowest index that may still come fresh
}

func (l *ledger) visit(t *testing.T) visit { return visit{l, t, map[stamp]bool{}, map[int]int{}} }

func (v visit) letGo(s stamp, to state) {
	delete(v.holds, s)
	v.set(s, to)
}

func (v visit) take(d amqp.Delivery) stamp {
	s := stampOf(v.t, d)
	v.holds[s] = true
	switch was := v.set(s, held); {
	case was == held:
		v.t.Fatalf("%v was delivered while a consumer held it", s)
	case was == gone:
		v.t.Fatalf("%v was delivered after its ack", s)
	case d.Redelivered:
	case was != unseen:
		v.t.Fatalf("%v came again without the redelivered flag", s)
	case s.index < v.next[s.stream]:
		v.t.Fatalf("%v came after index %d", s, v.next[s.stream]-1)
	default:
		v.next[s.stream] = s.index + 1
	}
	return s
}

// consumeAWhile acks, requeues and keeps messages at random, and then leaves in one of several ways.
func (l *ledger) consumeAWhile(publishing context.Context, c *client, random *rand.Rand) {
	t, v := c.t, l.visit(c.t)
	prefetch, socketDies := []int{0, 1, 20, 300}[random.IntN(4)], random.IntN(4) == 0
	acked := gone
	if socketDies {
		acked = ackSent
	}
	check(t, c.Qos(prefetch, 0, random.IntN(3) == 0))
	consumer, kept := c.consume(l.queue, manualAck), 0
	for range random.IntN(300) {
		d, ok := nextWhile(publishing, consumer)
		if !ok {
			break
		}
		switch s, choice := v.take(d), random.IntN(10); {
		case choice == 0 && kept+1 != prefetch:
			kept++
		case choice == 1:
			v.letGo(s, released)
			check(t, d.Nack(single, requeue))
		default:
			v.letGo(s, acked)
			check(t, d.Ack(single))
		}
	}

	if random.IntN(2) == 0 {
		check(t, c.Cancel(consumer.tag, false))
		for d := range consumer.deliveries {
			v.take(d)
		}
	}
	for s := range v.holds {
		v.letGo(s, released)
	}
	switch {
	case socketDies:
		check(t, c.socket.Close())
	case random.IntN(2) == 0:
		check(t, c.Close())
		fallthrough
	default:
		check(t, c.conn.Close())
	}
}

func nextWhile(publishing context.Context, c consumer) (amqp.Delivery, bool) {
	select {
	case d, ok := <-c.deliveries:
		equal(c.t, "the consumer is alive", ok, true)
		return d, true
	case <-publishing.Done():
		return amqp.Delivery{}, false
	}
}

// settleTheRest takes what is left, after which every message must have had its ack.
func (l *ledger) settleTheRest(c *client) {
	t, v := c.t, l.visit(c.t)
	eventually(t, "consumers", func() int { return c.counts(l.queue).Consumers }, 0)
	owed := map[stamp]bool{}
	for stream := range stressPublishers * stressStreams {
		for index := range stressStreamSize {
			if s := (stamp{stream, index}); l.states[s] < ackSent {
				owed[s] = true
			}
		}
	}
	consumer := c.consume(l.queue, noAck)
	settle := func(d amqp.Delivery) {
		s := v.take(d)
		v.letGo(s, gone)
		delete(owed, s)
	}
	for len(owed) > 0 {
		settle(receive(t, fmt.Sprintf("the last %d messages", len(owed)), consumer.deliveries))
	}
	c.publish("", l.queue, "end")
	for d := consumer.next(); label(d) != "end"; d = consumer.next() {
		settle(d)
	}
}

// useAndDelete declares a queue, consumes from it and deletes it in mid-flow, each on
// another connection. What the queue delivered of each stream must be a run with no gap.
func useAndDelete(publishing context.Context, t *testing.T, exchange, queue string, random *rand.Rand) {
	declarer, reader, deleter := connect(t), connect(t), connect(t)
	check(t, declarer.declareQueue(queue, flags{}, nil))
	declarer.bind(queue, exchange, "")
	consumer, runs := reader.consume(queue, random.IntN(2) == 0), map[int][]int{}
	see := func(d amqp.Delivery) {
		s := stampOf(t, d)
		equal(t, "redelivered", d.Redelivered, false)
		// A stream's first message here may have been routed to the previous queue of this name.
		if run := runs[s.stream]; len(run) == 1 && s.index <= run[0] || len(run) > 1 && s.index != run[len(run)-1]+1 {
			t.Fatalf("%v came after indexes %v", s, run)
		}
		runs[s.stream] = append(runs[s.stream], s.index)
	}
	for range random.IntN(300) {
		if d, ok := nextWhile(publishing, consumer); ok {
			see(d)
		}
	}
	check(t, errorOf(deleter.QueueDelete(queue, false, false, false)))
	// The broker's basic.cancel ends this loop, or else the socket's watchdog does.
	for d := range consumer.deliveries {
		see(d)
	}
	for _, c := range []*client{declarer, reader, deleter} {
		check(t, c.conn.Close())
	}
}
