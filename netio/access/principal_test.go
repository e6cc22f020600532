package access

import (
	"strings"
	"testing"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
)

func TestASlowPatternTakesItsUserOffTheLoopsForASpell(t *testing.T) {
	a := newAuthority(t)
	for _, c := range []meta.Command{meta.AddVHost{Name: "/"}, meta.Permission{VHost: "/", User: "ann", Read: `^(a+)+$`}} {
		if _, err := a.state.Apply(c); err != nil {
			t.Fatal(err)
		}
	}
	logIn := func() *Principal {
		p, err := a.LogIn(t.Context(), attempt("ann", "right", "192.0.2.1"))
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
	p := logIn()
	if !p.IsPrompt() {
		t.Fatal("not prompt at first")
	}
	if p.Check(t.Context(), OnQueue("/", strings.Repeat("a", 60)+"!", meta.Read)) == nil {
		t.Fatal("a match that was given up allowed access")
	}
	if logIn().IsPrompt() {
		t.Fatal("a new login is prompt after a slow match")
	}
	a.slow.Store("ann", time.Now().Add(-time.Second))
	if !p.IsPrompt() {
		t.Fatal("not prompt after the spell")
	}
}
