package meta_test

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

// A model is a topology as plain lists. Queues and exchanges have distinct names in it.
type model struct {
	exchanges map[string]exchange
	queues    map[string]bool
	bindings  map[binding]bool
}

type exchange struct {
	kind, alternate string
	autoDelete      bool
}

type binding struct{ source, destination, key string }

func (m *model) exists(name string) bool { return m.queues[name] || m.exchanges[name].kind != "" }

func (m *model) isSource(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(m.bindings)), func(b binding) bool { return b.source == name })
}

func (m *model) unbind(b binding) {
	if m.bindings[b] {
		if delete(m.bindings, b); m.exchanges[b.source].autoDelete && !m.isSource(b.source) {
			m.remove(b.source)
		}
	}
}

func (m *model) remove(name string) {
	delete(m.exchanges, name)
	delete(m.queues, name)
	for b := range m.bindings {
		if b.source == name || b.destination == name {
			m.unbind(b)
		}
	}
}

func (m *model) reach(name string, keys []string, seen map[string]bool) {
	if seen[name] {
		return
	}
	seen[name] = true
	x, matched := m.exchanges[name], false
	for b := range m.bindings {
		if b.source == name && (x.kind == "fanout" || slices.Contains(keys, b.key)) {
			matched = true
			m.reach(b.destination, keys, seen)
		}
	}
	if !matched && x.alternate != "" {
		m.reach(x.alternate, keys, seen)
	}
}

// machine runs each command on the state and on the model.
type machine struct {
	model
	state  *meta.State
	router meta.Router
}

var (
	exchangeNames = []string{"x1", "x2", "x3", "x4"}
	anyExchange   = rapid.SampledFrom(exchangeNames)
	anyQueue      = rapid.SampledFrom([]string{"q1", "q2", "q3"})
	anyKey        = rapid.SampledFrom([]string{"a", "b"})
)

func (m *machine) apply(t *rapid.T, c meta.Command, allowed bool, otherwise meta.Refusal) bool {
	if _, err := m.state.Apply(c); allowed && err != nil || !allowed && !meta.Refused(err, otherwise) {
		t.Fatalf("%+v: got %v; allowed is %t", c, err, allowed)
	}
	return allowed
}

func (m *machine) Declare(t *rapid.T) {
	for range 3 {
		name := anyExchange.Draw(t, "exchange")
		x := exchange{
			kind:       rapid.SampledFrom([]string{"direct", "fanout", "topic"}).Draw(t, "kind"),
			alternate:  rapid.OneOf(rapid.Just(""), anyExchange).Draw(t, "alternate"),
			autoDelete: rapid.Bool().Draw(t, "auto-delete"),
		}
		spec := meta.ExchangeSpec{Name: name, Kind: x.kind, AutoDelete: x.autoDelete}
		if x.alternate != "" {
			spec.Args = spec.Args.With("alternate-exchange", field.String(x.alternate))
		}
		if m.apply(t, meta.DeclareExchange{VHost: "/", ExchangeSpec: spec}, !m.exists(name) || m.exchanges[name] == x, meta.PreconditionFailed) {
			m.exchanges[name] = x
		}
	}
	name := anyQueue.Draw(t, "queue")
	m.queues[name] = m.apply(t, meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: name}}, true, 0)
}

func drawBinding(t *rapid.T) (binding, meta.BindingSpec) {
	b := binding{anyExchange.Draw(t, "source"), rapid.OneOf(anyQueue, anyExchange).Draw(t, "destination"), anyKey.Draw(t, "key")}
	return b, meta.BindingSpec{VHost: "/", Source: b.source, Destination: b.destination, ToExchange: b.destination[0] == 'x', Key: b.key}
}

func (m *machine) Bind(t *rapid.T) {
	for range 4 {
		if b, spec := drawBinding(t); m.apply(t, meta.Bind{BindingSpec: spec}, m.exists(b.source) && m.exists(b.destination), meta.NotFound) {
			m.bindings[b] = true
		}
	}
}

func (m *machine) Unbind(t *rapid.T) {
	for range 8 {
		b, spec := drawBinding(t)
		m.apply(t, meta.Unbind{BindingSpec: spec}, true, 0)
		m.unbind(b)
	}
}

func (m *machine) Delete(t *rapid.T) {
	name, ifUnused := rapid.OneOf(anyQueue, anyExchange).Draw(t, "name"), rapid.Bool().Draw(t, "if unused")
	var c meta.Command = meta.DeleteQueue{VHost: "/", Name: name}
	if name[0] == 'x' {
		c = meta.DeleteExchange{VHost: "/", Name: name, IfUnused: ifUnused}
	}
	if m.apply(t, c, !ifUnused || !m.isSource(name), meta.PreconditionFailed) {
		m.remove(name)
	}
}

func (m *machine) route(x *meta.Exchange, keys ...string) (names []string) {
	var encoded [][]byte
	for _, key := range keys {
		encoded = append(encoded, []byte(key))
	}
	queues, _ := m.router.Route(x, &meta.Envelope{Keys: encoded})
	for _, q := range queues {
		names = append(names, q.Name)
	}
	slices.Sort(names)
	return names
}

func (m *machine) Check(t *rapid.T) {
	for _, name := range exchangeNames {
		x, err := m.state.VHost("/").Exchange([]byte(name))
		if (err == nil) != m.exists(name) {
			t.Fatalf("%s: got %v; exists is %t", name, err, m.exists(name))
		}
		if err != nil {
			continue
		}
		for _, keys := range [][]string{{"a"}, {"b"}, {"c"}, {"c", "a", "a"}, {"a", "b"}} {
			seen := map[string]bool{}
			m.reach(name, keys, seen)
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(seen)), func(name string) bool { return !m.queues[name] })
			if got := m.route(x, keys...); !slices.Equal(got, want) {
				t.Fatalf("%s routes %v to %v, want %v", name, keys, got, want)
			}
		}
	}
	nameless, _ := m.state.VHost("/").Exchange(nil)
	if got, want := m.route(nameless, "q1", "q2", "q3", "q1"), slices.Sorted(maps.Keys(m.queues)); !slices.Equal(got, want) {
		t.Fatalf("the default exchange routes to %v, want %v", got, want)
	}
}

func newMachine(t rapid.TB, commands ...meta.Command) *machine {
	m := &machine{model: model{map[string]exchange{}, map[string]bool{}, map[binding]bool{}}, state: meta.New(2)}
	for _, c := range append([]meta.Command{meta.AddVHost{Name: "/"}}, commands...) {
		if _, err := m.state.Apply(c); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

func TestTopologyAgreesWithANaiveModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { t.Repeat(rapid.StateMachineActions(newMachine(t))) })
}

func TestWideRouteNamesEachQueueOnce(t *testing.T) {
	var commands []meta.Command
	var want []string
	for i := range 1000 {
		name := strconv.Itoa(1000 + i)
		want, commands = append(want, name), append(commands, meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: name}})
		for _, key := range []string{"a", "b"} {
			commands = append(commands, meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: "amq.direct", Destination: name, Key: key}})
		}
	}
	m := newMachine(t, commands...)
	x, _ := m.state.VHost("/").Exchange([]byte("amq.direct"))
	for range 2 { // while the router grows, and after
		if got := m.route(x, "a", "b"); !slices.Equal(got, want) {
			t.Fatalf("routed to %d queues, want %d", len(got), len(want))
		}
	}
}
