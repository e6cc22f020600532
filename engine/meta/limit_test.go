package meta_test

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/lepusmq/lepus/engine/meta"
)

func stateWith(t *testing.T, commands ...meta.Command) *meta.State {
	t.Helper()
	state := meta.New(1)
	for _, c := range commands {
		if _, err := state.Apply(c); err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
	}
	return state
}

func queueNamed(name string) meta.DeclareQueue {
	return meta.DeclareQueue{VHost: "/", QueueSpec: meta.QueueSpec{Name: name}}
}

func TestReplyQueuesDoNotCountAgainstTheLimit(t *testing.T) {
	reply := queueNamed("reply")
	reply.Reply = true
	state := stateWith(t, meta.VHostSpec{Name: "/", Limits: meta.Limits{meta.MaxQueues: 1}}, reply, queueNamed("first"))
	if _, err := state.Apply(queueNamed("second")); !meta.Refused(err, meta.PreconditionFailed) {
		t.Errorf("a queue beyond the limit: got %v", err)
	}
}

func TestPolicyThatBacktracksWithoutEndIsRefused(t *testing.T) {
	t.Parallel()
	commands := []meta.Command{meta.AddVHost{Name: "/"}}
	for i := range 1000 {
		commands = append(commands, queueNamed(strings.Repeat("a", 60)+strconv.Itoa(i)))
	}
	state := stateWith(t, commands...)
	_, err := state.Apply(meta.Policy{VHost: "/", Name: "slow", Pattern: "^(?!b)(a+)+$", Definition: map[string]json.RawMessage{"max-length": []byte("1")}})
	if !meta.Refused(err, meta.PreconditionFailed) || len(state.VHost("/").Policies()) != 0 {
		t.Errorf("got %v, and the policies %v", err, state.VHost("/").Policies())
	}
}

func TestEmptyPatternAllowsNotEvenTheEmptyKey(t *testing.T) {
	state := stateWith(t, meta.AddVHost{Name: "/"}, meta.PutUser{User: meta.User{Name: "u", Hashing: "sha256"}},
		meta.TopicPermission{VHost: "/", User: "u", Exchange: "amq.topic", Read: ".*"})
	if p := state.VHost("/").TopicPermission("u", "amq.topic"); p.Allows(meta.Write, "", "") || !p.Allows(meta.Read, "", "") {
		t.Errorf("write is allowed: %t; read is allowed: %t", p.Allows(meta.Write, "", ""), p.Allows(meta.Read, "", ""))
	}
}
