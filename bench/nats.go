package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// natsDriver speaks core NATS, which has no queues: a subject is the exchange and
// the routing key, and each binding is a subscription of the queue's consumers.
type natsDriver struct{ *run }

func driveNATS(r *run) (driver, error) {
	switch w := r.workload; {
	case w.Confirms || w.Acks || w.Persistent:
		return nil, unsupported("core NATS has no confirms, acks or storage")
	case w.Exchange == "headers":
		return nil, unsupported("NATS does not route by headers")
	}
	return natsDriver{r}, r.workload.plainFlow()
}

func (natsDriver) declared(_ context.Context, use func() error) error { return use() }

func (d natsDriver) subject(key string) string {
	if key == "" {
		return d.topology.exchange
	}
	return d.topology.exchange + "." + key
}

func (d natsDriver) encode(b []byte, m message) []byte {
	return fmt.Appendf(b, "PUB %s %d\r\n%s\r\n", d.subject(m.key), len(m.body), m.body)
}

// parts takes the size as the header.
func (natsDriver) parts(publish []byte) (route, header []byte, bodyAt int) {
	line, _, _ := bytes.Cut(publish, []byte("\r\n"))
	route, header, _ = bytes.Cut(line[len("PUB "):], []byte(" "))
	return route, header, len(line) + 2
}

func (d natsDriver) greet(ctx context.Context, l *link) (client, error) {
	c := &natsClient{consumer: &consumer{link: l}}
	return c, d.open(ctx, c)
}

func (d natsDriver) publish(ctx context.Context, p *publisher) (client, error) {
	return d.greet(ctx, p.link)
}

func (d natsDriver) consume(ctx context.Context, consumer *consumer) (client, error) {
	c, bindings := &natsClient{consumer: consumer}, d.routing.bindings
	if err := d.open(ctx, c); err != nil {
		return nil, err
	}
	var own []route
	for i, s := range c.subscriptions {
		for at := s.queue; at < len(bindings); at += d.topology.queues {
			own, c.bySID = append(own, bindings[at]), append(c.bySID, &c.subscriptions[i])
		}
	}
	return c, d.bindInSteps(len(own), func(first, n int) error {
		for sid := first; sid < first+n; sid++ {
			// A queue group gets a message once, however many of its subscriptions match.
			s, group := c.bySID[sid], ""
			if len(bindings) > d.topology.queues || s.floor != nil {
				group = d.topology.queue(s.queue) + " "
			}
			c.out = fmt.Appendf(c.out, "SUB %s %s%d\r\n", d.subject(own[sid].withoutHash()), group, sid)
		}
		return c.ping(ctx)
	})
}

func (d natsDriver) open(ctx context.Context, c *natsClient) error {
	if err := c.parseUntil(ctx, c, "INFO", func() bool { return c.info.MaxPayload > 0 }); err != nil {
		return err
	}
	if d.workload.Size > c.info.MaxPayload {
		return unsupported("its max_payload is " + strconv.Itoa(c.info.MaxPayload))
	}
	target := d.dialer.target
	login, err := json.Marshal(map[string]any{"verbose": false, "name": "lepus bench", "user": target.user, "pass": target.password})
	if err != nil {
		return err
	}
	c.out = fmt.Appendf(c.out, "CONNECT %s\r\n", login)
	return c.ping(ctx)
}

// A natsClient is any connection. That of a publisher is a consumer of nothing.
type natsClient struct {
	*consumer
	bySID []*subscription
	info  struct {
		MaxPayload int `json:"max_payload"`
	}
}

// ping returns once the server has handled all that was sent.
func (c *natsClient) ping(ctx context.Context) error {
	c.leave()
	return c.awaitAnswer(ctx, c, "PONG")
}

func (c *natsClient) leave() { c.out = append(c.out, "PING\r\n"...) }

func (c *natsClient) close(context.Context) error {
	c.drop()
	return nil
}

func (c *natsClient) parse() error {
	for {
		b := c.in[c.parsed:]
		end := bytes.IndexByte(b, '\n') + 1
		var err error
		switch {
		case end == 0:
			return nil
		case end < 2 || b[end-2] != '\r':
			return errors.New("the broker sent something that is not NATS")
		case !bytes.HasPrefix(b, []byte("MSG ")):
			err = c.other(b[:end-2])
		case len(b) < end+c.bodySize+2:
			return nil
		default:
			err = c.deliver(b[len("MSG "):end-2], b[end:][:c.bodySize+2])
			end += c.bodySize + 2
		}
		if c.parsed += end; err != nil {
			return err
		}
	}
}

// deliver takes "SUBJECT SID SIZE", and the body with its line end.
func (c *natsClient) deliver(line, body []byte) error {
	space := bytes.IndexByte(line, ' ')
	sid, at := 0, space+1
	for ; at < len(line) && line[at]-'0' <= 9 && sid < len(c.bySID); at++ {
		sid = 10*sid + int(line[at]-'0')
	}
	switch {
	case space < 0 || at == space+1 || at == len(line) || line[at] != ' ' || sid >= len(c.bySID):
		return errStray
	case string(body[c.bodySize:]) != "\r\n":
		return fmt.Errorf("%w: a body does not end after %d bytes", errCheck, c.bodySize)
	}
	return c.checker.check(c.bySID[sid], line[:space], line[at+1:], body[:c.bodySize])
}

func (c *natsClient) other(line []byte) error {
	switch verb, rest, _ := bytes.Cut(line, []byte(" ")); string(verb) {
	case "INFO":
		return json.Unmarshal(rest, &c.info)
	case "PING":
		c.out = append(c.out, "PONG\r\n"...)
	case "PONG":
		c.shut = true
	default:
		return fmt.Errorf("the broker sent %.200q", line)
	}
	return nil
}
