package bench

import (
	"cmp"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
)

// A route is a routing key with headers, or a binding key with arguments.
type route struct {
	key   string
	table field.Table
	// starred is a topic pattern with a * for each word that a # stands for.
	starred string
}

// withoutHash returns a binding key that matches the same messages, for protocols whose # cannot come first or in the middle.
func (r route) withoutHash() string { return cmp.Or(r.starred, r.key) }

// A routing is a workload's bindings and the routes of its messages. Entry i of
// either belongs to queue i modulo the number of queues, except that a fanout
// has one route for all, and a feature may have one for each class of message.
// The routes for each lane of the script number a power of two.
type routing struct{ bindings, routes []route }

func newRouting(w Workload) (r routing) {
	switch f := w.feature(); {
	case f.death != "":
		return routing{[]route{{key: deadKey}, {key: liveKey}}, []route{{key: liveKey}}}
	case f.hashed:
		for key := range f.classes {
			r.routes = append(r.routes, route{key: "key-" + strconv.Itoa(key)})
		}
		return routing{slices.Repeat([]route{{key: "1"}}, w.Queues), r.routes}
	case f.wide:
		return wideRouting(w)
	case f.classes > 0:
		return routing{[]route{{key: liveKey}}, slices.Repeat([]route{{key: liveKey}}, f.classes)}
	}
	switch w.Exchange {
	case "topic":
		return matchedRouting(w, topicShapes, event.pattern, event.routingKey)
	case "headers":
		return matchedRouting(w, headersShapes, event.arguments, event.headers)
	case "fanout":
		return routing{make([]route, w.Queues), make([]route, 1)}
	}
	for queue := range w.Queues {
		r.bindings = append(r.bindings, route{key: strconv.Itoa(queue)})
	}
	return routing{r.bindings, r.bindings}
}

// An event is what a topic or headers message is about, attribute by attribute.
// Regions, services and actions are common to all queues. Each account and each
// device belongs to one queue, and every binding requires one of the two. So a
// message passes partial matches for many queues, and ends in exactly one.
type event [5]string

// attributeLetters are how a shape refers to an event's attributes.
const attributeLetters = "RASDE"

var (
	attributeNames = event{"region", "account", "service", "device", "action"}

	regions  = strings.Fields("us eu uk ca br in jp au")
	services = strings.Fields("orders billing search mail auth stock cart ship media chat audit geo")
	actions  = strings.Fields("created updated deleted failed started stopped viewed expired")

	topicShapes   = []string{"R.A.#", "*.A.S.*.*.*", "*.A.#.E.*", "#.A.S.#", "R.*.S.D.#", "*.*.S.D.*.*", "#.D.E.*", "R.A.S.D.E.*"}
	headersShapes = []string{"all RA", "all ASE", "all SDE", "all RASD", "any AD"}
)

// serialMark stands in a route for the word that differs in every message.
const serialMark = "????????"

// matchedRouting makes distinct bindings of random shapes, and routes that each satisfy at least one of them.
func matchedRouting(w Workload, shapes []string, bind func(event, string) route, publish func(event) route) (r routing) {
	random := rand.New(rand.NewPCG(1, 2)) // every broker gets the same
	perQueue := w.Bindings / w.Queues
	pick := func(from []string) string { return from[random.IntN(len(from))] }
	newEvent := func(queue int) event {
		owned := func() string { return strconv.Itoa(random.IntN(perQueue/2+1)*w.Queues + queue) }
		return event{pick(regions), "a" + owned(), pick(services), "d" + owned(), pick(actions)}
	}

	type interest struct {
		event event
		shape string
	}
	var interests []interest
	for taken := map[string]bool{}; len(interests) < w.Bindings; {
		in := interest{newEvent(len(interests) % w.Queues), pick(shapes)}
		binding := bind(in.event, in.shape)
		if text := binding.key + string(binding.table); !taken[text] {
			taken[text] = true
			interests, r.bindings = append(interests, in), append(r.bindings, binding)
		}
	}

	for i := range routeCount(w) {
		queue := i % w.Queues
		in, e := interests[i%(perQueue*w.Queues)], newEvent(queue)
		for a, letter := range attributeLetters {
			if strings.ContainsRune(in.shape, letter) {
				e[a] = in.event[a]
			}
		}
		r.routes = append(r.routes, publish(e))
	}
	return r
}

// routeCount gives each queue a power of two of routes, and no fewer than its bindings.
func routeCount(w Workload) int { return w.Queues << bits.Len(uint(w.Bindings/w.Queues-1)) }

// wideRouting gives a message sixteen headers, and a binding any of eight. Each value belongs to one
// queue. A message has one value from a binding of its queue, and matches about four more by chance.
func wideRouting(w Workload) (r routing) {
	const names, perBinding = 16, 8
	random, perQueue := rand.New(rand.NewPCG(1, 2)), w.Bindings/w.Queues
	name := func(i int) string { return "attribute-" + string(rune('a'+i)) }
	value := func(queue int) field.Value {
		return field.String("v" + strconv.Itoa(random.IntN(2*perQueue)*w.Queues+queue))
	}
	for i := range w.Bindings {
		table := argument("x-match", field.String("any"))
		for _, n := range random.Perm(names)[:perBinding] {
			table = table.With(name(n), value(i%w.Queues))
		}
		r.bindings = append(r.bindings, route{table: table})
	}
	for i := range routeCount(w) {
		var table field.Table
		binding, matched := r.bindings[i%(perQueue*w.Queues)].table, false
		for n := range names {
			v, bound := binding.Get(name(n))
			if !bound || matched {
				v = value(i % w.Queues)
			}
			table, matched = table.With(name(n), v), matched || bound
		}
		r.routes = append(r.routes, route{table: table.With("trace", field.String(serialMark))})
	}
	return r
}

func (e event) pattern(shape string) route {
	words, starred := strings.Split(shape, "."), slices.Repeat([]string{"*"}, len(e)+1)
	for i, word := range words {
		if a := strings.Index(attributeLetters, word); a >= 0 {
			words[i], starred[a] = e[a], e[a]
		}
	}
	return route{key: strings.Join(words, "."), starred: strings.Join(starred, ".")}
}

func (e event) routingKey() route { return route{key: strings.Join(e[:], ".") + "." + serialMark} }

func (e event) arguments(shape string) route {
	match, letters, _ := strings.Cut(shape, " ")
	return route{table: e.table(letters).With("x-match", field.String(match))}
}

// headers are in the order of their names, so that they come back unchanged from RabbitMQ, which sorts them.
func (e event) headers() route {
	return route{table: e.table("AEDRS").With("trace", field.String(serialMark))}
}

func (e event) table(letters string) (t field.Table) {
	for _, letter := range letters {
		a := strings.IndexRune(attributeLetters, letter)
		t = t.With(attributeNames[a], field.String(e[a]))
	}
	return t
}
