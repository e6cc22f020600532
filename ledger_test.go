package lepus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A course is a way into the broker, and the queues in which its messages end up.
type course struct {
	exchange, key string
	queues        []string
	headers       amqp.Table
}

var (
	courses = []course{
		{key: "classic", queues: []string{"classic"}},
		{key: "priority", queues: []string{"priority"}},
		{key: "lazy", queues: []string{"lazy"}},
		{key: "quorum", queues: []string{"quorum"}},
		{exchange: "fan", queues: []string{"fan-a", "fan-b", "fan-c"}},
		{key: "stream", queues: []string{"stream"}},
		{key: "dying", queues: []string{"dead"}},
		{exchange: "later", queues: []string{"delayed"}, headers: amqp.Table{"x-delay": 5}},
		purgedCourse,
	}
	purgedCourse    = course{key: "purged", queues: []string{"purged"}}
	committedCourse = course{key: "committed", queues: []string{"committed"}}

	queueArguments = map[string]amqp.Table{
		"priority": {"x-max-priority": 3},
		"lazy":     {"x-queue-mode": "lazy"},
		"quorum":   {"x-queue-type": "quorum", "x-delivery-limit": 1000},
		"stream":   {"x-queue-type": "stream", "x-stream-max-segment-size-bytes": 20_000},
		"dying":    {"x-max-length": dyingLength, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"},
	}
)

const dyingLength = 3

func allCourses() []course { return append(slices.Clone(courses), committedCourse) }

func declareCourses(ch *amqp.Channel) error {
	err := errors.Join(
		ch.ExchangeDeclare("fan", "fanout", true, false, false, false, nil),
		ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}),
		declareDurable(ch, "dying"))
	for _, f := range allCourses() {
		for _, queue := range f.queues {
			if err = errors.Join(err, declareDurable(ch, queue)); f.exchange != "" {
				err = errors.Join(err, ch.QueueBind(queue, "", f.exchange, false, nil))
			}
		}
	}
	return err
}

func declareDurable(ch *amqp.Channel, queue string) error {
	_, err := ch.QueueDeclare(queue, true, false, false, false, queueArguments[queue])
	return err
}

// numbered is a persistent message whose every byte follows from its number. Every other one compresses.
func numbered(id int) amqp.Publishing {
	body := binary.BigEndian.AppendUint32(nil, uint32(id))
	random := rand.New(rand.NewPCG(uint64(id), 0))
	for range random.IntN(150) {
		body = binary.BigEndian.AppendUint64(body, random.Uint64()*uint64(id%2))
	}
	return amqp.Publishing{DeliveryMode: amqp.Persistent, Priority: uint8(id % 4), Body: body}
}

// numberOf returns the number of a message that is as [numbered] made it, or else -1.
func numberOf(d amqp.Delivery) int {
	if len(d.Body) < 4 {
		return -1
	}
	id := int(binary.BigEndian.Uint32(d.Body))
	if want := numbered(id); !bytes.Equal(d.Body, want.Body) || d.Priority != want.Priority {
		return -1
	}
	return id
}

// A fate is what clients know of one message in one queue.
type fate struct {
	transient bool
	confirmed bool
	delivered bool
	uncertain bool // a crash has hidden whether it was delivered
	mayBeGone bool
	gone      bool
}

// A ledger is all that clients have asked of a broker and been promised by it.
type ledger struct {
	lastID   int
	fates    map[string]map[int]*fate
	declared bool            // the courses
	extras   map[string]bool // whether a further queue and its binding must be there, or must not
	wasFull  atomic.Bool     // the disk, in this life of the broker, so a purge may have been answered unsynced
}

func newLedger() *ledger {
	return &ledger{fates: map[string]map[int]*fate{}, extras: map[string]bool{}}
}

// add notes a message that is about to be published.
func (l *ledger) add(f course, transient bool) (m amqp.Publishing, fates []*fate) {
	l.lastID++
	if m = numbered(l.lastID); transient {
		m.DeliveryMode = amqp.Transient
	}
	m.Headers = f.headers
	for _, queue := range f.queues {
		if l.fates[queue] == nil {
			l.fates[queue] = map[int]*fate{}
		}
		l.fates[queue][l.lastID] = &fate{transient: transient}
		fates = append(fates, l.fates[queue][l.lastID])
	}
	return m, fates
}

