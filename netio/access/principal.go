package access

import (
	"context"
	"net/netip"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
)

// A Principal is a user who has logged in.
type Principal struct {
	Name      string
	authority *Authority
	backend   backend
	tags      []string // as at the login
	peer      netip.Addr
}

// IsPrompt reports whether the principal's checks never wait.
func (p *Principal) IsPrompt() bool { return p.backend == p.authority.own || p.backend == root{} }

// Exists reports whether the user has not been deleted since, as far as the broker can know.
func (p *Principal) Exists() bool {
	return p.backend != p.authority.own || p.authority.state.User(p.Name) != nil
}

// Tags returns the user's tags. Those of the broker's own users are always current.
func (p *Principal) Tags() []string {
	if p.backend != p.authority.own {
		return p.tags
	}
	if user := p.authority.state.User(p.Name); user != nil {
		return user.Tags
	}
	return nil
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
	return x.IsTopic() && (p.backend != p.authority.own || x.VHost().TopicPermission(p.Name, x.Name) != nil)
}

// IsMoot reports, without waiting, whether a question is about the keys of an exchange that has no limits on them.
func (p *Principal) IsMoot(q Question) bool {
	if q.kind != topicKind {
		return false
	}
	v := p.authority.state.VHost(q.vhost)
	if v == nil {
		return false
	}
	x, exists := v.FindExchange(q.name)
	return !exists || !p.LimitsKeys(x)
}

// Check returns a refusal, unless the answer is yes. A back end that cannot be asked says no.
func (p *Principal) Check(ctx context.Context, q Question) error {
	if p.IsMoot(q) {
		return nil
	}
	allowed, err := p.backend.allows(ctx, p, q)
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
