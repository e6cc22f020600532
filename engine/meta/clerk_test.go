package meta_test

import (
	"encoding/json"
	"strconv"
	"testing"

	"github.com/lepusmq/lepus/engine/meta"
)

func bind(source, destination, key string) meta.Bind {
	return meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: source, Destination: destination, ToExchange: destination[0] == 'x', Key: key}}
}

func exchangeNamed(name, kind string, autoDelete bool) meta.DeclareExchange {
	return meta.DeclareExchange{VHost: "/", ExchangeSpec: meta.ExchangeSpec{Name: name, Kind: kind, AutoDelete: autoDelete}}
}

func TestALoopAppliesOnlyLightCommands(t *testing.T) {
	policy := func(pattern string) meta.Policy {
		return meta.Policy{VHost: "slow", Name: "p", Pattern: pattern, Definition: map[string]json.RawMessage{"max-length": []byte("1")}}
	}
	commands := []meta.Command{
		meta.AddVHost{Name: "/"}, meta.AddVHost{Name: "slow"}, policy("^(?!b)"),
		queueNamed("many"), queueNamed("few"), queueNamed("last"),
		exchangeNamed("xwide", "topic", false), exchangeNamed("xauto", "topic", true), exchangeNamed("xhash", "x-consistent-hash", false),
		exchangeNamed("xa", "topic", true), exchangeNamed("xb", "topic", true), bind("xa", "xb", ""), bind("xb", "xa", ""),
		bind("xwide", "few", ""), bind("xauto", "last", ""),
	}
	for i := range 100 {
		commands = append(commands, bind("xwide", "many", strconv.Itoa(i)), bind("xwide", "xauto", strconv.Itoa(i)))
	}
	for _, c := range []struct {
		meta.Command
		light bool
	}{
		{queueNamed("new"), true},
		{bind("xwide", "many", "new"), true},
		{bind("absent", "many", ""), true},
		{meta.Unbind(bind("xwide", "many", "1")), true},
		{meta.DeleteQueue{VHost: "/", Name: "few"}, true},
		{meta.DeleteQueue{VHost: "/", Name: "many"}, false},
		{meta.DeleteExchange{VHost: "/", Name: "xwide"}, false},
		{meta.DeleteExchange{VHost: "/", Name: "xa"}, false}, // weighing a cycle ends
		// These two take an auto-delete exchange with them, and all that is bound to that.
		{meta.DeleteQueue{VHost: "/", Name: "last"}, false},
		{meta.Unbind(bind("xauto", "last", "")), false},
		{bind("xhash", "few", "1"), false},
		{meta.DeclareQueue{VHost: "slow", QueueSpec: meta.QueueSpec{Name: "q"}}, false},
		{policy("a"), false},
	} {
		if weight, _, _ := stateWith(t, commands...).TryApply(c.Command); (weight > 0) != c.light {
			t.Errorf("%+v has the weight %d", c.Command, weight)
		}
	}
}

func TestNoCommandOvertakesOneThatWasSubmitted(t *testing.T) {
	state := stateWith(t, meta.AddVHost{Name: "/"})
	proceed := make(chan struct{})
	state.Submit(queueNamed("first"), func(meta.Effects, error) { <-proceed })
	state.Submit(queueNamed("second"), func(meta.Effects, error) {})
	if weight, _, _ := state.TryApply(queueNamed("third")); weight != 0 {
		t.Error("a loop's command has gone first")
	}
	close(proceed)
	if _, err := state.Apply(bind("amq.topic", "second", "")); err != nil {
		t.Error(err)
	}
}
