package bench

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/codec/stomp"
)

// stompDriver speaks STOMP 1.2, with RabbitMQ's destinations. STOMP cannot declare an exchange, so
// the run's name starts each key on a built-in one. The queues go with their consumers.
type stompDriver struct{ *run }

func driveSTOMP(r *run) (driver, error) {
	if r.workload.Exchange == "headers" {
		return nil, unsupported("STOMP cannot bind by headers")
	}
	return stompDriver{r}, r.workload.plainFlow()
}

func (stompDriver) declared(_ context.Context, use func() error) error { return use() }

func (d stompDriver) destination(key string) string {
	if d.workload.Exchange == "topic" {
		return "/topic/" + d.topology.exchange + "." + key
	}
	return "/exchange/amq.direct/" + d.topology.exchange + "." + key
}

// A publish that is to be confirmed starts with its number, in receiptDigits hexadecimal digits.
const (
	receiptStart  = "SEND\nreceipt:"
	receiptDigits = 12
	lastReceipt   = "last"
)

func (d stompDriver) encode(b []byte, m message) []byte {
	if d.workload.Confirms {
		b = append(b, receiptStart+strings.Repeat("0", receiptDigits)+"\n"...)
	} else {
		b = append(b, "SEND\n"...)
	}
	if d.workload.Persistent {
		b = append(b, "persistent:true\n"...)
	}
	return fmt.Appendf(b, "destination:%s\ncontent-length:%d\n\n%s\x00", d.destination(m.key), len(m.body), m.body)
}

func numberReceipt(publish []byte, n uint64) {
	digits := publish[len(receiptStart):][:receiptDigits]
	for i := range digits {
		digits[i] = "0123456789abcdef"[(n+1)>>(4*(receiptDigits-1-i))&15]
	}
}

// parts takes the destination as the route, and the content-length as the header.
func (stompDriver) parts(publish []byte) (route, header []byte, bodyAt int) {
	var h stomp.Head
	bodyAt, _ = h.Parse(publish, stomp.V12)
	route, _ = h.Get(stomp.Destination)
	header, _ = h.Get(stomp.ContentLength)
	return route, header, bodyAt
}

func (d stompDriver) greet(ctx context.Context, l *link) (client, error) {
	c := &stompClient{consumer: &consumer{link: l}}
	return c, d.open(ctx, c)
}

func (d stompDriver) open(ctx context.Context, c *stompClient) error {
	t := d.dialer.target
	c.out = append(c.out, "STOMP\naccept-version:1.2\n"...)
	for _, header := range [][2]string{{"host", t.vhost}, {"login", t.user}, {"passcode", t.password}} {
		c.out = stomp.AppendHeader(c.out, stomp.V12, header[0], header[1])
	}
	c.out = append(c.out, "\n\x00"...)
	return c.awaitAnswer(ctx, c, "CONNECTED")
}

func (d stompDriver) publish(ctx context.Context, p *publisher) (client, error) {
	if p.confirms {
		p.number = numberReceipt
	}
	c := &stompClient{consumer: &consumer{link: p.link}, publisher: p}
	return c, d.open(ctx, c)
}

// consume makes each further binding of a queue by a subscription that it ends at once.
func (d stompDriver) consume(ctx context.Context, consumer *consumer) (client, error) {
	c, w, bindings := &stompClient{consumer: consumer, acks: d.workload.Acks}, d.workload, d.routing.bindings
	if err := d.open(ctx, c); err != nil {
		return nil, err
	}
	terms := fmt.Sprintf("exclusive:false\nauto-delete:true\ndurable:%t\n", d.topology.durable)
	if w.Acks {
		terms += fmt.Sprintf("ack:client-individual\nprefetch-count:%d\n", w.Prefetch)
	}
	for i, s := range c.subscriptions {
		for at, id := s.queue, strconv.Itoa(i); at < len(bindings); at, id = at+d.topology.queues, "binding" {
			c.out = fmt.Appendf(c.out, "SUBSCRIBE\nid:%s\ndestination:%s\nx-queue-name:%s\n%sreceipt:%s\n\n\x00",
				id, d.destination(bindings[at].key), d.topology.queue(s.queue), terms, lastReceipt)
			if at != s.queue {
				c.out = fmt.Appendf(c.out, "UNSUBSCRIBE\nid:%s\n\n\x00", id)
			}
			if err := c.awaitAnswer(ctx, c, "a receipt"); err != nil {
				return nil, err
			}
		}
	}
	c.leave()
	return c, c.awaitAnswer(ctx, c, "a receipt")
}

