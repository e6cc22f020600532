package meta

import (
	"cmp"
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/queue"
)

const (
	queueTypeArgument  = "x-queue-type"
	deadLetterArgument = "x-dead-letter-exchange"
	ackTimeoutArgument = "x-consumer-timeout"

	defaultDeliveryLimit = 20
	largestSegmentBytes  = 3_000_000_000
)

// kinds is a set of queue types.
type kinds uint8

const (
	classic kinds = 1 << queue.Classic
	quorum  kinds = 1 << queue.Quorum
	stream  kinds = 1 << queue.Stream
	anyKind       = classic | quorum | stream
)

func (k kinds) has(kind queue.Kind) bool { return k&(1<<kind) != 0 }

var (
	kindNames   = []string{queue.Classic: "classic", queue.Quorum: "quorum", queue.Stream: "stream"}
	kindModules = []string{queue.Classic: "rabbit_classic_queue", queue.Quorum: "rabbit_quorum_queue", queue.Stream: "rabbit_stream_queue"}
)

// A behaviour is what a queue's arguments come to.
type behaviour struct {
	queue.Config
	deadLetter DeadLetter
	ackTimeout time.Duration
}

// A queueArgument is one that has a meaning. Any other is kept and has none.
type queueArgument struct {
	name  string
	kinds kinds
	check check
	// apply is given a value that has passed the check. It is nil where every
	// value means the same on one node, or with one storage format.
	apply func(b *behaviour, v field.Value)
}

func number(v field.Value) int64 { n, _ := v.Int(); return n }

var (
	overflows = []string{queue.DropHead: "drop-head", queue.RejectPublish: "reject-publish", queue.RejectPublishDeadLetter: "reject-publish-dlx"}
	locators  = []string{"client-local", "balanced", "random", "least-leaders"}
)

// queueArguments are in the order that RabbitMQ checks them in.
var queueArguments = []queueArgument{
	{"x-expires", classic | quorum, milliseconds(1), func(b *behaviour, v field.Value) { b.Expires = number(v) }},
	{"x-message-ttl", classic | quorum, milliseconds(0), func(b *behaviour, v field.Value) { b.TTL = number(v) }},
	{deadLetterArgument, classic | quorum, shortString, func(b *behaviour, v field.Value) { b.DeadLetter, b.deadLetter.Exchange = true, plain(v) }},
	{"x-dead-letter-routing-key", classic | quorum, deadLetterKey, func(b *behaviour, v field.Value) { b.deadLetter.Key, b.deadLetter.HasKey = plain(v), true }},
	{"x-dead-letter-strategy", quorum, oneOf(atom("invalid_dlx_strategy"), "at-most-once", "at-least-once"), func(b *behaviour, v field.Value) { b.deadLetter.Retry = plain(v) == "at-least-once" }},
	{"x-max-length", classic | quorum, atLeast(0), func(b *behaviour, v field.Value) { b.MaxLength = number(v) }},
	{"x-max-length-bytes", anyKind, atLeast(0), func(b *behaviour, v field.Value) { b.MaxBytes = number(v) }},
	// Keeping no messages in memory is within any limit on them.
	{"x-max-in-memory-length", quorum, atLeast(0), func(b *behaviour, _ field.Value) { b.Lazy = true }},
	{"x-max-in-memory-bytes", quorum, atLeast(0), func(b *behaviour, _ field.Value) { b.Lazy = true }},
	{"x-max-priority", classic, priority, func(b *behaviour, v field.Value) { b.MaxPriority = uint8(max(number(v), 1)) }},
	{"x-overflow", classic | quorum, oneOf(atom("invalid_overflow"), overflows...), func(b *behaviour, v field.Value) { b.Overflow = queue.Overflow(slices.Index(overflows, plain(v))) }},
	{"x-queue-mode", classic, oneOf(unsupported("mode"), "default", "lazy"), func(b *behaviour, v field.Value) { b.Lazy = plain(v) == "lazy" }},
	{"x-queue-version", classic, queueVersion, nil},
	{"x-single-active-consumer", classic | quorum, boolean, func(b *behaviour, v field.Value) { b.SingleActiveConsumer = v.IsTrue() }},
	{queueTypeArgument, anyKind, queueType, nil},
	{"x-quorum-initial-group-size", quorum, atLeast(1), nil},
	{"x-delivery-limit", quorum, integer, func(b *behaviour, v field.Value) { b.DeliveryLimit = max(number(v), queue.None) }},
	{"x-max-age", stream, age, func(b *behaviour, v field.Value) { b.MaxAge, _ = parseAge(plain(v)) }},
	{"x-stream-max-segment-size-bytes", stream, atLeast(0), func(b *behaviour, v field.Value) { b.SegmentBytes = number(v) }},
	{"x-initial-cluster-size", stream, atLeast(1), nil},
	{"x-queue-master-locator", classic, shortString, nil},
	{"x-queue-leader-locator", anyKind, oneOf(atom("invalid_queue_locator_arg"), locators...), nil},
}

