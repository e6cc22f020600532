package links

import (
	"fmt"
	"math"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A cable is a proxy that passes only as many bytes as it is allowed, so that a transfer is surely under way when it stalls.
type cable struct {
	net.Listener
	mu      sync.Mutex
	changed *sync.Cond
	allowed int
	conns   []net.Conn
}

func newCable(t *testing.T, to string) *cable {
	listener, err := net.Listen("tcp", ownAddress())
	check(t, err)
	c := &cable{Listener: listener, allowed: math.MaxInt}
	c.changed = sync.NewCond(&c.mu)
	t.Cleanup(func() { listener.Close(); c.cut(); c.allow(math.MaxInt) })
	go func() {
		for near, err := c.Accept(); err == nil; near, err = c.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			c.mu.Lock()
			c.conns = append(c.conns, near, far)
			c.mu.Unlock()
			go c.pass(near, far)
			go c.pass(far, near)
		}
	}()
	return c
}

func (c *cable) pass(to, from net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 1000); ; {
		n, err := from.Read(buffer)
		c.mu.Lock()
		for c.allowed <= 0 {
			c.changed.Wait()
		}
		c.allowed -= n
		c.mu.Unlock()
		if _, failure := to.Write(buffer[:n]); err != nil || failure != nil {
			return
		}
	}
}

func (c *cable) allow(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allowed = bytes
	c.changed.Broadcast()
}

func (c *cable) isStalled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.allowed <= 0
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.conns = nil
}

// A transfer is a backlog on its way over a link of its own, into a queue of its name.
type transfer struct {
	*cable
	name string
	to   *site
}

const (
	backlog = 2000
	// Each message takes over 50 bytes of the cable, so three of these end before the backlog does.
	stretchBytes = 30_000
)

// transfers starts one of each kind of link that a site can have with another. RabbitMQ syncs only quorum queues.
func transfers(t *testing.T, here, there *site, prefix string) (all []transfer) {
	quorum := amqp.Table{"x-queue-type": "quorum"}
	kinds := []string{"push", "pull", "exchange", "queue", "push10", "pull10", "tap"}
	if here.isRabbitMQ {
		kinds = kinds[:6] // its shovel loses what an exchange routes while it is away
	}
	for _, kind := range kinds {
		tr := transfer{newCable(t, there.address), prefix + kind, here}
		uri := fmt.Sprintf("amqp://%s/%s", tr.Addr(), url.PathEscape(there.vhost))
		from, exchange, key := there, "", here.queue(there.queue(tr.name, quorum), quorum)
		federate := func(to string) {
			here.set("federation-upstream", tr.name, object{"uri": uri, "queue-type": "quorum", "prefetch-count": 100})
			here.must("PUT", "policies/V/"+tr.name, object{"pattern": "^" + tr.name + "$", "apply-to": to, "definition": object{"federation-upstream": tr.name}})
		}
		shovel := object{"src-uri": uri, "src-queue": tr.name, "dest-uri": here.local(), "dest-queue": tr.name, "src-prefetch-count": 100}
		switch kind {
		case "push":
			from, tr.to, shovel["src-uri"], shovel["dest-uri"] = here, there, here.local(), uri
			fallthrough
		case "pull":
			here.set("shovel", tr.name, shovel)
			from.awaitConsumers(tr.name, 1)
		case "push10", "pull10":
			end, other := "src", "dest"
			if kind == "push10" {
				from, tr.to, end, other = here, there, other, end
			}
			here.set("shovel", tr.name, joined(there.at(end, "amqp10", tr.name), here.at(other, "", tr.name),
				object{end + "-uri": strings.Replace(there.uri10(), there.address, tr.Addr().String(), 1), "src-prefetch-count": 100}))
			from.awaitConsumers(tr.name, 1)
		case "tap":
			there.exchange(tr.name, "fanout")
			delete(shovel, "src-queue")
			exchange, shovel["src-exchange"], shovel["src-queue-args"] = tr.name, tr.name, quorum
			here.set("shovel", tr.name, shovel)
			there.awaitBindings(tr.name, 1)
		case "exchange":
			exchange = tr.name
			here.exchange(tr.name, "fanout")
			check(t, here.QueueBind(tr.name, "", tr.name, false, nil))
			federate("exchanges")
			there.awaitBindings(tr.name, 1)
		case "queue":
			// A shovel is the idle consumer, since a client's would go with the broker.
			federate("queues")
			here.set("shovel", tr.name, object{"src-uri": here.local(), "src-queue": tr.name, "dest-uri": here.local(), "dest-queue": here.queue(tr.name+"d", quorum)})
			there.awaitConsumers(tr.name, 1)
			tr.name += "d"
		}
		tr.allow(stretchBytes)
		from.send(exchange, key, numbered(1, backlog)...)
		all = append(all, tr)
	}
	return all
}

// survive brings about each fault when all transfers have stalled, and then expects all their messages.
func survive(t *testing.T, all []transfer, faults ...func()) {
	for i, fault := range faults {
		for _, tr := range all {
			eventually(t, "whether "+tr.name+" has stalled", tr.isStalled, true)
		}
		fault()
		for _, tr := range all {
			if tr.cut(); i == len(faults)-1 {
				tr.allow(math.MaxInt)
			} else {
				tr.allow(stretchBytes)
			}
		}
	}
	for _, tr := range all {
		expectAll(t, tr.to.consume(tr.name), backlog)
	}
}

func TestACutInMidTransferLosesNothing(t *testing.T) {
	eachWay(t, func(t *testing.T, here, there *site) {
		survive(t, transfers(t, here, there, "cut-"), func() {}, func() {})
	})
}

func TestKillingEitherBrokerInMidTransferLosesNothing(t *testing.T) {
	t.Parallel()
	a, b := launch(t, "lepus", 6000), launch(t, map[bool]string{true: "rabbitmq", false: "lepus"}[withRabbitMQ], 6010)
	all := append(transfers(t, &a.site, &b.site, "a-"), transfers(t, &b.site, &a.site, "b-")...)
	survive(t, all, a.crash, b.crash)
}
