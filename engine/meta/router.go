package meta

import (
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/queue"
	"github.com/lepusmq/lepus/engine/route"
)

// These bound what a message's further keys may cost together, since each may match every binding, or nearly.
const (
	mostMatches  = 1 << 20
	mostKeySteps = 1 << 24
	// A topic's work grows with the words of a key, and one in a header can have any number.
	longestTopicKey = 1024
)

// These refuse a message that would keep its core from all else.
var (
	errTooManyMatches = Errorf(PreconditionFailed, "the keys in CC and BCC match more than %d bindings", mostMatches)
	errTooManySteps   = Errorf(PreconditionFailed, "matching the keys in CC and BCC takes more than %d steps", mostKeySteps)
	errKeyTooLong     = Errorf(PreconditionFailed, "a key in CC or BCC for a topic exchange is longer than %d bytes", longestTopicKey)
)

// An Envelope is what a message is routed by.
type Envelope struct {
	// Keys are the routing key, and then any others.
	Keys       [][]byte
	Headers    field.Table
	Properties []byte
	// Accepted says that it is too late to refuse the message. It then goes without any further key
	// that is too long, or past the limit of steps.
	Accepted bool
	// Again says that it is as when it was last routed, and that the answer then still holds.
	Again bool
}

// A Router finds the queues that a message goes to. Each core has its own, and
// it allocates only to grow.
type Router struct {
	Dialect message.Dialect

	scratch        route.Scratch[*node]
	property       []byte
	matched        []*node
	matches, steps int // of the further keys
	excess         error
	oneKey         bool
	exchanges      []*Exchange
	queues         []*Queue
	seen           route.Seen
}

// Route returns, each once, the queues that x and the exchanges behind it lead
// to. The slice is valid until the next call.
func (r *Router) Route(x *Exchange, e *Envelope) ([]*Queue, error) {
	r.queues, r.exchanges, r.matches, r.steps, r.excess = r.queues[:0], r.exchanges[:0], 0, 0, nil
	r.oneKey = len(e.Keys) == 1
	r.seen.Reset()
	r.visit(x, e)
	if len(r.exchanges) > 0 {
		// A binding may be added between two tables, so across tables every queue is noted.
		for _, q := range r.queues {
			r.seen.Add(q.id)
		}
		r.oneKey = false
		// The first exchange is not in the set, since most routes never come back to it.
		for i := 0; i < len(r.exchanges); i++ {
			if next := r.exchanges[i]; next != x {
				r.visit(next, e)
			}
		}
		clear(r.exchanges)
	}
	if r.excess != nil && !e.Accepted {
		return nil, r.excess
	}
	return r.queues, nil
}

func (r *Router) visit(x *Exchange, e *Envelope) {
	if x.delay != nil && queue.DelayOf(e.Headers) > 0 {
		r.reach(&x.delay.node)
		return
	}
	if x.downstream != nil && !x.downstream.Admits(e.Headers) {
		return
	}
	key := e.Keys[0]
	if len(x.hashHeader)+len(x.hashProperty) > 0 {
		key = r.hashed(x, e)
	}
	found := r.match(x, key, e.Headers) > 0
	if len(e.Keys) > 1 && (x.routing == "direct" || x.routing == "topic") {
		found = r.matchFurther(x, e) || found
	}
	if !found {
		if alternate := x.alternateExchange(); alternate != nil {
			r.reach(&alternate.node)
		}
	}
}

// matchFurther reaches what the keys after the first lead to, and reports whether that was anything.
func (r *Router) matchFurther(x *Exchange, e *Envelope) (found bool) {
	for _, key := range e.Keys[1:] {
		if r.steps > mostKeySteps || r.excess != nil && !e.Accepted {
			break
		}
		if x.routing == "topic" && len(key) > longestTopicKey {
			r.excess = errKeyTooLong
			continue
		}
		r.scratch.Steps = 0
		n := r.match(x, key, e.Headers)
		found, r.matches, r.steps = found || n > 0, r.matches+n, r.steps+r.scratch.Steps
		if r.matches > mostMatches {
			r.excess = errTooManyMatches
		} else if r.steps > mostKeySteps {
			r.excess = errTooManySteps
		}
	}
	return found
}

// hashed returns what a consistent-hash exchange hashes in place of the routing key.
func (r *Router) hashed(x *Exchange, e *Envelope) []byte {
	if x.hashProperty != "" {
		r.property = r.Dialect.AppendProperty(r.property[:0], e.Properties, x.hashProperty)
		return r.property
	}
	value, _ := e.Headers.Get(x.hashHeader)
	return value.Data
}

// match reaches what one key leads to, and returns how many bindings that was.
func (r *Router) match(x *Exchange, key []byte, headers field.Table) int {
	if x.Name == "" {
		q, ok := x.vhost.queues.Get(key)
		if !ok {
			return 0
		}
		r.reach(&q.node)
		return 1
	}
	r.matched = x.table.Match(r.matched[:0], key, headers, &r.scratch)
	for _, n := range r.matched {
		if r.oneKey && n.queue != nil && (len(r.matched) == 1 || !n.manyWays.Load()) {
			r.queues = append(r.queues, n.queue)
		} else {
			r.reach(n)
		}
	}
	return len(r.matched)
}

func (r *Router) reach(n *node) {
	switch {
	case !r.seen.Add(n.id):
	case n.queue != nil:
		r.queues = append(r.queues, n.queue)
	default:
		r.exchanges = append(r.exchanges, n.exchange)
	}
}
