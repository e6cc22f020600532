package httpapi

import (
	"github.com/lepusmq/lepus/engine/shard"
)

// listSessions shows those of a connection of AMQP 1.0. Any other has none.
func (c *call) listSessions(conn connection) (any, error) {
	sessions := []object{}
	for _, ch := range conn.Channels {
		s, links := ch.Session, map[bool][]shard.LinkInfo{}
		if s == nil {
			continue
		}
		for _, l := range s.Links {
			links[l.Outgoing] = append(links[l.Outgoing], l)
		}
		sessions = append(sessions, object{
			{"channel_number", ch.Number}, {"handle_max", int(s.HandleMax)}, {"next_incoming_id", int(s.NextIncomingID)},
			{"incoming_window", int(s.IncomingWindow)}, {"next_outgoing_id", int(s.NextOutgoingID)},
			{"remote_incoming_window", int(s.RemoteIncomingWindow)}, {"remote_outgoing_window", int(s.RemoteOutgoingWindow)},
			{"outgoing_unsettled_deliveries", ch.Unacknowledged},
			{"incoming_links", objectsOf(links[false], showLink)}, {"outgoing_links", objectsOf(links[true], showLink)},
		})
	}
	return sessions, nil
}

func showLink(o object, l shard.LinkInfo) object {
	var most any = l.MaxMessageSize
	if l.MaxMessageSize == 0 {
		most = "unlimited"
	}
	o = append(o, object{
		{"handle", int(l.Handle)}, {"link_name", l.Name}, {"max_message_size", most}, {"delivery_count", int(l.DeliveryCount)}, {"credit", int(l.Credit)},
	}...)
	if !l.Outgoing {
		return append(o, object{{"target_address", orNull(l.Address)}, {"snd_settle_mode", l.SettleMode}, {"unconfirmed_messages", l.Unconfirmed}}...)
	}
	filters := make([]any, len(l.Filters))
	for i, filter := range l.Filters {
		filters[i] = table(filter)
	}
	return append(o, object{{"source_address", l.Address}, {"queue_name", l.Queue}, {"send_settled", l.SettleMode == "settled"}, {"filter", filters}}...)
}
