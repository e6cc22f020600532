package lepus

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/shm"
)

// A mover hands a broker's connections to random loops, and counts the moves that it sees.
type mover struct {
	t      *testing.T
	b      *Broker
	random *rand.Rand
	places map[meta.Owner]int
	moves  map[meta.Owner]int
}

func newMover(t *testing.T, b *Broker) *mover {
	return &mover{t, b, rand.New(rand.NewPCG(1, 2)), map[meta.Owner]int{}, map[meta.Owner]int{}}
}

// handOff tries once to move a connection, whatever its traffic.
func (b *Broker) handOff(id meta.Owner, from, to int) {
	s := b.engine.Shard(from)
	s.Post(func() {
		for _, se := range s.Connections() {
			if se.Owner() == id {
				s.HandOff(se, b.engine.Shard(to))
			}
		}
	})
}

// shuffle returns how often the connection that has moved least has done so.
func (m *mover) shuffle() (fewest int) {
	census, err := m.b.engine.Census()
	must(m.t, err)
	fewest = 1 << 30
	for _, c := range census.Connections {
		if was, known := m.places[c.ID]; known && was != c.Shard {
			m.moves[c.ID]++
		}
		m.places[c.ID], fewest = c.Shard, min(fewest, m.moves[c.ID])
		m.b.handOff(c.ID, c.Shard, m.random.IntN(m.b.engine.Shards))
	}
	return fewest
}

func openChannel(t *testing.T, addr net.Addr) *amqp.Channel {
	conn, err := amqp.DialConfig("amqp://localhost", amqp.Config{Dial: func(string, string) (net.Conn, error) {
		if addr.Network() == "tcp" {
			return net.Dial("tcp", addr.String())
		}
		return shm.Dial(addr.String())
	}})
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	return ch
}

func next[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return v
}

func TestHandoffsLoseAndReorderNothing(t *testing.T) {
	t.Parallel()
	socket := acrossCores(t).Settings["listeners.unix.1"]
	b := started(t, overTCP(map[string]string{"tuning.cores": "3", "tuning.handoff": "false", "store.sync": "false", "listeners.shm.1": socket}))
	addrs := []net.Addr{&net.UnixAddr{Net: "unix", Name: socket}, b.Addrs()[slices.IndexFunc(b.Addrs(), func(a net.Addr) bool { return a.Network() == "tcp" })]}
	publisher := openChannel(t, addrs[1])
	must(t, publisher.Confirm(false))
	var consumers []<-chan amqp.Delivery
	// The last queue keeps nothing that its consumer does not take at once.
	for i, args := range []amqp.Table{nil, nil, {"x-message-ttl": 0}} {
		ch, name := openChannel(t, addrs[i%2]), fmt.Sprint("q", i)
		_, err := ch.QueueDeclare(name, i == 0, false, false, false, args)
		must(t, err)
		must(t, ch.QueueBind(name, "", "amq.fanout", false, nil))
		must(t, ch.Qos(7, 0, false))
		deliveries, err := ch.Consume(name, "", i > 0, false, false, false, nil)
		must(t, err)
		consumers = append(consumers, deliveries)
	}

	const round = 50
	m, start := newMover(t, b), time.Now()
	for sent, moves := 0, 0; moves < 10; sent += round {
		var confirms []*amqp.DeferredConfirmation
		for n := sent; n < sent+round; n++ {
			if n%round == round/2 {
				moves = m.shuffle()
			}
			confirm, err := publisher.PublishWithDeferredConfirm("amq.fanout", "", true, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: fmt.Append(nil, n)})
			must(t, err)
			confirms = append(confirms, confirm)
		}
		for i, deliveries := range consumers {
			for n := sent; n < sent+round; n++ {
				d := next(t, deliveries)
				if string(d.Body) != strconv.Itoa(n) || d.Redelivered || d.DeliveryTag != uint64(n+1) {
					t.Fatalf("consumer %d got %q with tag %d (redelivered: %t), want %d", i, d.Body, d.DeliveryTag, d.Redelivered, n)
				}
				if i == 0 {
					must(t, d.Ack(false))
				}
			}
		}
		for _, confirm := range confirms {
			if next(t, confirm.Done()); !confirm.Acked() {
				t.Fatalf("message %d was not confirmed", confirm.DeliveryTag)
			}
		}
		if time.Since(start) > patience {
			t.Fatalf("the connections have moved only %v times", m.moves)
		}
	}
	eventually(t, "every message is freed", func() bool {
		loads := b.loops.Loads()
		return loads[0].Messages+loads[1].Messages+loads[2].Messages == 0
	})
}

func TestTimersAndCancelsFollowAConnectionThatMoves(t *testing.T) {
	t.Parallel()
	b := started(t, overTCP(map[string]string{"tuning.cores": "2", "tuning.handoff": "false"}))
	ch := openChannel(t, b.Addrs()[0])
	cancels := ch.NotifyCancel(make(chan string, 2))
	for name, args := range map[string]amqp.Table{"slow": {"x-consumer-timeout": 200}, "deleted": nil} {
		_, err := ch.QueueDeclare(name, false, false, false, false, nil)
		must(t, err)
		_, err = ch.Consume(name, name, false, false, false, false, args)
		must(t, err)
	}
	m := newMover(t, b)
	must(t, ch.Publish("", "slow", false, false, amqp.Publishing{}))
	eventually(t, "it has moved", func() bool { return m.shuffle() >= 3 })
	q, _ := b.engine.State.VHost("/").FindQueue("deleted")
	_, err := b.engine.DeleteQueue(q, false, false)
	must(t, err)
	eventually(t, "both consumers are cancelled", func() bool {
		m.shuffle()
		return len(cancels) == 2
	})
}
