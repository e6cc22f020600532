package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire091"
)

// A feature is how a workload departs from a plain flow. The zero value does not.
type feature struct {
	exchange     string // the type to declare, in place of the workload's
	over         string // the workload's type of exchange, if not direct
	exchangeArgs field.Table
	queueArgs    field.Table
	consumerArgs []field.Table // of the first consumers

	// classes is how many kinds of message a publisher sends in turn, where the
	// broker may let one kind overtake another, or chooses the queue for each.
	classes int
	// mark gives a message the properties of its class.
	mark func(w Workload, class int, p *wire091.Properties)

	death        string // the reason for which the publishers' queue dead-letters every message
	delayed      bool
	hashed       bool
	standby      bool // only the first consumer may get messages
	quorum       bool
	stream       bool
	transactions bool

	get     bool     // consumers ask for each message
	rpc     bool     // the consumer answers each message
	paired  bool     // each queue's messages are published on a connection of their own
	posted  bool     // publishers use the HTTP API
	rebinds bool     // bindings change meanwhile
	wide    bool     // messages have many headers, and a binding takes any of many
	chain   []string // the types of the exchanges that a message passes before the workload's own
}

func argument(name string, v field.Value) field.Table { return field.Table(nil).With(name, v) }

const (
	// neverMillis is an expiry that no message in a run reaches.
	neverMillis = 24 * 3600 * 1000
	priorities  = 4
	delays      = 1024
	hashKeys    = 1024
)

var features = map[string]feature{
	"dead-letter-reject":   {death: "rejected"},
	"dead-letter-expiry":   {death: "expired", queueArgs: argument("x-message-ttl", field.Int(1))},
	"dead-letter-overflow": {death: "maxlen", queueArgs: argument("x-max-length", field.Int(0))},
	"message-ttl":          {queueArgs: argument("x-message-ttl", field.Int(neverMillis))},
	"expiration": {mark: func(_ Workload, _ int, p *wire091.Properties) {
		p.Set(wire091.Expiration, []byte(strconv.Itoa(neverMillis)))
	}},
	"max-length": {queueArgs: argument("x-max-length", field.Int(2*mostWindow))},
	"priority": {queueArgs: argument("x-max-priority", field.Int(10)), classes: priorities,
		mark: func(_ Workload, class int, p *wire091.Properties) { p.Set(wire091.Priority, []byte{byte(1 + 3*class)}) }},
	"delay":             delayFeature(1),
	"delay-random":      delayFeature(delays),
	"consumer-priority": {consumerArgs: []field.Table{argument("x-priority", field.Int(10))}},
	"single-active":     {queueArgs: argument("x-single-active-consumer", field.Bool(true)), standby: true},
	"transactions":      {transactions: true},
	"consistent-hash":   {exchange: "x-consistent-hash", classes: hashKeys, hashed: true},
	"quorum":            {queueArgs: argument("x-queue-type", field.String("quorum")), quorum: true},
	"stream": {queueArgs: argument("x-queue-type", field.String("stream")).With("x-max-length-bytes", field.Int(2<<30)),
		consumerArgs: []field.Table{argument("x-stream-offset", field.String("first"))}, stream: true},
	"lazy": {queueArgs: argument("x-queue-mode", field.String("lazy"))},

	"get":         {get: true},
	"rpc":         {rpc: true, mark: func(_ Workload, _ int, p *wire091.Properties) { p.Set(wire091.ReplyTo, []byte(directReplyTo)) }},
	"paired":      {paired: true},
	"http":        {posted: true},
	"rebinding":   {over: "topic", rebinds: true},
	"headers-any": {over: "headers", wide: true},
	"chain":       {chain: []string{"topic", "fanout", "topic"}},
}

func delayFeature(classes int) feature {
	return feature{
		exchange: "x-delayed-message", exchangeArgs: argument("x-delayed-type", field.String("direct")),
		classes: classes, delayed: true,
		mark: func(w Workload, class int, p *wire091.Properties) {
			p.Set(wire091.Headers, argument("x-delay", field.Int(delayOf(class, w.Delay).Milliseconds())))
		},
	}
}

// delayOf gives class 0 the longest delay, and each other a random number of milliseconds up to that.
func delayOf(class int, longest time.Duration) time.Duration {
	if class == 0 {
		return longest
	}
	return time.Duration(1+rand.New(rand.NewPCG(3, uint64(class))).Int64N(longest.Milliseconds())) * time.Millisecond
}

func (w Workload) feature() feature { return features[w.Feature] }

