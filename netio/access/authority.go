// Package access says who a client is and what it may do, for every protocol and the HTTP API.
//
// Any goroutine may call it. The broker's own users are looked up without
// waiting, so a loop may ask about them; an HTTP back end may take any time, and
// so may a login that is being slowed. [Authority.IsPrompt] and
// [Principal.IsPrompt] tell the two apart.
package access

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/tuning"
)

// A backend keeps users and their permissions.
type backend interface {
	// logIn returns the user's tags, or errUnknown. With no password to check, it only finds the user.
	logIn(ctx context.Context, attempt Attempt) (tags []string, err error)
	allows(ctx context.Context, p *Principal, q Question) (bool, error)
}

var errUnknown = errors.New("invalid credentials")

// A link is one of the pairs of back ends that a login is tried against.
type link struct{ authn, authz backend }

// An Authority is one broker's users.
type Authority struct {
	state    *meta.State
	settings tuning.Settings
	log      *slog.Logger
	own      backend
	service  *service
	chain    []link
	throttle throttle
	census   census
	slow     sync.Map // from the name of one of the broker's own users to the end of their slowSpell
}

// New returns the authority that the settings describe.
func New(state *meta.State, settings tuning.Settings, log *slog.Logger) *Authority {
	a := &Authority{state: state, settings: settings, log: log, own: internal{state}, service: newService(settings)}
	// The broker's own users need no cache, and are never out of date without one.
	cached := map[string]backend{"internal": a.own, "http": newCache(a.service, settings)}
	pick := func(name, behindCache string) backend {
		return map[string]backend{"internal": a.own, "http": a.service, "cache": cached[behindCache]}[name]
	}
	for _, names := range settings.AuthBackends {
		a.chain = append(a.chain, link{pick(names.Authn, settings.AuthCache.Backend), pick(names.Authz, settings.AuthCache.AuthzBackend)})
	}
	return a
}

// Close lets go of the connections to the HTTP back end.
func (a *Authority) Close() error {
	a.service.client.CloseIdleConnections()
	return nil
}

// An Attempt is a try at logging in.
type Attempt struct {
	User     string
	Password []byte
	// Certified says that a certificate has proved the name, so that there is no password.
	Certified bool
	// Peer is not valid for a Unix socket.
	Peer     netip.Addr
	Loopback bool
	// ClientID and VHost are those that a client of MQTT logs in with.
	ClientID, VHost string
}

// IsPrompt reports whether [Authority.LogIn] would answer an attempt without waiting.
func (a *Authority) IsPrompt(attempt Attempt) bool {
	return !slices.ContainsFunc(a.chain, func(l link) bool { return l != link{a.own, a.own} }) && !a.throttle.isSlowed(attempt)
}

// LogIn returns who has logged in. The error is for the log, not for the client.
func (a *Authority) LogIn(ctx context.Context, attempt Attempt) (*Principal, error) {
	refund, err := a.throttle.wait(ctx, attempt)
	if err != nil {
		return nil, fmt.Errorf("user '%.255s': %w", attempt.User, err)
	}
	p, err := a.LogInNow(ctx, attempt)
	if err == nil {
		refund()
	}
	return p, err
}

// LogInNow is [Authority.LogIn] for an attempt that [Authority.IsPrompt] has just passed. It never waits.
func (a *Authority) LogInNow(ctx context.Context, attempt Attempt) (*Principal, error) {
	p, err := a.identify(ctx, attempt)
	if err == nil && !attempt.Loopback && slices.Contains(a.settings.LoopbackUsers, attempt.User) {
		err = errors.New("can only connect via localhost")
	}
	if err != nil {
		a.throttle.fail(attempt)
		return nil, fmt.Errorf("user '%.255s': %w", attempt.User, err)
	}
	return p, nil
}

func (a *Authority) identify(ctx context.Context, attempt Attempt) (*Principal, error) {
	failure := errUnknown
	for _, l := range a.chain {
		p, err := a.try(ctx, l, attempt)
		if err == nil {
			return p, nil
		}
		if !errors.Is(err, errUnknown) {
			failure = err
		}
	}
	return nil, failure
}

func (a *Authority) try(ctx context.Context, l link, attempt Attempt) (*Principal, error) {
	p := &Principal{Name: attempt.User, authority: a, backend: l.authz, peer: attempt.Peer, clientID: attempt.ClientID}
	for _, b := range slices.Compact([]backend{l.authn, l.authz}) {
		tags, err := b.logIn(ctx, attempt)
		if err != nil {
			return nil, err
		}
		if b != a.own || !p.IsOwn() { // else they are looked up each time
			p.tags = append(p.tags, tags...)
		}
		attempt.Password, attempt.Certified = nil, true
	}
	return p, nil
}

// Root returns a principal that may do anything, for those who hold the data directory.
func (a *Authority) Root() *Principal {
	return &Principal{Name: "rmq-internal", authority: a, backend: root{}, tags: []string{"administrator", "impersonator"}}
}

type root struct{}

func (root) logIn(context.Context, Attempt) ([]string, error)           { return nil, errUnknown }
func (root) allows(context.Context, *Principal, Question) (bool, error) { return true, nil }

// internal is the users in the broker's metadata.
type internal struct{ state *meta.State }

func (b internal) logIn(_ context.Context, attempt Attempt) ([]string, error) {
	user := b.state.User(attempt.User)
	if !attempt.Certified {
		user = b.state.Authenticate(attempt.User, attempt.Password)
	}
	// A blank password is never right, even if it is the one that was hashed.
	if user == nil || !attempt.Certified && len(attempt.Password) == 0 {
		return nil, errUnknown
	}
	return user.Tags, nil
}

func (b internal) allows(_ context.Context, p *Principal, q Question) (bool, error) {
	v := b.state.VHost(q.vhost)
	if v == nil {
		return false, nil
	}
	if q.kind == topicKind {
		limits := v.TopicPermission(p.Name, q.name)
		return limits == nil || limits.Allows(q.right, q.key, p.clientID), nil
	}
	permission := v.Permission(p.Name)
	return permission != nil && (q.kind == vhostKind || permission.Allows(q.right, q.name)), nil
}
