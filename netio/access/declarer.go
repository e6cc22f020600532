package access

import (
	"context"
	"fmt"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
)

// Declarer returns what is kept of a user whose permissions a shovel or an upstream is held to.
func (p *Principal) Declarer() meta.Declarer {
	if p.backend == (root{}) {
		return meta.Declarer{}
	}
	return meta.Declarer{Name: p.Name, External: !p.IsOwn(), Tags: p.tags}
}

// Recall undoes [Principal.Declarer]. The permissions are those that the user has from now on.
func (a *Authority) Recall(d meta.Declarer) (*Principal, error) {
	if d.Name == "" {
		return a.Root(), nil
	}
	i := slices.IndexFunc(a.chain, func(l link) bool { return (l.authz != a.own) == d.External })
	if i < 0 || !d.External && a.state.User(d.Name) == nil {
		return nil, fmt.Errorf("user '%s', who declared it, no longer exists", d.Name)
	}
	return &Principal{Name: d.Name, authority: a, backend: a.chain[i].authz, tags: d.Tags}, nil
}

// Find returns the user of a name, who has proved nothing, for one who is bound by its permissions beside their own.
func (a *Authority) Find(ctx context.Context, name string) (*Principal, error) {
	return a.LogIn(ctx, Attempt{User: name, Certified: true, Loopback: true})
}