// featureWorkloads lists each plain flow, followed by the workloads that add a feature to it.
func featureWorkloads() (all []Workload) {
	group := func(plain Workload, variants ...Workload) {
		plain = plain.withDefaults()
		all = append(all, plain)
		for _, v := range variants {
			w := plain
			w.Name, w.Baseline, w.Feature, w.Delay = cmp.Or(v.Name, v.Feature), plain.Name, v.Feature, v.Delay
			w.Confirms = w.Confirms && !w.feature().transactions
			if w.feature().death == "rejected" {
				w.Queues, w.Consumers = 2, 2
			}
			all = append(all, w)
		}
	}
	with := func(feature string) Workload { return Workload{Feature: feature} }
	group(Workload{Name: "plain", Size: 200, Confirms: true, Acks: true},
		with("dead-letter-expiry"), with("dead-letter-overflow"),
		Workload{Feature: "delay", Delay: 10 * time.Millisecond},
		Workload{Feature: "delay-random", Delay: 20 * time.Millisecond})
	// A prefetch below the window makes messages wait in the queue, where these features do their work.
	group(Workload{Name: "plain-acks", Size: 16, Acks: true, Prefetch: 1000},
		with("dead-letter-reject"), with("message-ttl"), with("expiration"), with("max-length"), with("priority"), with("lazy"))
	group(Workload{Name: "plain-competing", Size: 16, Acks: true, Prefetch: 1000, Consumers: 2},
		with("consumer-priority"), with("single-active"))
	group(Workload{Name: "plain-confirms", Size: 16, Acks: true, Confirms: true, Window: 1000}, with("transactions"))
	group(Workload{Name: "plain-spread", Size: 16, Queues: 8}, with("consistent-hash"))
	group(Workload{Name: "plain-durable", Size: 200, Acks: true, Prefetch: 1000, Confirms: true, Persistent: true},
		with("quorum"), with("stream"))
	group(Workload{Name: "plain-paced", Size: 16, Rate: 100_000},
		Workload{Name: "delay-paced", Feature: "delay", Delay: 500 * time.Millisecond},
		Workload{Name: "delay-random-paced", Feature: "delay-random", Delay: 500 * time.Millisecond})
	return all
}

// validateFeature refuses loads under which a feature would not be used, or could not be checked.
func (w Workload) validateFeature() error {
	f, known := features[w.Feature]
	rejects, queues := f.death == "rejected", 1
	if rejects {
		queues = 2
	}
	switch {
	case w.Feature != "" && !known:
		return fmt.Errorf("unknown feature %q", w.Feature)
	case !f.delayed && w.Delay != 0:
		return errors.New("--delay applies only to the delay workloads")
	case !known:
		return nil
	case w.Exchange != cmp.Or(f.over, "direct"):
		return errors.New("--exchange does not apply to a workload with a feature")
	case (f.death != "" || f.rpc || f.posted || f.classes > 0 && !f.hashed) && w.Queues != queues:
		return fmt.Errorf("--queues must be %d", queues)
	case (f.classes > 0 || f.stream) && w.Consumers > w.Queues:
		return errors.New("--consumers must not exceed --queues")
	case f.get && (w.Consumers < w.Queues || w.Prefetch > 0):
		return errors.New("it needs a consumer for each queue, and takes no --prefetch")
	case (f.rpc || f.paired) && (w.Publishers > 1 || w.Confirms):
		return errors.New("it takes neither --publishers nor --confirms")
	case (f.paired || f.posted || f.transactions) && w.Batch > 0:
		return errors.New("--batch does not apply")
	case f.posted && w.Size <= idSize:
		return fmt.Errorf("--size must be above %d", idSize)
	case (f.stream || f.rpc) && w.Consumers > 1:
		return errors.New("--consumers must be 1")
	case (f.standby || w.Feature == "consumer-priority") && (w.Queues > 1 || w.Consumers < 2):
		return errors.New("it needs one queue and at least two consumers")
	case rejects && !w.Acks:
		return errors.New("it rejects deliveries, so it needs --acks")
	case f.stream && w.Prefetch == 0:
		return errors.New("a stream needs --acks and --prefetch")
	case (f.stream || f.quorum) && !w.Persistent:
		return errors.New("this type of queue is always durable, so it needs --persistent")
	case f.transactions && w.Confirms:
		return errors.New("a channel cannot have both transactions and --confirms")
	case f.delayed && (w.Delay < time.Millisecond || w.Delay > time.Hour || w.Delay%time.Millisecond != 0):
		return errors.New("--delay must be whole milliseconds, from 1ms to 1h")
	case float64(w.Rate)*w.Delay.Seconds() > mostPending:
		return fmt.Errorf("--rate times --delay must not exceed %d messages", mostPending)
	}
	return nil
}
