package httpapi

import (
	"slices"
	"time"

	"github.com/lepusmq/lepus/netio/bridge"
)

// withText adds the members whose text is not empty.
func withText(o object, members ...member) object {
	return append(o, slices.DeleteFunc(members, func(m member) bool { return m.value == "" })...)
}

func isDown(s bridge.Status) bool { return s.State == bridge.Failed || s.State == bridge.Ended }

// statusOf has RabbitMQ's word for the state of a link, which differs by kind for one that is down.
func statusOf(s bridge.Status) string {
	switch {
	case !isDown(s):
		return string(s.State)
	case s.Kind.IsShovel():
		return "terminated"
	}
	return "error"
}

func showAnyLink(o object, s bridge.Status) object {
	o = append(o, object{
		{"node", s.Node}, {"timestamp", s.Since.Format(time.DateTime)}, {"type", string(s.Kind)},
		{"forwarded", s.Forwarded}, {"pending", s.Pending}, {"failures", s.Failures},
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
	state := statusOf(s)
	if s.Blocked {
		state = "blocked"
	}
	o = append(showAnyLink(o, s), object{{"name", s.Name}, {"remaining", remaining}, {"remaining_unacked", remaining}, {"state", state}}...)
	if s.State == bridge.Running {
		o = append(o, member{"blocked_status", state})
	} else if isDown(s) {
		o = append(o, member{"reason", s.Error}, member{"retrying", s.State == bridge.Failed})
	}
	if s.Protected {
		o = append(o, member{"internal", true})
	}
	return withText(o, object{
		{"src_uri", s.From.URI}, {"src_protocol", s.From.Protocol}, {"src_queue", s.From.Queue}, {"src_exchange", s.From.Exchange},
		{"src_exchange_key", s.From.Key}, {"src_address", s.From.Address},
		{"dest_uri", s.To.URI}, {"dest_protocol", s.To.Protocol}, {"dest_queue", s.To.Queue}, {"dest_exchange", s.To.Exchange},
		{"dest_exchange_key", s.To.Key}, {"dest_address", s.To.Address},
	}...)
}

func showFederationLink(o object, s bridge.Status) object {
	o = append(showAnyLink(o, s), object{{"id", s.ID}, {"upstream", s.Upstream}, {"uri", s.From.URI}, {string(s.Kind), s.Name}, {"status", statusOf(s)}}...)
	if s.Kind == bridge.FederatedQueue {
		o = append(o, member{"upstream_queue", s.From.Queue}, member{"consumer_tag", s.ConsumerTag})
	} else {
		o = append(o, member{"upstream_exchange", s.From.Exchange})
	}
	if s.State == bridge.Running {
		o = append(o, member{"local_connection", s.Connection}, member{"blocked", s.Blocked})
	} else if isDown(s) {
		o = append(o, member{"error", s.Error})
	}
	return o
}
