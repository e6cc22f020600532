package amqp10

import (
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/shard"
)

// Describe implements [shard.Connection]. Each session is described as a channel too.
func (c *connection) Describe() shard.ConnectionInfo {
	info := c.Info("AMQP 1-0")
	info.Mechanism, info.ClientProperties, info.ContainerID = c.mechanism, c.clientProperties, c.containerID
	info.Heartbeat, info.FrameMax, info.ChannelMax = c.Settings.Heartbeat, c.Settings.FrameMax, int(c.channelMax)
	for _, channel := range slices.Sorted(maps.Keys(c.sessions)) {
		if s := c.sessions[channel]; !s.ending {
			info.Channels = append(info.Channels, s.describe())
		}
	}
	return info
}

func (s *session) describe() shard.ChannelInfo {
	info := shard.ChannelInfo{Traffic: s.traffic, Number: int(s.channel), Unacknowledged: s.unsettled.Len(), Session: &shard.SessionInfo{
		HandleMax: s.handleMax, NextIncomingID: s.nextIncomingID, IncomingWindow: s.windowLeft, NextOutgoingID: s.nextOutgoingID,
		RemoteIncomingWindow: uint32(s.remoteWindow), RemoteOutgoingWindow: s.remoteOutgoingWindow,
	}}
	for _, handle := range slices.Sorted(maps.Keys(s.links)) {
		l := s.links[handle]
		end := l.common()
		if end.stopped {
			continue
		}
		link := l.describe()
		link.Handle, link.Name, link.Address, link.DeliveryCount, link.Credit = handle, end.name, end.address, end.deliveryCount, end.credit
		info.Session.Links = append(info.Session.Links, link)
		info.Unconfirmed, info.Confirms = info.Unconfirmed+link.Unconfirmed, info.Confirms || !link.Outgoing && link.SettleMode != "settled"
		if out, ok := l.(*outlet); ok && out.consumer != nil {
			consumer := shard.ConsumerInfo{ConsumerSpec: out.spec, Tag: strconv.Itoa(int(handle)), AckTimeout: out.consumer.AckTimeout(), Handle: out.consumer}
			consumer.NoAck = out.settles
			info.Consumers = append(info.Consumers, consumer)
		}
	}
	return info
}

func (l *inlet) describe() shard.LinkInfo {
	l.exchange.Tally()
	return shard.LinkInfo{SettleMode: sendModes[l.sendMode], MaxMessageSize: l.Settings.MaxMessageSize, Unconfirmed: l.unconfirmed.Len()}
}

func (l *outlet) describe() shard.LinkInfo {
	info := shard.LinkInfo{Outgoing: true, Queue: l.spec.Queue, SettleMode: sendModes[wire10.SendUnsettled]}
	if l.settles {
		info.SettleMode = sendModes[wire10.SendSettled]
	}
	if l.mostBytes != math.MaxInt {
		info.MaxMessageSize = l.mostBytes
	}
	for name, filter := range l.filter.Entries() {
		descriptor, value := filter.Undescribe()
		var t field.Table
		t = convert.AppendEntry(convert.AppendEntry(t, []byte("name"), name), []byte("descriptor"), descriptor)
		info.Filters = append(info.Filters, convert.AppendEntry(t, []byte("value"), value))
	}
	return info
}
