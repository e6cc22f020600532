package access

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
)

// A user whose patterns took slowMatch over one name is warned of, once in slowSpell.
const (
	slowMatch = 10 * time.Millisecond
	slowSpell = 10 * time.Second
)

// A Principal is a user who has logged in.
type Principal struct {
	Name      string
	authority *Authority
	backend   backend
	tags      []string // as at the login
	peer      netip.Addr
	clientID  string
}

// IsOwn reports whether the user's permissions are in the broker's metadata.
func (p *Principal) IsOwn() bool { return p.backend == p.authority.own }

// IsPrompt reports whether a check may be made on a loop.
func (p *Principal) IsPrompt(q Question) bool {
	v := p.authority.state.VHost(q.vhost)
	switch {
	case !p.IsOwn():
		return false
	case v == nil || q.kind == vhostKind:
		return true
	case q.kind == topicKind:
		limits := v.TopicPermission(p.Name, q.name)
		return limits == nil || limits.IsPrompt(q.right, q.key, p.clientID)
	}
	permission := v.Permission(p.Name)
	return permission == nil || permission.IsPrompt(q.right, q.name)
}

// Tags returns the tags from both back ends. Those of a user who [Principal.IsOwn] are always current.
func (p *Principal) Tags() []string {
	user := p.authority.state.User(p.Name)
	switch {
	case !p.IsOwn():
		return p.tags
	case user == nil:
		return nil
	case len(p.tags) == 0:
		return user.Tags
	}
	return slices.Concat(p.tags, user.Tags)
}

// HasTag reports whether the user has that very tag.
func (p *Principal) HasTag(tag string) bool { return slices.Contains(p.Tags(), tag) }

// CheckUserID reports whether the user may put that name on a message.
func (p *Principal) CheckUserID(claimed string) error {
	if claimed == p.Name || p.HasTag("impersonator") {
		return nil
	}
	return meta.Errorf(meta.PreconditionFailed, "user_id property set to '%s' but authenticated user was '%s'", claimed, p.Name)
}

// LimitsKeys reports whether any routing key may be refused to the user on an exchange. It never waits.
func (p *Principal) LimitsKeys(x *meta.Exchange) bool {
	return x.IsTopic() && (!p.IsOwn() || x.VHost().TopicPermission(p.Name, x.Name) != nil)
}

// IsMoot reports, without waiting or matching, whether a question is about something that has no limits for the user.
func (p *Principal) IsMoot(q Question) bool {
	v := p.authority.state.VHost(q.vhost)
	switch {
	case v == nil:
		return false
	case q.kind == topicKind:
		x, exists := v.FindExchange(q.name)
		return !exists || !p.LimitsKeys(x)
	case !p.IsOwn():
		return false
	}
	permission := v.Permission(p.Name)
	return permission != nil && (q.kind == vhostKind || permission.AllowsAll(q.right))
}

// Check returns a refusal, unless the answer is yes. A back end that cannot be asked says no.
func (p *Principal) Check(ctx context.Context, q Question) error {
	if p.IsMoot(q) {
		return nil
	}
	start := time.Now()
	allowed, err := p.backend.allows(ctx, p, q)
	if p.IsOwn() && time.Since(start) >= slowMatch {
		if until, known := p.authority.slow.Load(p.Name); !known || start.After(until.(time.Time)) {
			p.authority.slow.Store(p.Name, start.Add(slowSpell))
			p.authority.log.Warn("a permission's pattern is slow", "user", p.Name, "vhost", q.vhost)
		}
	}
	if err != nil && ctx.Err() == nil {
		p.authority.log.Warn("cannot check a permission", "user", p.Name, "error", err)
	}
	if !allowed || err != nil {
		return q.refusal(p.Name)
	}
	return nil
}

// CheckAll returns the first refusal.
func (p *Principal) CheckAll(ctx context.Context, questions []Question) error {
	for _, q := range questions {
		if err := p.Check(ctx, q); err != nil {
			return err
		}
	}
	return nil
}
