package meta

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/ring"
	"github.com/lepusmq/lepus/engine/route"
)

// A node is what a binding can lead to: a queue or an exchange.
type node struct {
	id       uint64 // never reused
	queue    *Queue
	exchange *Exchange
	// manyWays is set before a second binding leads here. Until then, one key
	// cannot match it twice, and the router need not look out for that.
	manyWays atomic.Bool
	inbound  ring.Deque[*binding]
}

type bindingKey struct {
	destination *node
	key, args   string
}

type binding struct {
	route.Binding[*node]
	source *Exchange
	index  int // in Target.inbound
}

// A BindingSpec names a binding. The order of its arguments does not matter.
type BindingSpec struct {
	VHost, Source, Destination string
	ToExchange                 bool
	Key                        string
	Args                       field.Table
	// Asker must own the destination, if that is an exclusive queue.
	Asker Owner
}

// Names reports whether other is the same binding.
func (c *BindingSpec) Names(other BindingSpec) bool {
	return c.VHost == other.VHost && c.Source == other.Source && c.Destination == other.Destination && c.ToExchange == other.ToExchange &&
		c.Key == other.Key && bytes.Equal(sortedByName(c.Args), sortedByName(other.Args))
}

// ends looks up both ends. If one does not exist, the error is a [NotFound].
func (c *BindingSpec) ends(s *State) (*Exchange, *node, error) {
	v, err := s.existingVHost(c.VHost)
	if err != nil {
		return nil, nil, err
	}
	if c.Source == "" || c.ToExchange && c.Destination == "" {
		return nil, nil, errDefaultExchange
	}
	source, err := v.Exchange([]byte(c.Source))
	if err != nil {
		return nil, nil, err
	}
	if c.ToExchange {
		x, err := v.Exchange([]byte(c.Destination))
		if err != nil {
			return nil, nil, err
		}
		return source, &x.node, nil
	}
	if q, exists := v.queues.GetString(c.Destination); exists && s.restoring {
		return source, &q.node, nil // whoever owns it
	}
	q, err := v.Queue(c.Destination, c.Asker)
	if err != nil {
		return nil, nil, err
	}
	return source, &q.node, nil
}

func sortedByName(t field.Table) (sorted field.Table) {
	type entry struct {
		name  []byte
		value field.Value
	}
	var entries []entry
	for name, value := range t.All() {
		entries = append(entries, entry{name, value})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return bytes.Compare(a.name, b.name) })
	for _, e := range entries {
		sorted = sorted.With(string(e.name), e.value)
	}
	return sorted
}

// Bind adds a binding, unless it exists.
type Bind struct{ BindingSpec }

func (c Bind) apply(s *State) error {
	source, destination, err := c.ends(s)
	if err != nil {
		return err
	}
	if err := route.CheckBinding(source.Kind, c.Key, c.Args); err != nil {
		return Errorf(PreconditionFailed, "%s", err)
	}
	if s.rehearsing {
		return nil
	}
	key := c.keyTo(destination)
	if b := source.bindings[key]; b != nil {
		s.effects.Durable = b.isDurable()
	} else {
		s.addBinding(source, key, c)
	}
	return nil
}

func (c *BindingSpec) keyTo(destination *node) bindingKey {
	return bindingKey{destination, c.Key, string(sortedByName(c.Args))}
}

func (s *State) addBinding(source *Exchange, key bindingKey, c Bind) {
	destination, args := key.destination, append(field.Table(nil), key.args...)
	b := &binding{route.Binding[*node]{ID: s.newKey(), Key: c.Key, Args: args, Target: destination}, source, destination.inbound.Len()}
	if source.bindings == nil {
		source.bindings = map[bindingKey]*binding{}
	}
	source.bindings[key] = b
	destination.inbound.Push(b)
	b.announce(true)
	if destination.inbound.Len() > 1 {
		destination.manyWays.Store(true)
	}
	if source.table.Add(b.Binding); s.keeps(b.isDurable()) {
		s.keep(b.ID, c)
	}
}

// Unbind removes a binding, if it exists.
type Unbind struct{ BindingSpec }

func (c Unbind) apply(s *State) error {
	source, destination, err := c.ends(s)
	if Refused(err, NotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	if b := source.bindings[c.keyTo(destination)]; b != nil {
		s.removeBinding(b)
	}
	return nil
}

func (b *binding) isDurable() bool {
	to := b.Target
	return b.source.Durable && (to.queue != nil && to.queue.Durable || to.exchange != nil && to.exchange.Durable)
}

// removeBinding also deletes an auto-delete source whose last binding this was.
func (s *State) removeBinding(b *binding) {
	s.forgetBinding(b)
	b.source.table.Remove(b.Binding)
	b.announce(false)
	delete(b.source.bindings, bindingKey{b.Target, b.Key, string(b.Args)})
	if b.source.AutoDelete && len(b.source.bindings) == 0 && !s.restoring {
		s.removeExchange(b.source)
	}
}

// forgetBinding removes all trace of a binding but that in its source.
func (s *State) forgetBinding(b *binding) {
	inbound := &b.Target.inbound
	if last := inbound.PopNewest(); last != b {
		*inbound.At(b.index), last.index = last, b.index
	}
	if s.keeps(b.isDurable()) {
		s.drop(b.ID)
	}
}

func (s *State) unbindAll(n *node) {
	for n.inbound.Len() > 0 {
		s.removeBinding(*n.inbound.At(n.inbound.Len() - 1))
	}
}
