package meta_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/engine/meta"
)

func TestFurtherKeysHaveLimitsThatOnlyRefuseANewMessage(t *testing.T) {
	if testing.Short() {
		t.Skip("it is long, and has one goroutine")
	}
	var commands []meta.Command
	bind := func(queue, key string) {
		commands = append(commands, meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: queue}},
			meta.Bind{BindingSpec: meta.BindingSpec{VHost: "/", Source: "amq.topic", Destination: queue, Key: key}})
	}
	bind("first", "first")
	bind("last", "#.last")
	for i := range 1024 {
		bind("wide", "wide"+strings.Repeat(".#", i%32)+".*"+strings.Repeat(".#", i/32))
	}
	// Each run of "a" is walked from every word of a key, and fails only at its end.
	bind("never", "#."+strings.Repeat("a.", 120)+"b")
	costly := strings.Repeat("a.", 500) + "a"

	m := newMachine(t, commands...)
	x, _ := m.state.VHost("/").Exchange([]byte("amq.topic"))
	for name, c := range map[string]struct {
		key      string
		times    int
		refusal  string
		accepted []string
	}{
		"the longest key":  {strings.Repeat(".", 1024), 1, "", []string{"first", "last"}},
		"too long a key":   {strings.Repeat(".", 1025), 1, "longer than 1024 bytes", []string{"first", "last"}},
		"the most matches": {"wide.open", 1023, "", []string{"first", "last", "wide"}},
		"too many matches": {"wide.open", 1024, "match more than 1048576 bindings", []string{"first", "last", "wide"}},
		"many steps":       {costly, 10, "", []string{"first", "last"}},
		"too many steps":   {costly, 1000, "more than 16777216 steps", []string{"first"}},
	} {
		keys := slices.Concat([][]byte{[]byte("first")}, slices.Repeat([][]byte{[]byte(c.key)}, c.times), [][]byte{[]byte("last")})
		if _, err := m.router.Route(x, &meta.Envelope{Keys: keys}); (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
		queues, err := m.router.Route(x, &meta.Envelope{Keys: keys, Accepted: true})
		var got []string
		for _, q := range queues {
			got = append(got, q.Name)
		}
		if slices.Sort(got); err != nil || !slices.Equal(got, c.accepted) {
			t.Errorf("%s, once accepted: got %v and %v, want %v", name, got, err, c.accepted)
		}
	}
}
