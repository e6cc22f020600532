package amqp091

import (
	"cmp"
	"crypto/tls"
	"maps"
	"slices"

	"github.com/lepusmq/lepus/codec/wire091"
	"github.com/lepusmq/lepus/engine/shard"
)

var _ shard.Connection = (*connection)(nil)

// UserName implements [shard.Connection].
func (c *connection) UserName() string { return c.user.Name }

// Dismiss implements [shard.Connection].
func (c *connection) Dismiss(reason string) {
	c.Flushing() // the last confirms
	c.fail(0, exceptionf(wire091.ConnectionForced, "%s", reason))
}

// Describe implements [shard.Connection].
func (c *connection) Describe() shard.ConnectionInfo {
	info := shard.ConnectionInfo{
		Protocol: "AMQP 0-9-1", User: c.user.Name, Mechanism: c.mechanism, ClientProperties: c.clientProperties, OpenedAt: c.openedAt,
		Local: c.conn.Local().String(), Peer: c.conn.Peer().String(), Heartbeat: 2 * c.pulse.interval,
		FrameMax: c.frameMax, ChannelMax: c.channelMax, ReceivedBytes: c.conn.Read(), SentBytes: c.conn.Written(),
	}
	if state := c.conn.TLS(); state != nil {
		info.TLS = &shard.TLSInfo{Version: tls.VersionName(state.Version), Cipher: tls.CipherSuiteName(state.CipherSuite)}
		if len(state.PeerCertificates) > 0 {
			info.TLS.Subject, info.TLS.Issuer = state.PeerCertificates[0].Subject.String(), state.PeerCertificates[0].Issuer.String()
		}
	}
	for _, number := range slices.Sorted(maps.Keys(c.channels)) {
		if ch := c.channels[number]; !ch.closing {
			info.Channels = append(info.Channels, ch.describe())
		}
	}
	return info
}

func (ch *channel) describe() shard.ChannelInfo {
	ch.incoming.addToExchange()
	info := shard.ChannelInfo{
		Traffic: ch.traffic, Number: int(ch.number), Confirms: ch.confirms, Transactional: ch.tx != nil,
		Prefetch: ch.prefetch, GlobalPrefetch: ch.globalPrefetch, Unacknowledged: ch.unacked.len(),
	}
	if ch.confirms {
		info.Unconfirmed = ch.publisher.Pending()
	}
	if ch.tx != nil {
		info.UncommittedPublishes, info.UncommittedSettles = len(ch.tx.publishes), len(ch.tx.outcomes)
	}
	for _, c := range ch.consumers {
		if c != ch.replies {
			info.Consumers = append(info.Consumers, shard.ConsumerInfo{ConsumerSpec: c.spec, Tag: c.tag, AckTimeout: ch.ackTimeout(c.Consumer), Handle: c.Consumer})
		}
	}
	slices.SortFunc(info.Consumers, func(a, b shard.ConsumerInfo) int { return cmp.Compare(a.Tag, b.Tag) })
	return info
}

// Prepare checks and rewrites a message that has come by another way, as a channel
// would. The names have at most 255 bytes; the caller checks user_id and the size.
func Prepare(exchange, key string, properties *wire091.Properties, body []byte) (*shard.Publication, error) {
	in := incoming{route: slices.Concat([]byte{byte(len(exchange))}, []byte(exchange), []byte{byte(len(key))}, []byte(key))}
	in.envelope.Keys = [][]byte{[]byte(key)}
	traits, err := readTraits(properties)
	if err != nil {
		return nil, err
	}
	blind, err := in.readCopies(properties.Headers())
	if err != nil {
		return nil, err
	}
	if blind {
		properties.Set(wire091.Headers, properties.Headers().AppendWithout(nil, "BCC"))
	}
	in.envelope.Properties, in.envelope.Headers = properties.AppendTo(nil), properties.Headers()
	return &shard.Publication{Route: in.route, Body: body, Traits: traits, Envelope: in.envelope}, nil
}
