package shard

import (
	"slices"
	"time"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

// A Connection is a [Client] that operators can see and close.
type Connection interface {
	Client
	UserName() string
	// Describe returns a description that shares nothing that may change.
	Describe() ConnectionInfo
	// Dismiss closes the connection, and tells its client why.
	Dismiss(reason string)
}

// Traffic counts the messages of a channel, or of many.
type Traffic struct {
	Published, Confirmed, Returned, Dropped  uint64
	Delivered, DeliveredNoAck, Got, GotNoAck uint64
	GotEmpty, Redelivered, Acknowledged      uint64
}

// Add adds other to t.
func (t *Traffic) Add(other *Traffic) {
	t.Published += other.Published
	t.Confirmed += other.Confirmed
	t.Returned += other.Returned
	t.Dropped += other.Dropped
	t.Delivered += other.Delivered
	t.DeliveredNoAck += other.DeliveredNoAck
	t.Got += other.Got
	t.GotNoAck += other.GotNoAck
	t.GotEmpty += other.GotEmpty
	t.Redelivered += other.Redelivered
	t.Acknowledged += other.Acknowledged
}

// CountChannel notes that the connection has opened a channel.
func (se *Session) CountChannel() { se.shard.channelsOpened++ }

// Retire moves the counts of a channel that is closing to those of its virtual host.
func (se *Session) Retire(t *Traffic) {
	if *t == (Traffic{}) {
		return
	}
	s := se.shard
	if s.retired[se.vhost] == nil {
		s.retired[se.vhost] = map[string]*Traffic{}
	}
	families := s.retired[se.vhost]
	if families[se.Family] == nil {
		families[se.Family] = new(Traffic)
	}
	families[se.Family].Add(t)
	*t = Traffic{}
}

// A ConnectionInfo is a connection at one moment.
type ConnectionInfo struct {
	// ID is unique while the broker runs, and is what its exclusive queues have as their owner.
	ID            meta.Owner
	Shard         int
	VHost, Family string
	// State is "running", "flow" if it waits for a queue, or "blocked".
	State string

	// The protocol fills in the rest.
	Protocol, User, Mechanism string
	ContainerID               string // of AMQP 1.0
	// Local and Peer are a host and a port, or the path of a Unix socket.
	Local, Peer              string
	TLS                      *TLSInfo
	ClientProperties         field.Table
	OpenedAt                 int64
	Heartbeat                time.Duration
	FrameMax, ChannelMax     int
	ReceivedBytes, SentBytes int
	Channels                 []ChannelInfo
	// NoChannels says that the protocol has none, so that the one in Channels is the connection itself.
	NoChannels bool
	// Details are further facts, by the names that the HTTP API gives them.
	Details field.Table
}

// ChannelCount returns how many channels the client has opened and not closed.
func (c *ConnectionInfo) ChannelCount() int {
	if c.NoChannels {
		return 0
	}
	return len(c.Channels)
}

// A TLSInfo describes a connection's TLS. The last two are of the client's certificate.
type TLSInfo struct{ Version, Cipher, Subject, Issuer string }

// A ChannelInfo is a channel at one moment.
type ChannelInfo struct {
	Traffic
	Number                                   int
	Confirms, Transactional                  bool
	Prefetch, GlobalPrefetch                 int
	Unacknowledged, Unconfirmed              int
	UncommittedPublishes, UncommittedSettles int
	Consumers                                []ConsumerInfo
	// Session is set if the channel is a session of AMQP 1.0.
	Session *SessionInfo
}

// A ConsumerInfo is a consumer at one moment.
type ConsumerInfo struct {
	ConsumerSpec
	Tag        string
	AckTimeout time.Duration
	// Handle equals the Active of its queue's [Figures] if this is its queue's single active consumer. It is only for comparing.
	Handle any
}

// A Source is a virtual host and a [Session.Family].
type Source struct{ VHost, Family string }

// A Census is what the shards hold.
type Census struct {
	Connections []ConnectionInfo
	// Retired is, for each shard, the traffic of its closed channels.
	Retired []map[Source]Traffic
	// Throughputs has one for each shard. Unlike that of connections, it does not move with them.
	Throughputs []Throughput
	// MessageBytes is, for each shard, the memory of the messages that it has made and anything still holds.
	MessageBytes []int
	// Opened counts the connections that there have ever been.
	Opened uint64
	// ChannelsOpened does the same for channels.
	ChannelsOpened uint64
}

// A Throughput counts the messages that a shard's sessions have published, and have been given.
type Throughput struct{ Received, Delivered uint64 }

// Census describes every connection.
func (g *Group) Census() (census Census, err error) {
	defer g.KeepSessions()()
	for id, s := range g.shards {
		var sessions []*Session
		retired := map[Source]Traffic{}
		// A channel that closes between the two looks is missed once, and never counted twice.
		if err := g.Do(id, func() {
			sessions, census.Throughputs = s.Connections(), append(census.Throughputs, s.throughput)
			census.MessageBytes = append(census.MessageBytes, s.heap.Used())
			for v, families := range s.retired {
				for family, t := range families {
					retired[Source{v.Name, family}] = *t
				}
			}
		}); err != nil {
			return Census{}, err
		}
		census.Retired, census.Connections = append(census.Retired, retired), slices.Grow(census.Connections, len(sessions))
		if err := inChunks(g, id, sessions, askedAtOnce, func(se *Session) {
			if !se.closed {
				census.Connections = append(census.Connections, se.describe())
			}
		}); err != nil {
			return Census{}, err
		}
		// Last, so that all that was seen open is among these.
		if err := g.Do(id, func() {
			census.Opened, census.ChannelsOpened = census.Opened+s.connected, census.ChannelsOpened+s.channelsOpened
		}); err != nil {
			return Census{}, err
		}
	}
	return census, nil
}

func (se *Session) describe() ConnectionInfo {
	info := se.client.(Connection).Describe()
	info.ID, info.Shard, info.VHost, info.State = se.owner, se.shard.id, se.vhost.Name, "running"
	for _, ch := range info.Channels {
		for i := range ch.Consumers {
			ch.Consumers[i].Handle = seatOf(ch.Consumers[i].Handle)
		}
	}
	if info.Family = se.Family; se.blocked {
		info.State = "blocked"
	} else if se.Waiting() {
		info.State = "flow"
	}
	return info
}