var queueType = oneOf(unsupported("type"), kindNames...)

// withQueueType spells out the type of a queue that has the default one.
func withQueueType(args field.Table) field.Table {
	kind, given := args.Get(queueTypeArgument)
	if given && (kind.Kind != field.KindString || len(kind.Data) > 0 && string(kind.Data) != "undefined") {
		return args
	}
	return args.AppendWithout(nil, queueTypeArgument).With(queueTypeArgument, field.String("classic"))
}

// checked returns an argument's value, if it is given and passes the check.
func checked(args field.Table, name string, check check, of string) (v field.Value, given bool, err error) {
	if v, given = args.Get(name); given {
		if problem := check(v, args); problem != "" {
			return v, false, Errorf(PreconditionFailed, "invalid arg '%s' for %s: %s", name, of, problem)
		}
	}
	return v, given, nil
}

func readQueueArguments(c *DeclareQueue, of string) (*behaviour, error) {
	args, b := withQueueType(c.Args), &behaviour{Config: queue.Plain}
	kind, _, err := checked(args, queueTypeArgument, queueType, of)
	if err != nil {
		return nil, err
	}
	if b.Kind = queue.Kind(slices.Index(kindNames, plain(kind))); b.Kind == queue.Quorum {
		b.DeliveryLimit = defaultDeliveryLimit
	}
	if v, given := args.Get(deadLetterArgument); given && v.Kind != field.KindString {
		return nil, Errorf(PreconditionFailed, "invalid type '%s' for arg '%s' in %s", v.Kind, deadLetterArgument, of)
	}
	var misplaced string
	for _, argument := range queueArguments {
		if _, given := args.Get(argument.name); given && !argument.kinds.has(b.Kind) {
			misplaced = cmp.Or(misplaced, argument.name)
			continue
		}
		v, given, err := checked(args, argument.name, argument.check, of)
		if err != nil {
			return nil, err
		}
		if given && argument.apply != nil {
			argument.apply(b, v)
		}
	}
	if misplaced != "" {
		return nil, Errorf(PreconditionFailed, "invalid arg '%s' for %s of queue type %s", misplaced, of, kindModules[b.Kind])
	}
	if b.ackTimeout, err = readAckTimeout(args, of); err != nil || b.Kind == queue.Classic {
		return b, err
	}
	// As in RabbitMQ, a queue that drops its head cannot also promise to keep it.
	b.deadLetter.Retry = b.deadLetter.Retry && b.Overflow != queue.DropHead
	// A filter's size means nothing here, since filters are exact, but it must be one that RabbitMQ takes.
	filterSize, hasFilterSize := args.Get("x-stream-filter-size-bytes")
	switch {
	case b.SegmentBytes > largestSegmentBytes:
		return nil, Errorf(PreconditionFailed, "Exceeded max value for x-stream-max-segment-size-bytes")
	case b.Kind == queue.Stream && hasFilterSize && (number(filterSize) < 16 || number(filterSize) > 255):
		return nil, Errorf(PreconditionFailed, "Invalid value for  x-stream-filter-size-bytes")
	case c.ServerNamed:
		return nil, Errorf(PreconditionFailed, "Cannot declare a server-named queue for type %s", kindModules[b.Kind])
	case c.AutoDelete:
		return nil, Errorf(PreconditionFailed, "invalid property 'auto-delete' for %s", of)
	case c.Owner != 0:
		return nil, Errorf(PreconditionFailed, "invalid property 'exclusive-owner' for %s", of)
	case !c.Durable:
		return nil, Errorf(PreconditionFailed, "invalid property 'non-durable' for %s", of)
	}
	return b, nil
}

func readAckTimeout(args field.Table, of string) (time.Duration, error) {
	v, _, err := checked(args, ackTimeoutArgument, milliseconds(1), of)
	return time.Duration(number(v)) * time.Millisecond, err
}
