package meta

import (
	"fmt"
	"slices"

	"github.com/lepusmq/lepus/codec/field"
)

const queueTypeArgument = "x-queue-type"

// An argument is one that RabbitMQ gives a meaning to. Any other is kept and has none.
type argument struct {
	name string
	// check says, in RabbitMQ's words, what is wrong with a value.
	check func(field.Value) (problem string)
	// honoured lists the values that lepus acts on. The rest are refused, so
	// that no client counts on a feature that is not there.
	honoured []string
}

var queueArguments = []argument{
	{"x-expires", atLeast(1), nil},
	{"x-message-ttl", atLeast(0), nil},
	{"x-dead-letter-exchange", anyString, nil},
	{"x-dead-letter-routing-key", anyString, nil},
	{"x-max-length", atLeast(0), nil},
	{"x-max-length-bytes", atLeast(0), nil},
	{"x-max-priority", atLeast(0), []string{"0"}},
	{"x-overflow", oneOf("invalid_overflow", "drop-head", "reject-publish", "reject-publish-dlx"), nil},
	{"x-queue-mode", oneOf("invalid_queue_mode", "default", "lazy"), []string{"default"}},
	{"x-queue-version", atLeast(1), []string{"1", "2"}},
	{"x-single-active-consumer", boolean, []string{"false"}},
	{queueTypeArgument, queueType, []string{"classic"}},
	// With one node, every locator chooses it.
	{"x-queue-master-locator", oneOf("invalid_queue_locator_arg", locators...), locators},
	{"x-queue-leader-locator", oneOf("invalid_queue_locator_arg", locators...), locators},
}

var locators = []string{"client-local", "balanced", "random", "least-leaders", "min-masters"}

// otherTypesArguments belong to quorum queues and streams.
var otherTypesArguments = []string{
	"x-delivery-limit", "x-dead-letter-strategy", "x-max-in-memory-length", "x-max-in-memory-bytes",
	"x-quorum-initial-group-size", "x-quorum-target-group-size", "x-max-age", "x-initial-cluster-size",
	"x-stream-max-segment-size-bytes", "x-stream-filter-size-bytes",
}

var consumerArguments = []argument{
	{"x-priority", integer, []string{"0"}},
}

func unacceptable(v field.Value) string { return fmt.Sprintf("{unacceptable_type,%s}", v.Kind) }

func integer(v field.Value) string {
	if _, ok := v.Int(); !ok {
		return fmt.Sprintf(`"expected integer, got %s"`, v.Kind)
	}
	return ""
}

func atLeast(least int64) func(field.Value) string {
	return func(v field.Value) string {
		switch n, ok := v.Int(); {
		case !ok:
			return integer(v)
		case n < 0:
			return fmt.Sprintf("{value_negative,%d}", n)
		case n < least:
			return fmt.Sprintf("{value_zero,%d}", n)
		}
		return ""
	}
}

func boolean(v field.Value) string {
	if v.Kind != field.KindBool {
		return unacceptable(v)
	}
	return ""
}

func anyString(v field.Value) string {
	if v.Kind != field.KindString {
		return unacceptable(v)
	}
	return ""
}

func oneOf(problem string, choices ...string) func(field.Value) string {
	return func(v field.Value) string {
		if v.Kind == field.KindString && !slices.Contains(choices, string(v.Data)) {
			return problem
		}
		return anyString(v)
	}
}

func queueType(v field.Value) string {
	return oneOf(fmt.Sprintf(`"unsupported queue type '%s'"`, v.Data), "classic", "quorum", "stream")(v)
}

// withQueueType spells out the type of a queue that has the default one.
func withQueueType(args field.Table) field.Table {
	kind, given := args.Get(queueTypeArgument)
	if given && (kind.Kind != field.KindString || len(kind.Data) > 0 && string(kind.Data) != "undefined") {
		return args
	}
	return args.AppendWithout(nil, queueTypeArgument).With(queueTypeArgument, field.String("classic"))
}

func checkArguments(known []argument, args field.Table, of string) error {
	var unsupported error
	for _, argument := range known {
		v, given := args.Get(argument.name)
		if !given {
			continue
		}
		if problem := argument.check(v); problem != "" {
			return Errorf(PreconditionFailed, "invalid arg '%s' for %s: %s", argument.name, of, problem)
		}
		if unsupported == nil && !slices.Contains(argument.honoured, plain(v)) {
			unsupported = Errorf(NotImplemented, "lepus does not support arg '%s' = '%s' for %s", argument.name, plain(v), of)
		}
	}
	return unsupported
}

func checkQueueArguments(args field.Table, of string) error {
	if err := checkArguments(queueArguments, withQueueType(args), of); err != nil {
		return err
	}
	for _, name := range otherTypesArguments {
		if _, given := args.Get(name); given {
			return Errorf(PreconditionFailed, "invalid arg '%s' for %s of queue type rabbit_classic_queue", name, of)
		}
	}
	return nil
}

// CheckConsumerArguments reports whether a consumer of q may have these arguments.
func (q *Queue) CheckConsumerArguments(args field.Table) error {
	if len(args) == 0 {
		return nil
	}
	return checkArguments(consumerArguments, args, q.String())
}
