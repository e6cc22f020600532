package httpapi

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/amqp091"
	"github.com/lepusmq/lepus/netio/definitions"
)

const (
	usualPeekCount = 20
	usualPeekBytes = 50_000
	// movedAtOnce is how many messages are moved between two looks at whether the client is still there.
	movedAtOnce = 4096
)

func (c *call) prepare(x *meta.Exchange, key string, p *properties, body []byte) (*shard.Publication, error) {
	if err := definitions.CheckShort("the routing key", key); err != nil {
		return nil, err
	}
	// A consumer gets the properties in one frame.
	if size, most := wire091.HeaderFrameSize(p.AppendTo(nil)), c.Settings.FrameMax; most > 0 && size > most {
		return nil, badRequest("the properties take %d bytes, and frame_max is %d", size, most)
	}
	publication, err := amqp091.Prepare(x.Name, key, &p.Properties, body)
	if err != nil {
		return nil, badRequest("%s", err)
	}
	return publication, nil
}

func decodePayload(payload, encoding string) ([]byte, error) {
	switch encoding {
	case "string":
		return []byte(payload), nil
	case "base64":
		body, err := base64.StdEncoding.DecodeString(payload)
		if err != nil {
			return nil, badRequest("not_base64")
		}
		return body, nil
	}
	return nil, badRequest("unsupported_encoding: payload_encoding must be string or base64")
}

func (c *call) publish(x *meta.Exchange) (any, error) {
	var body struct {
		RoutingKey string `json:"routing_key"`
		Properties properties
		Payload    string
		Encoding   string `json:"payload_encoding"`
	}
	if err := c.decode(&body, "routing_key", "properties", "payload", "payload_encoding"); err != nil {
		return nil, err
	}
	payload, err := decodePayload(body.Payload, body.Encoding)
	if err != nil {
		return nil, err
	}
	publication, err := c.prepare(x, body.RoutingKey, &body.Properties, payload)
	if err != nil {
		return nil, err
	}
	questions := append(access.ToPublish(c.vhost.Name, x.Name, publication.Envelope.Keys), access.OnExchange(c.vhost.Name, x.Name, meta.Write))
	if err = c.permit(questions...); err != nil {
		return nil, err
	}
	if claimed, ok := body.Properties.Get(wire091.UserID); ok {
		err = c.user.CheckUserID(string(claimed))
	}
	switch {
	case err != nil:
		return nil, err
	case x.Internal:
		return nil, badRequest("403 ACCESS_REFUSED - cannot publish to internal %s", x)
	case len(payload) > c.Settings.MaxMessageSize:
		return nil, badRequest("message size %d is larger than configured max size %d", len(payload), c.Settings.MaxMessageSize)
	}
	routed, err := c.Engine.Publish(x, publication)
	return object{{"routed", routed}}, err
}

func (c *call) explain(x *meta.Exchange) (any, error) {
	var body struct {
		RoutingKey string `json:"routing_key"`
		Headers    definitions.Table
	}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	var p properties
	p.Set(wire091.Headers, body.Headers)
	publication, err := c.prepare(x, body.RoutingKey, &p, nil)
	if err != nil {
		return nil, err
	}
	if len(publication.Envelope.Keys) > mostExplainedKeys {
		return nil, badRequest("CC and BCC have more than %d keys", mostExplainedKeys)
	}
	way := c.state.Explain(&meta.Router{Dialect: c.Engine.Dialect}, x, &publication.Envelope)
	alternates := objectsOf(way.Alternates, func(_ object, pair [2]string) object { return object{{"source", pair[0]}, {"destination", pair[1]}} })
	return object{{"bindings", objectsOf(way.Bindings, showBinding)}, {"alternates", alternates}, {"queues", orEmpty(way.Queues)}}, nil
}

const mostExplainedKeys = 256

func checkEncoding(encoding string) error {
	if encoding != "auto" && encoding != "base64" {
		return badRequest("Unsupported encoding. Please use auto or base64.")
	}
	return nil
}

func showMessage(m *shard.Copy, encoding string) object {
	body := payload{m.Body, encoding == "auto" && utf8.Valid(m.Body)}
	if encoding = "base64"; body.isText {
		encoding = "string"
	}
	return object{
		{"payload_bytes", m.BodySize}, {"redelivered", m.Redelivered}, {"exchange", m.Exchange}, {"routing_key", m.Key},
		{"message_count", m.Left}, {"properties", showProperties(m.Properties)}, {"payload", body}, {"payload_encoding", encoding},
	}
}

