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

func TestAQuestionIsMootOnlyWhileNothingCanRefuseIt(t *testing.T) {
	a := newAuthority(t)
	p, err := a.LogIn(t.Context(), attempt("ann", "right", "192.0.2.1"))
	if err != nil {
		t.Fatal(err)
	}
	questions := [4]Question{Enter("/"), OnQueue("/", "q", meta.Configure), OnExchange("/", "q", meta.Write), OnQueue("/", "q", meta.Read)}
	for _, step := range []struct {
		command       meta.Command
		moot, allowed [4]bool
	}{
		{command: meta.AddVHost{Name: "/"}},
		{meta.Permission{VHost: "/", User: "ann", Configure: ".*", Write: "^q$"}, [4]bool{true, true, false, false}, [4]bool{true, true, true, false}},
		{meta.Permission{VHost: "/", User: "ann", Write: "^(?!q)", Read: ".*"}, [4]bool{true, false, false, true}, [4]bool{true, false, false, true}},
		{command: meta.ClearPermission{VHost: "/", User: "ann"}},
	} {
		if _, err := a.state.Apply(step.command); err != nil {
			t.Fatal(err)
		}
		for i, q := range questions {
			if moot, err := p.IsMoot(q), p.Check(t.Context(), q); moot != step.moot[i] || (err == nil) != step.allowed[i] {
				t.Errorf("after %v, %v: moot is %t, and the refusal %v", step.command, q, moot, err)
			}
		}
	}
}
