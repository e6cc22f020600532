package meta

import (
	"cmp"
	"slices"

	"github.com/lepusmq/lepus/engine/route"
)

func (b *binding) spec() BindingSpec {
	spec := BindingSpec{VHost: b.source.vhost.Name, Source: b.source.Name, Key: b.Key, Args: b.Args}
	if spec.ToExchange = b.Target.exchange != nil; spec.ToExchange {
		spec.Destination = b.Target.exchange.Name
	} else {
		spec.Destination = b.Target.queue.Name
	}
	return spec
}

// bindingsOf returns an exchange's bindings, oldest first. It holds the lock only to copy them.
func (s *State) bindingsOf(x *Exchange) []*binding {
	s.mu.Lock()
	bindings := make([]*binding, 0, len(x.bindings))
	for _, b := range x.bindings {
		bindings = append(bindings, b)
	}
	s.mu.Unlock()
	slices.SortFunc(bindings, byAge)
	return bindings
}

func byAge(a, b *binding) int { return cmp.Compare(a.ID, b.ID) }

func specsOf(bindings []*binding) []BindingSpec {
	specs := make([]BindingSpec, len(bindings))
	for i, b := range bindings {
		specs[i] = b.spec()
	}
	return specs
}

// BindingsFrom returns the bindings that an exchange is the source of. The default exchange has none.
func (s *State) BindingsFrom(x *Exchange) []BindingSpec { return specsOf(s.bindingsOf(x)) }

// BindingsToExchange returns the bindings that lead to an exchange.
func (s *State) BindingsToExchange(x *Exchange) []BindingSpec { return s.bindingsTo(&x.node) }

// BindingsToQueue returns the bindings that lead to a queue.
func (s *State) BindingsToQueue(q *Queue) []BindingSpec { return s.bindingsTo(&q.node) }

// ListBindings is [State.BindingsToQueue] for a loop. It changes nothing.
type ListBindings struct{ To *Queue }

func (c ListBindings) apply(s *State) error { //nolint:unparam // it is a Command
	s.effects.Bindings = specsOf(c.To.copyInbound())
	return nil
}

func (s *State) bindingsTo(n *node) []BindingSpec {
	s.mu.Lock()
	bindings := n.copyInbound()
	s.mu.Unlock()
	return specsOf(bindings)
}

func (n *node) copyInbound() []*binding {
	bindings := make([]*binding, n.inbound.Len())
	for i := range bindings {
		bindings[i] = *n.inbound.At(i)
	}
	return bindings
}

// An Explanation is the way that a message would take, once any delay is over.
type Explanation struct {
	Bindings []BindingSpec
	// Alternates are pairs of an exchange where nothing matched and its alternate.
	Alternates [][2]string
	Queues     []string
}

// Explain routes a message that does not exist. The router tells where each exchange
// sends it; the bindings that lead there are then tried one by one.
func (s *State) Explain(r *Router, first *Exchange, e *Envelope) (way Explanation) {
	seen, exchanges := map[*node]bool{&first.node: true}, []*Exchange{first}
	reach := func(n *node) {
		if seen[n] {
			return
		}
		if seen[n] = true; n.queue != nil {
			way.Queues = append(way.Queues, n.queue.Name)
		} else {
			exchanges = append(exchanges, n.exchange)
		}
	}
	for i := 0; i < len(exchanges); i++ {
		x, before := exchanges[i], len(way.Bindings)
		if x.Name == "" {
			for _, key := range e.Keys {
				if q, ok := x.vhost.FindQueue(string(key)); ok {
					way.Bindings = append(way.Bindings, BindingSpec{VHost: x.vhost.Name, Destination: q.Name, Key: q.Name})
					reach(&q.node)
				}
			}
		}
		for _, b := range r.matching(x, s.bindingsOf(x), e) {
			way.Bindings = append(way.Bindings, b.spec())
			reach(b.Target)
		}
		if alternate := x.alternateExchange(); alternate != nil && len(way.Bindings) == before {
			way.Alternates = append(way.Alternates, [2]string{x.Name, alternate.Name})
			reach(&alternate.node)
		}
	}
	return way
}

// matching returns those of an exchange's bindings that a message matches.
func (r *Router) matching(x *Exchange, bindings []*binding, e *Envelope) []*binding {
	keys := r.keysFor(x, e)
	reached := map[*node]bool{}
	for _, key := range keys {
		r.matched = x.table.Match(r.matched[:0], key, e.Headers, &r.scratch)
		for _, n := range r.matched {
			reached[n] = true
		}
	}
	return slices.DeleteFunc(bindings, func(b *binding) bool {
		if !reached[b.Target] || x.routing == hashKind {
			return !reached[b.Target]
		}
		alone, _ := route.New[*node](x.routing)
		alone.Add(b.Binding)
		return !slices.ContainsFunc(keys, func(key []byte) bool { return len(alone.Match(nil, key, e.Headers, &r.scratch)) > 0 })
	})
}

func (r *Router) keysFor(x *Exchange, e *Envelope) [][]byte {
	switch {
	case x.hashHeader != "" || x.hashProperty != "":
		return [][]byte{r.hashed(x, e)}
	case x.routing != "direct" && x.routing != "topic":
		return e.Keys[:1]
	default:
		return e.Keys
	}
}
