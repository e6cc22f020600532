package bridge

import (
	"math"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/meta"
)

// The protocols of a shovel's ends. RabbitMQ has "local" for speed; here any URI without a host is that.
const (
	amqp091Protocol = "amqp091"
	amqp10Protocol  = "amqp10"
	localProtocol   = "local"
)

// queueLength is a delete-after of as many as the queue has at the start.
const queueLength = -2

// readShovel reads the keys of a dynamic shovel, in which those of a static one are also put.
func readShovel(k *keys, s *shovel, predeclared bool) *definition {
	d := &definition{course: course{acks: k.ackMode(), delay: k.delay(), task: s}, clear: s.clear}
	d.from, d.to = readSide(k, "source", "src"), readSide(k, "destination", "dest")
	s.course, d.Protection = &d.course, readProtection(k)
	if s.readConsumer(k); d.from.Protocol == amqp10Protocol {
		s.readSource10(k)
	} else {
		s.readSource(k, predeclared)
	}
	if d.to.Protocol == amqp10Protocol {
		s.readDestination10(k)
	} else {
		s.readDestination(k, predeclared)
	}
	if s.deleteAfter >= 0 && d.acks == noAck {
		k.failf("Cannot specify 'no-ack' and numerical 'delete-after'")
	} else if s.deleteAfter == queueLength && d.acks == noAck {
		d.acks = onPublish // or what arrives beyond the count would be lost
	}
	d.asset = s.asset(d)
	return d
}

func readSide(k *keys, role, prefix string) side {
	s, usualVHost := side{role: role}, "/"
	if s.Protocol = k.choice(prefix+"-protocol", amqp091Protocol, amqp10Protocol, localProtocol); s.Protocol == amqp10Protocol {
		usualVHost = ""
	}
	s.endpoints = k.endpoints(prefix+"-uri", usualVHost)
	for _, at := range s.endpoints {
		switch s.Protocol {
		case localProtocol:
			at.address = "" // as in RabbitMQ, whatever its host
		case amqp10Protocol:
			if err := at.read10(); err != nil {
				k.failf("%s-uri is not a valid URI: %w", prefix, err)
			}
		}
	}
	return s
}

func (s *shovel) readConsumer(k *keys) {
	s.consumerArgs = k.object("src-consumer-args")
	s.prefetch = int(k.number(usualPrefetch, math.MaxUint16, "src-prefetch-count", "prefetch-count"))
	switch name, v, given := k.value("src-delete-after", "delete-after"); {
	case !given || v.Kind == field.KindString && string(v.Data) == "never":
		s.deleteAfter = endless
	case v.Kind == field.KindString && string(v.Data) == "queue-length":
		s.deleteAfter = queueLength
	default:
		n, whole := v.Int()
		if s.deleteAfter = n; !whole || n < 0 {
			k.failf(`%s should be a number greater than or equal to 0, "never" or "queue-length"`, name)
		}
	}
}

func (s *shovel) readSource(k *keys, predeclared bool) {
	from := &s.from
	var hasQueue bool
	from.Queue, hasQueue = k.text("src-queue")
	from.Exchange, s.fromExchange = k.text("src-exchange")
	from.Key, _ = k.text("src-exchange-key")
	s.queueArgs = k.object("src-queue-args")
	predeclared = k.flag(predeclared, "src-predeclared")
	switch {
	case hasQueue && s.fromExchange:
		k.failf("Cannot specify 'src-exchange' and 'src-queue'")
	case s.fromExchange:
		s.way = s.way.With("src-exchange", field.String(from.Exchange)).With("src-exchange-key", field.String(from.Key))
	case !hasQueue:
		k.failf("Must specify 'src-exchange' or 'src-queue'")
	case s.kind == DynamicShovel:
		s.way = s.way.With("src-queue", field.String(from.Queue))
		s.sourceNeeds = []declaration{needQueue(k, "src-queue", from.Queue, s.queueArgs, predeclared)}
	}
}

func (s *shovel) readDestination(k *keys, predeclared bool) {
	to := &s.to
	var hasQueue, hasExchange, hasKey bool
	to.Queue, hasQueue = k.text("dest-queue")
	to.Exchange, hasExchange = k.text("dest-exchange")
	to.Key, hasKey = k.text("dest-exchange-key")
	args, predeclared := k.object("dest-queue-args"), k.flag(predeclared, "dest-predeclared")
	note := func(name, value string, given bool) []byte {
		if !given {
			return nil
		} else if s.kind == DynamicShovel {
			s.way = s.way.With(name, field.String(value))
		}
		return append([]byte{}, value...)
	}
	s.exchange, s.key = note("dest-exchange", to.Exchange, hasExchange), note("dest-exchange-key", to.Key, hasKey)
	if hasQueue {
		s.exchange, s.key = []byte{}, note("dest-queue", to.Queue, true)
		s.destinationNeeds = []declaration{needQueue(k, "dest-queue", to.Queue, args, predeclared)}
	}
	if hasQueue && hasExchange {
		k.failf("Cannot specify 'dest-exchange' and 'dest-queue'")
	}
	s.addsWay = k.flag(false, "dest-add-forward-headers", "add-forward-headers")
	s.addsTime = k.flag(false, "dest-add-timestamp-header", "add-timestamp-header")
	named := k.object("dest-publish-properties", "publish-properties")
	if err := s.imposed.SetNamed(named); err != nil {
		k.failf("dest-publish-properties: %w", err)
	}
	for property := range wire091.Property(len(wire091.PropertyNames)) {
		if _, has := s.imposed.Get(property); has {
			s.imposes = append(s.imposes, property)
		}
	}
}

// A declaration is a step of getting an end ready. It has the name of the last queue that was declared.
type declaration func(b broker, lastQueue *string) error

// needQueue declares a queue as durable, unless it exists in any form or is to be predeclared.
func needQueue(k *keys, key, name string, args field.Table, predeclared bool) declaration {
	if name == "" {
		k.failf("%s should not be empty", key)
	}
	return func(b broker, _ *string) error {
		if predeclared {
			_, err := b.inspectQueue(name)
			return err
		}
		return ensureQueue(b, meta.QueueSpec{Name: name, Durable: true, Args: args})
	}
}

func ensureQueue(b broker, spec meta.QueueSpec) error {
	_, err := b.inspectQueue(spec.Name)
	if meta.Refused(err, meta.NotFound) {
		_, err = b.declareQueue(spec)
	}
	return err
}

func declareAll(b broker, needs []declaration) (lastQueue string, err error) {
	for _, declare := range needs {
		if err = declare(b, &lastQueue); err != nil {
			break
		}
	}
	return lastQueue, err
}
