package access

import (
	"strings"
	"testing"

	"github.com/lepusmq/lepus/engine/meta"
)

func TestOnlyAMatchOfKnownCostIsMadeOnALoop(t *testing.T) {
	a := newAuthority(t)
	for _, c := range []meta.Command{
		meta.AddVHost{Name: "/"},
		meta.Permission{VHost: "/", User: "ann", Read: `^(?!b)(a+)+$`, Write: `^(a+)+$`},
		meta.TopicPermission{VHost: "/", User: "ann", Exchange: "amq.topic", Read: `^(?!b)(a+)+$`, Write: `^(a+)+$`},
	} {
		if _, err := a.state.Apply(c); err != nil {
			t.Fatal(err)
		}
	}
	p, err := a.LogIn(t.Context(), attempt("ann", "right", "192.0.2.1"))
	if err != nil {
		t.Fatal(err)
	}
	hard := strings.Repeat("a", 60) + "!"
	for q, want := range map[Question]bool{
		OnQueue("/", hard, meta.Read):                                     false,
		OnQueue("/", hard, meta.Write):                                    true,
		OnQueue("/", "", meta.Configure):                                  true,
		onTopic("/", "amq.topic", hard, meta.Read):                        false,
		onTopic("/", "amq.topic", hard, meta.Write):                       true,
		onTopic("/", "amq.topic", strings.Repeat(hard, 1000), meta.Write): false,
	} {
		if prompt, err := p.IsPrompt(q), p.Check(t.Context(), q); prompt != want || err == nil {
			t.Errorf("%.80v: prompt is %t, and the refusal %v", q, prompt, err)
		}
	}
}