func (l *ledger) each(visit func(*fate)) {
	for _, fates := range l.fates {
		for _, f := range fates {
			visit(f)
		}
	}
}

var endMarker = []byte("end")

// drain publishes a marker into a course, and returns what precedes it in each of its queues.
func drain(ch *amqp.Channel, f course) (map[string][]amqp.Delivery, error) {
	for range dyingLength + 1 {
		if err := ch.Publish(f.exchange, f.key, false, false, amqp.Publishing{Headers: f.headers, Body: endMarker}); err != nil {
			return nil, err
		}
	}
	found := map[string][]amqp.Delivery{}
	for _, queue := range f.queues {
		var args amqp.Table
		if queue == "stream" {
			args = amqp.Table{"x-stream-offset": "first"}
		}
		deliveries, err := ch.Consume(queue, "", false, false, false, false, args)
		if err != nil {
			return nil, err
		}
		for d := <-deliveries; !bytes.Equal(d.Body, endMarker); d = <-deliveries {
			if d.Acknowledger == nil {
				return found, fmt.Errorf("the consumer of %s has ended", queue)
			}
			found[queue] = append(found[queue], d)
		}
	}
	return found, nil
}

// check takes everything out of a broker that has just started, and holds it against the ledger.
func (l *ledger) check(conn *amqp.Connection) error {
	if !l.declared {
		return nil
	}
	if err := l.checkExtras(conn); err != nil {
		return err
	}
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	if err := ch.Qos(65535, 0, false); err != nil {
		return err
	}
	// Without its binding, a course's marker would never come.
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	if err := ch.Publish("fan", "", true, false, amqp.Publishing{Body: endMarker}); err != nil {
		return err
	}
	for _, f := range allCourses() {
		if _, err := ch.QueueDeclarePassive(f.queues[0], true, false, false, false, nil); err != nil || len(returns) > 0 {
			return errors.Join(err, errors.New("the courses' definitions are lost"))
		}
		found, err := drain(ch, f)
		for _, queue := range f.queues {
			if err == nil {
				err = l.checkQueue(queue, found[queue])
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) checkExtras(conn *amqp.Connection) error {
	for name, wanted := range l.extras {
		ch, err := conn.Channel()
		if err != nil {
			return err
		}
		if err := ch.Publish("amq.direct", name, false, false, amqp.Publishing{}); err != nil {
			return err
		}
		if _, bound, err := ch.Get(name, true); bound != wanted || (err == nil) != wanted {
			return fmt.Errorf("%s: wanted %t, bound %t, error %w", name, wanted, bound, err)
		}
	}
	return nil
}

func (l *ledger) checkQueue(queue string, deliveries []amqp.Delivery) error {
	// A crash may catch a message that is forwarded in both its queues.
	forwarded := queue == "dead" || queue == "delayed"
	seen, last := map[int]bool{}, []int{}
	for _, d := range deliveries {
		id := numberOf(d)
		f, rank := l.fates[queue][id], []int{0, id}
		if queue == "priority" {
			rank[0] = -int(d.Priority)
		}
		problem := ""
		switch {
		case f == nil:
			problem = "was never published"
		case f.gone || f.transient:
			problem = "has come back"
		case seen[id] && forwarded && f.uncertain:
			continue
		case seen[id]:
			problem = "is there twice"
		case slices.Compare(rank, last) < 0 && queue != "delayed":
			problem = "is out of order"
		case f.delivered && !d.Redelivered:
			problem = "is not marked as redelivered"
		case d.Redelivered && !f.delivered && !f.uncertain:
			problem = "is marked as redelivered for no reason"
		}
		if problem != "" {
			return fmt.Errorf("message %d in %s %s: %+v", id, queue, problem, f)
		}
		seen[id], last = true, rank
	}
	for id, f := range l.fates[queue] {
		if f.confirmed && !f.transient && !f.mayBeGone && !seen[id] {
			return fmt.Errorf("message %d in %s was confirmed and is lost", id, queue)
		}
	}
	return nil
}