var ackModes = map[string]queue.Outcome{
	"ack_requeue_true": queue.Requeued, "ack_requeue_false": queue.Sent,
	"reject_requeue_true": queue.Requeued, "reject_requeue_false": queue.Rejected,
}

func (c *call) getMessages(q *meta.Queue) (any, error) {
	body := struct {
		AckMode, Encoding string
		Count             definitions.Integer
		Truncate          *definitions.Integer
	}{}
	if err := c.decode(&body, "ackmode", "count", "encoding"); err != nil {
		return nil, err
	}
	outcome, known := ackModes[body.AckMode]
	bodyBytes := math.MaxInt
	if body.Truncate != nil {
		bodyBytes = int(*body.Truncate)
	}
	switch err := cmp.Or(c.permitOn(q, meta.Read), checkEncoding(body.Encoding)); {
	case err != nil:
		return nil, err
	case !known:
		return nil, badRequest("Invalid ackmode value: %s. Valid values are: ack_requeue_true, ack_requeue_false, reject_requeue_true, reject_requeue_false", body.AckMode)
	case body.Count < 0 || bodyBytes < 0:
		return nil, badRequest("count and truncate cannot be negative")
	case body.Count == 0:
		return []object{}, nil
	}
	if err := c.await(c.copies, 1); err != nil {
		return nil, err
	}
	copies, err := c.Engine.Get(q, int(body.Count), bodyBytes, outcome)
	return stream(func(yield func(object) bool) {
		for i := 0; i < len(copies) && yield(showMessage(&copies[i], body.Encoding)); {
			i++
		}
	}), err
}

func (c *call) peekMessages(q *meta.Queue) (any, error) {
	from, fromErr := c.count("from", 0)
	count, countErr := c.count("count", usualPeekCount)
	bodyBytes, truncateErr := c.count("truncate", usualPeekBytes)
	encoding := cmp.Or(c.query.Get("encoding"), "auto")
	if err := cmp.Or(c.permitOn(q, meta.Read), fromErr, countErr, truncateErr, checkEncoding(encoding)); err != nil {
		return nil, err
	}
	if err := c.await(c.copies, 1); err != nil {
		return nil, err
	}
	copies, err := c.Engine.PeekAnywhere(q, from, count, bodyBytes)
	infos, statsErr := c.inspectQueues(q)
	return stream(func(yield func(object) bool) {
		for i := range copies {
			copies[i].Left = max(0, infos[0].stats.Ready-from-i-1)
			if !yield(append(showMessage(&copies[i], encoding), member{"position", from + i})) {
				return
			}
		}
	}), cmp.Or(err, statsErr)
}

// moveMessages needs the rights of a client that consumes from one queue and publishes to the other by name.
func (c *call) moveMessages(from *meta.Queue) (any, error) {
	var body struct {
		Destination string
		Count       *definitions.Integer
	}
	if err := cmp.Or(c.decode(&body, "destination"), c.permitOn(from, meta.Read), c.permit(access.OnExchange(c.vhost.Name, "", meta.Write))); err != nil {
		return nil, err
	}
	to, err := c.vhost.Queue(body.Destination, c.asker())
	infos, statsErr := c.inspectQueues(from)
	switch err = cmp.Or(err, statsErr); {
	case err != nil:
		return nil, err
	case to.Behaviour().Overflow == queue.RejectPublishDeadLetter && to.Behaviour().DeadLetter:
		return nil, badRequest("the destination dead-letters what it refuses, which would double those messages")
	case to == from:
		return nil, badRequest("the destination is the queue itself")
	case body.Count == nil:
		body.Count = new(definitions.Integer(infos[0].stats.Ready))
	case *body.Count < 0:
		return nil, badRequest("count cannot be negative")
	}
	moved := 0
	for more := true; more && moved < int(*body.Count); {
		n, err := c.Engine.Move(from, to, min(int(*body.Count)-moved, movedAtOnce))
		moved, more = moved+n, n > 0
		if err = cmp.Or(err, c.ctx.Err()); err != nil {
			return nil, fmt.Errorf("after moving %d messages: %w", moved, err)
		}
	}
	return object{{"moved", moved}}, nil
}