// A stompClient is any connection. That of a publisher is a consumer of nothing.
type stompClient struct {
	*consumer
	publisher *publisher
	acks      bool
}

func (c *stompClient) leave() {
	c.out = append(c.out, "BEGIN\ntransaction:t\n\n\x00ABORT\ntransaction:t\nreceipt:"+lastReceipt+"\n\n\x00"...)
}

func (c *stompClient) close(ctx context.Context) error {
	defer c.drop()
	c.out, c.shut = append(c.out, "DISCONNECT\nreceipt:"+lastReceipt+"\n\n\x00"...), false
	return c.awaitAnswer(ctx, c, "the receipt for DISCONNECT")
}

// stompHead has the headers that the generator reads. It is quicker than [stomp.Head], which must not hold the generator back.
type stompHead struct{ command, subscription, destination, size, ack, redelivered, receipt, message []byte }

// read returns the size of the head that b starts with, or zero if it is not all there.
func (h *stompHead) read(b []byte) (size int) {
	for {
		end := bytes.IndexByte(b[size:], '\n')
		if end < 0 {
			return 0
		}
		line := b[size : size+end]
		if size += end + 1; end == 0 {
			return size
		}
		switch line[0] {
		case 's':
			takeHeader(&h.subscription, line, "subscription:")
		case 'd':
			takeHeader(&h.destination, line, "destination:")
		case 'c':
			takeHeader(&h.size, line, "content-length:")
		case 'a':
			takeHeader(&h.ack, line, "ack:")
		case 'm':
			takeHeader(&h.message, line, "message:")
		case 'r':
			takeHeader(&h.redelivered, line, "redelivered:")
			takeHeader(&h.receipt, line, "receipt-id:")
		default:
			if size == end+1 {
				h.command = line
			}
		}
	}
}

func takeHeader(value *[]byte, line []byte, start string) {
	if len(line) >= len(start) && string(line[:len(start)]) == start {
		*value = line[len(start):]
	}
}

func (c *stompClient) parse() error {
	for {
		c.parsed += stomp.Gap(c.in[c.parsed:])
		var h stompHead
		b := c.in[c.parsed:]
		start, size := h.read(b), c.bodySize
		if string(h.command) != "MESSAGE" {
			size = bytes.IndexByte(b[start:], 0)
		}
		if start == 0 || size < 0 || len(b) <= start+size {
			return nil
		}
		c.parsed += start + size + 1
		if b[start+size] != 0 {
			return fmt.Errorf("%w: a body does not end after %d bytes", errCheck, size)
		} else if err := c.take(&h, b[start:start+size]); err != nil {
			return err
		}
	}
}

func (c *stompClient) take(h *stompHead, body []byte) error {
	switch command := string(h.command); {
	case command == "MESSAGE":
		return c.deliver(h, body)
	case command == "CONNECTED", command == "RECEIPT" && string(h.receipt) == lastReceipt:
		c.shut = true
		return nil
	case command == "RECEIPT" && c.publisher != nil:
		n, _ := strconv.ParseUint(string(h.receipt), 16, 64) // zero was never sent
		return c.publisher.confirm(n, false)
	}
	return fmt.Errorf("the broker sent %.20q: %.200q %.200q", string(h.command), string(h.message), body)
}

func (c *stompClient) deliver(h *stompHead, body []byte) error {
	index, err := strconv.Atoi(string(h.subscription))
	switch {
	case err != nil || index < 0 || index >= len(c.subscriptions):
		return errStray
	case string(h.redelivered) != "false":
		return fmt.Errorf("%w: a delivery is marked as redelivered", errCheck)
	case c.acks:
		c.out = append(append(append(c.out, "ACK\nid:"...), h.ack...), "\n\n\x00"...)
	}
	return c.checker.check(&c.subscriptions[index], h.destination, h.size, body)
}
