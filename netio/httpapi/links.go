package httpapi

import (
	"slices"
	"time"

	"github.com/lepusmq/lepus/netio/bridge"
)

// links returns those that the user may see, of all virtual hosts or of the one in the path.
func (c *call) links(shovels bool) []bridge.Status {
	return slices.DeleteFunc(c.Links.Statuses(), func(s bridge.Status) bool {
		v := c.state.VHost(s.VHost)
		return s.Kind.IsShovel() != shovels || c.vhost != nil && v != c.vhost || !c.isAdministrator() && (v == nil || !c.mayEnter(v))
	})
}

func (c *call) listShovels() (any, error) { return list(c, c.links(true), showShovel) }

func (c *call) listFederationLinks() (any, error) { return list(c, c.links(false), showFederationLink) }

// withText adds the members whose text is not empty.
func withText(o object, members ...member) object {
	return append(o, slices.DeleteFunc(members, func(m member) bool { return m.value == "" })...)
}

func showAnyLink(o object, s bridge.Status) object {
	o = append(o, object{
		{"node", s.Node}, {"timestamp", s.Since.Format(time.DateTime)}, {"type", string(s.Kind)}, {"forwarded", s.Forwarded}, {"pending", s.Pending},
	}...)
	if s.Error != "" {
		o = append(o, member{"last_error", s.Error}, member{"last_error_timestamp", s.FailedAt.Format(time.DateTime)})
	}
	return withText(o, member{"vhost", s.VHost})
}

func showShovel(o object, s bridge.Status) object {
	var remaining any = s.Remaining
	if s.Remaining < 0 {
		remaining = "unlimited"
	}
	o = append(showAnyLink(o, s), member{"name", s.Name}, member{"remaining", remaining}, member{"remaining_unacked", remaining})
	switch state := map[bool]string{false: "running", true: "blocked"}[s.Blocked]; s.State {
	case bridge.Running:
		o = append(o, member{"state", state}, member{"blocked_status", state})
	case bridge.Starting:
		o = append(o, member{"state", "starting"})
	default:
		o = append(o, member{"state", "terminated"}, member{"reason", s.Error})
	}
	return withText(o, object{
		{"src_uri", s.From.URI}, {"src_protocol", s.From.Protocol}, {"src_queue", s.From.Queue}, {"src_exchange", s.From.Exchange},
		{"src_exchange_key", s.From.Key}, {"src_address", s.From.Address},
		{"dest_uri", s.To.URI}, {"dest_protocol", s.To.Protocol}, {"dest_queue", s.To.Queue}, {"dest_exchange", s.To.Exchange},
		{"dest_exchange_key", s.To.Key}, {"dest_address", s.To.Address},
	}...)
}

func showFederationLink(o object, s bridge.Status) object {
	o = append(showAnyLink(o, s), object{{"id", s.ID}, {"upstream", s.Upstream}, {"uri", s.From.URI}, {string(s.Kind), s.Name}}...)
	if s.Kind == bridge.FederatedQueue {
		o = append(o, member{"upstream_queue", s.From.Queue}, member{"consumer_tag", s.ConsumerTag})
	} else {
		o = append(o, member{"upstream_exchange", s.From.Exchange})
	}
	if s.State == bridge.Failed {
		return append(o, member{"status", "error"}, member{"error", s.Error})
	}
	return append(o, member{"status", string(s.State)})
}
