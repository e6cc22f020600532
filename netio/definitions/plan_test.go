package definitions

import (
	"testing"

	"github.com/lepusmq/lepus/engine/meta"
)

// Whatever a rehearsal accepts, the state that it was made from accepts too.
func FuzzDefinitions(f *testing.F) {
	const vhost = `{"vhosts":[{"name":"v","limits":[],"metadata":{"tags":"a,b","default_queue_type":"quorum"}}],`
	for _, seed := range []string{
		"", "\uFEFF{}", "null", `{"queues":[null]}`, `{"users":[1]}`,
		vhost + `"rabbit_version":"3.5.7","users":[{"name":"u","password_hash":"c2FsdA==","limits":{"max-channels":1},"permissions":{"v":{"configure":"","write":"(?!a)","read":"."}}}],
			"topic_permissions":[{"user":"u","vhost":"v","exchange":"x","write":"{username}","read":""}]}`,
		vhost + `"policies":[{"vhost":"v","name":"p","pattern":"","definition":{"max-length":1},"mirroring":{"ha-mode":"all"}}],
			"global_parameters":[{"name":"g","value":[]}],"parameters":[{"vhost":"v","component":"vhost-limits","name":"limits","value":{"max-queues":1}},
			{"vhost":"v","component":"operator_policy","name":"o","value":{"pattern":"q","definition":{"expires":5}}}]}`,
		vhost + `"queues":[{"vhost":"v","name":"q","type":"quorum","arguments":{"x-max-length":1}}],
			"exchanges":[{"vhost":"v","name":"x","type":"x-delayed-message","arguments":{"x-delayed-type":"headers"}}],
			"bindings":[{"vhost":"v","source":"x","destination":"q","destination_type":"queue","routing_key":"1","arguments":{"x-match":"any","a":[1.5,null,{}]}}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		state := meta.New(2)
		p := newPlan(state, "sha256")
		err := p.add(text, "")
		if len(state.VHosts())+len(state.Users())+len(state.GlobalParameters()) > 0 {
			t.Fatal("a rehearsal changed the state")
		}
		for i := 0; err == nil && i < len(p.commands); i++ {
			if _, err := state.Apply(p.commands[i]); err != nil {
				t.Fatalf("%+v passed the rehearsal, and then: %v", p.commands[i], err)
			}
		}
	})
}
