package meta

import (
	"bytes"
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
	filterSizeArgument = "x-stream-filter-size-bytes"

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

// A Behaviour is what a queue's arguments and policies come to. It never changes; the queue gets another.
type Behaviour struct {
	queue.Config
	Governance
	// DeadLetters is where dead messages go, if the configuration has DeadLetter.
	DeadLetters DeadLetter
	// AckTimeout is how long a consumer may keep a delivery, or zero for the broker's setting.
	AckTimeout time.Duration
}

// A queueArgument is one that has a meaning. Any other is kept and has none.
type queueArgument struct {
	name   string
	kinds  kinds
	policy precedence
	check  check
	// apply is given a value that has passed the check. It is nil where every
	// value means the same on one node, or with one storage format.
	apply func(b *Behaviour, v field.Value)
}

func number(v field.Value) int64 { n, _ := v.Int(); return n }

var (
	overflows = []string{queue.DropHead: "drop-head", queue.RejectPublish: "reject-publish", queue.RejectPublishDeadLetter: "reject-publish-dlx"}
	locators  = []string{"client-local", "balanced", "random", "least-leaders"}
)

// queueArguments are in the order that RabbitMQ checks them in.
var queueArguments = []queueArgument{
	{"x-expires", classic | quorum, smallerWins, milliseconds(1), func(b *Behaviour, v field.Value) { b.Expires = number(v) }},
	{"x-message-ttl", classic | quorum, smallerWins, milliseconds(0), func(b *Behaviour, v field.Value) { b.TTL = number(v) }},
	{deadLetterArgument, classic | quorum, argumentWins, shortString, func(b *Behaviour, v field.Value) { b.DeadLetter, b.DeadLetters.Exchange = true, plain(v) }},
	{"x-dead-letter-routing-key", classic | quorum, argumentWins, deadLetterKey, func(b *Behaviour, v field.Value) { b.DeadLetters.Key, b.DeadLetters.HasKey = plain(v), true }},
	{"x-dead-letter-strategy", quorum, argumentWins, oneOf(atom("invalid_dlx_strategy"), "at-most-once", "at-least-once"), func(b *Behaviour, v field.Value) { b.DeadLetters.Retry = plain(v) == "at-least-once" }},
	{"x-max-length", classic | quorum, smallerWins, atLeast(0), func(b *Behaviour, v field.Value) { b.MaxLength = number(v) }},
	{"x-max-length-bytes", anyKind, smallerWins, atLeast(0), func(b *Behaviour, v field.Value) { b.MaxBytes = number(v) }},
	// Keeping no messages in memory is within any limit on them.
	{"x-max-in-memory-length", quorum, smallerWins, atLeast(0), func(b *Behaviour, _ field.Value) { b.Lazy = true }},
	{"x-max-in-memory-bytes", quorum, smallerWins, atLeast(0), func(b *Behaviour, _ field.Value) { b.Lazy = true }},
	{"x-max-priority", classic, notInPolicies, priority, func(b *Behaviour, v field.Value) { b.MaxPriority = uint8(max(number(v), 1)) }},
	{"x-overflow", classic | quorum, quorumPolicyWins, oneOf(atom("invalid_overflow"), overflows...), func(b *Behaviour, v field.Value) { b.Overflow = queue.Overflow(slices.Index(overflows, plain(v))) }},
	{"x-queue-mode", classic, argumentWins, oneOf(unsupported("mode"), "default", "lazy"), func(b *Behaviour, v field.Value) { b.Lazy = plain(v) == "lazy" }},
	{"x-queue-version", classic, argumentWins, queueVersion, nil},
	{"x-single-active-consumer", classic | quorum, notInPolicies, boolean, func(b *Behaviour, v field.Value) { b.SingleActiveConsumer = v.IsTrue() }},
	{queueTypeArgument, anyKind, notInPolicies, queueType, nil},
	{"x-quorum-initial-group-size", quorum, notInPolicies, atLeast(1), nil},
	{"x-delivery-limit", quorum, smallerWins, integer, func(b *Behaviour, v field.Value) { b.DeliveryLimit = max(number(v), queue.None) }},
	{"x-max-age", stream, argumentWins, age, func(b *Behaviour, v field.Value) { b.MaxAge, _ = parseAge(plain(v)) }},
	{"x-stream-max-segment-size-bytes", stream, argumentWins, atLeast(0), func(b *Behaviour, v field.Value) { b.SegmentBytes = number(v) }},
	{"x-initial-cluster-size", stream, argumentWins, atLeast(1), nil},
	{"x-queue-master-locator", classic, argumentWins, shortString, nil},
	{"x-queue-leader-locator", anyKind, argumentWins, oneOf(atom("invalid_queue_locator_arg"), locators...), nil},
	{ackTimeoutArgument, anyKind, smallerWins, milliseconds(1), func(b *Behaviour, v field.Value) { b.AckTimeout = time.Duration(number(v)) * time.Millisecond }},
}

// IdleArguments returns those of a queue's arguments that are named as if for the broker, and have no meaning.
func IdleArguments(args field.Table) (idle []string) {
	for name := range args.All() {
		isIt := func(a queueArgument) bool { return a.name == string(name) }
		if bytes.HasPrefix(name, []byte("x-")) && string(name) != filterSizeArgument && !slices.ContainsFunc(queueArguments, isIt) {
			idle = append(idle, string(name))
		}
	}
	return idle
}

var queueType = oneOf(unsupported("type"), kindNames...)

// withQueueType spells out the type of a queue that has the default one.
func withQueueType(args field.Table, fallback string) field.Table {
	kind, given := args.Get(queueTypeArgument)
	if given && (kind.Kind != field.KindString || len(kind.Data) > 0 && string(kind.Data) != "undefined") {
		return args
	}
	return args.AppendWithout(nil, queueTypeArgument).With(queueTypeArgument, field.String(fallback))
}

// checked returns an argument's value, which is the zero Value if it is absent, and an error if it fails the check.
func checked(args field.Table, name string, check check, of string) (field.Value, error) {
	v, given := args.Get(name)
	if given {
		if problem := check(v, args); problem != "" {
			return v, Errorf(PreconditionFailed, "invalid arg '%s' for %s: %s", name, of, problem)
		}
	}
	return v, nil
}

// checkQueue returns the type of a queue whose arguments, which name it, are valid.
func checkQueue(c *DeclareQueue, of string) (queue.Kind, error) {
	name, err := checked(c.Args, queueTypeArgument, queueType, of)
	if err != nil {
		return 0, err
	}
	kind := queue.Kind(slices.Index(kindNames, plain(name)))
	if v, given := c.Args.Get(deadLetterArgument); given && v.Kind != field.KindString {
		return 0, Errorf(PreconditionFailed, "invalid type '%s' for arg '%s' in %s", v.Kind, deadLetterArgument, of)
	}
	var misplaced string
	for _, argument := range queueArguments {
		if _, given := c.Args.Get(argument.name); given && !argument.kinds.has(kind) {
			misplaced = cmp.Or(misplaced, argument.name)
		} else if _, err := checked(c.Args, argument.name, argument.check, of); err != nil {
			return 0, err
		}
	}
	// A filter's size means nothing here, since filters are exact, but it must be one that RabbitMQ takes.
	filterSize, hasFilterSize := c.Args.Get(filterSizeArgument)
	segmentSize, _ := c.Args.Get("x-stream-max-segment-size-bytes")
	switch {
	case misplaced != "":
		err = Errorf(PreconditionFailed, "invalid arg '%s' for %s of queue type %s", misplaced, of, kindModules[kind])
	case kind == queue.Classic:
	case number(segmentSize) > largestSegmentBytes:
		err = Errorf(PreconditionFailed, "Exceeded max value for x-stream-max-segment-size-bytes")
	case kind == queue.Stream && hasFilterSize && (number(filterSize) < 16 || number(filterSize) > 255):
		err = Errorf(PreconditionFailed, "Invalid value for  x-stream-filter-size-bytes")
	case c.ServerNamed:
		err = Errorf(PreconditionFailed, "Cannot declare a server-named queue for type %s", kindModules[kind])
	case c.AutoDelete:
		err = Errorf(PreconditionFailed, "invalid property 'auto-delete' for %s", of)
	case c.Owner != 0:
		err = Errorf(PreconditionFailed, "invalid property 'exclusive-owner' for %s", of)
	case !c.Durable:
		err = Errorf(PreconditionFailed, "invalid property 'non-durable' for %s", of)
	}
	return kind, err
}

func behaviourOf(kind queue.Kind, args field.Table, g Governance) *Behaviour {
	b := Behaviour{Config: queue.Plain, Governance: g}
	if b.Kind = kind; kind == queue.Quorum {
		b.DeliveryLimit = defaultDeliveryLimit
	}
	for i := range queueArguments {
		if a := &queueArguments[i]; a.apply != nil {
			if v, given := g.resolve(a, kind, args); given {
				a.apply(&b, v)
			}
		}
	}
	// As in RabbitMQ, a queue that drops its head cannot also promise to keep it.
	b.DeadLetters.Retry = b.DeadLetters.Retry && b.Overflow != queue.DropHead
	if b == plainBehaviour {
		return &plainBehaviour
	}
	return &b
}

// plainBehaviour is shared by the many queues that have it.
var plainBehaviour = Behaviour{Config: queue.Plain}

func readAckTimeout(args field.Table, of string) (time.Duration, error) {
	v, err := checked(args, ackTimeoutArgument, milliseconds(1), of)
	return time.Duration(number(v)) * time.Millisecond, err
}
