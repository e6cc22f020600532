package access

import (
	"fmt"
	"log/slog"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/tuning"
)

// newAuthority has only the broker's own back end, with the user ann.
func newAuthority(t *testing.T) *Authority {
	t.Helper()
	state, hashing := meta.New(1), meta.Hashing("sha256")
	if _, err := state.Apply(meta.PutUser{User: meta.User{Name: "ann", Hashing: hashing, PasswordHash: hashing.Hash("right")}}); err != nil {
		t.Fatal(err)
	}
	var settings tuning.Settings
	settings.AuthBackends = []tuning.AuthBackend{{Authn: "internal", Authz: "internal"}}
	return New(state, settings, slog.New(slog.DiscardHandler))
}

func attempt(user, password, address string) Attempt {
	return Attempt{User: user, Password: []byte(password), Peer: netip.MustParseAddr(address)}
}

// wantWait makes an attempt several times, and checks how long that takes on the test's own clock.
func wantWait(t *testing.T, a *Authority, times int, at Attempt, want time.Duration) {
	t.Helper()
	start := time.Now()
	for range times {
		if _, err := a.LogIn(t.Context(), at); (err == nil) != (string(at.Password) == "right") {
			t.Fatalf("%s with %s: %v", at.User, at.Password, err)
		}
	}
	if got := time.Since(start); got != want {
		t.Fatalf("%d attempts as %s from %s took %s, want %s", times, at.User, at.Peer, got, want)
	}
}

func TestGuessesAreSlowedForOneUserAndNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthority(t)
		wantWait(t, a, 20, attempt("ann", "wrong", "2001:db8::1"), 0)
		wantWait(t, a, 1, attempt("bob", "wrong", "2001:db8::1"), 0)
		wantWait(t, a, 1, attempt("ann", "wrong", "2001:db8:0:1::1"), 0)
		wantWait(t, a, 10, attempt("ann", "wrong", "2001:db8::2"), 5*time.Second)
	})
}

func TestAMendedPasswordEndsTheSlowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthority(t)
		wantWait(t, a, 20, attempt("ann", "wrong", "192.0.2.1"), 0)
		wantWait(t, a, 100, attempt("ann", "right", "192.0.2.1"), time.Second/2)
		// The successes have bought no more guesses than the time has.
		wantWait(t, a, 3, attempt("ann", "wrong", "192.0.2.1"), time.Second)
	})
}

func TestGuessesAcrossUsersAreSlowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAuthority(t)
		for i := range 200 {
			wantWait(t, a, 1, attempt(fmt.Sprint(i), "wrong", "192.0.2.1"), 0)
		}
		wantWait(t, a, 1, attempt("ann", "wrong", "::ffff:192.0.2.1"), time.Second/20)
	})
}

func TestSuspectsAreBounded(t *testing.T) {
	var th throttle
	for i := range mostSuspects + 100 {
		th.fail(attempt(fmt.Sprint(i), "", "192.0.2.1"))
	}
	if len(th.suspects) > mostSuspects {
		t.Errorf("%d suspects are kept", len(th.suspects))
	}
}
