// Package front is what a connection needs whatever its protocol: a login,
// permissions, a session, timeouts, the way to an exchange, and the deliveries that
// await settling.
//
// A protocol's connection embeds a [Client], and so belongs to its loop's thread.
// Its Input calls [Client.Hear], and then acts on one frame after another until
// [Client.MustPause]. A frame that meets [ErrAsking] must have had no effect yet. It
// is left in the input, and meets the answer when it is given again.
package front

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"

	"github.com/lepusmq/lepus/engine/message"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
	"github.com/lepusmq/lepus/netio/loop"
	"github.com/lepusmq/lepus/tuning"
)

// unreadReplyBytes is how much a congested client may ask for before its input
// is paused. Deliveries do not count: they stop by themselves, and a client that
// reads only when it has finished writing must be able to finish.
const unreadReplyBytes = 4 << 20

// ConsumerReplyBytes is what a new consumer counts for in [Client.CountReply], since
// it gets its first deliveries however congested the client is.
const ConsumerReplyBytes = 64 << 10

// SharedBodyBytes is the size from which a body is written from the message's
// own memory instead of being copied into the output.
const SharedBodyBytes = 8 << 10

// A Server is what all the connections of a broker share. It never changes.
type Server struct {
	Authority *access.Authority
	Memory    *Memory
	Settings  tuning.Settings
	Log       *slog.Logger // never waits
}

// A PerLoop has a value, such as working memory, for each loop, which makes it when it first needs it.
type PerLoop[T any] [shard.MaxShards]*T

// Of returns the value of the calling loop.
func (all *PerLoop[T]) Of(s *shard.Shard) *T {
	if all[s.ID()] == nil {
		all[s.ID()] = new(T)
	}
	return all[s.ID()]
}

// A Connection is the protocol's side of a [Client].
type Connection interface {
	shard.Connection
	// Drop ends the connection at once, because its client is too slow, has gone, or is silent ([ErrSilent]).
	Drop(cause error)
}

// errGone ends a client that an alarm holds back, since an alarm can last and
// others need the messages and queues that it has.
var errGone = errors.New("the client has gone while it was blocked")

// A Client is the part of a connection that all protocols share.
type Client struct {
	*Server
	Conn    *loop.Conn
	Shard   *shard.Shard
	Session *shard.Session    // nil before [Client.Open] and after [Client.Leave]
	User    *access.Principal // nil before [Client.LogIn]
	// ClientID and AskedVHost are for the back ends, and are set before the login by a protocol that has them then.
	ClientID, AskedVHost string

	connection  Connection
	verdict     *verdict
	permits     permits
	pulse       pulse
	ending      *ending
	claim       *claim // nil before its first large message
	openedAt    int64
	channels    int
	unreadBytes int
	left        bool
}

// Start joins the client to its socket and its protocol, which has the
// handshake_timeout to call [Client.Open].
func (c *Client) Start(s *Server, conn *loop.Conn, connection Connection) {
	*c = Client{Server: s, Conn: conn, Shard: conn.Shard(), connection: connection, openedAt: conn.Shard().Now()}
	c.pulse.listening.Fire = c.listen
	c.Shard.After(&c.pulse.listening, s.Settings.HandshakeTimeout)
}

// Hear notes that input has come. It may drop the connection.
func (c *Client) Hear() {
	c.refresh()
	c.pulse.heardAt, c.pulse.writtenWhenHeard = c.Shard.Now(), c.Conn.Written()
	if c.Conn.Gone() && c.Session != nil && c.Session.IsBlocked() {
		c.connection.Drop(errGone)
	}
}

// MustPause reports whether the connection may act on no more input for now.
func (c *Client) MustPause() bool { return c.isOwedAnswer() || c.mustRead() }

// isOwedAnswer reports whether the engine, a back end or an ending holds the client back.
func (c *Client) isOwedAnswer() bool {
	return c.Session != nil && c.Session.Waiting() || c.IsAsking() || c.IsEnding()
}

// mustRead reports whether the client is held back until it has read its answers.
func (c *Client) mustRead() bool { return c.unreadBytes > unreadReplyBytes && !c.Conn.Gone() }

// Open starts the session of a client that has logged in. The family is its
// protocol's label in the metrics. The error may be [ErrAsking].
func (c *Client) Open(vhostName, family string) error {
	vhost := c.Shard.State().VHost(vhostName)
	if vhost == nil {
		return fmt.Errorf("vhost %s %w", vhostName, ErrNoVHost)
	}
	if err := c.Permit(access.Enter(vhostName)); err != nil {
		return err
	}
	if err := c.Memory.open("connection", c.connectionBytes()); err != nil {
		return err
	}
	if err := c.User.Connect(vhost); err != nil {
		c.Memory.openBytes.Add(-c.connectionBytes())
		return err
	}
	c.Conn.Admit()
	c.Session = c.Shard.Open(vhost, c.connection)
	c.Session.Family = family
	c.Shard.Stop(&c.pulse.listening)
	return nil
}

// ErrNoVHost is how [Client.Open] fails if the virtual host does not exist. It fails
// with a [meta.Error] if the user may not enter it, and with any other at a limit.
var ErrNoVHost = errors.New("not found")

// VHost returns the name of the session's virtual host.
func (c *Client) VHost() string { return c.Session.VHost().Name }

// OpenChannel counts a channel, unless that would pass the user's limit or the broker's.
func (c *Client) OpenChannel() error {
	if err := c.Memory.open("channel", channelBytes); err != nil {
		return err
	}
	if err := c.User.OpenChannel(); err != nil {
		c.Memory.openBytes.Add(-channelBytes)
		return err
	}
	c.channels++
	c.Session.CountChannel()
	return nil
}

// CloseChannel undoes [Client.OpenChannel].
func (c *Client) CloseChannel() {
	c.channels--
	c.Memory.openBytes.Add(-channelBytes)
	c.User.CloseChannel()
}

// Leave stops the timers and ends the session, if there is one. It calls then when
// the session's exclusive queues are gone and its messages are back. The caller has
// abandoned its consumers and settled its deliveries. Every connection must leave,
// and may do so more than once.
func (c *Client) Leave(then func()) {
	c.left = true
	c.dropEnding()
	c.Shard.Stop(&c.pulse.listening)
	if c.Shard.Stop(&c.pulse.beating); c.IsAsking() {
		c.permits.asking()
	}
	session := c.Session
	if session == nil {
		then()
		return
	}
	c.Received(0)
	c.Memory.openBytes.Add(-c.connectionBytes() - int64(c.channels)*channelBytes)
	c.User.Disconnect(session.VHost(), c.channels)
	c.Session, c.channels = nil, 0
	session.Close(then)
	c.Conn.Resume()
}

// Reply commits an output buffer to which an answer has been appended.
func (c *Client) Reply(b []byte) {
	before := len(c.Conn.Buffer(0))
	c.Conn.Commit(b)
	c.CountReply(len(b) - before)
}

// CountReply notes output that the client has asked for.
func (c *Client) CountReply(bytes int) {
	if c.Conn.Congested() {
		c.unreadBytes += bytes
	}
}

// AppendBody adds a message's body, or a part of it, to the output buffer b. It
// returns the buffer for the caller to go on with and commit.
func (c *Client) AppendBody(b []byte, m message.Ref, body []byte) []byte {
	if len(body) < SharedBodyBytes {
		return append(b, body...)
	}
	const trailerBytes = 16
	c.Conn.Commit(b)
	c.Conn.Share(body, m)
	return c.Conn.Buffer(trailerBytes)
}

// MostUnfinishedBytes bounds the connection's half-received bodies, and likewise its transactions.
func (c *Client) MostUnfinishedBytes() int {
	return max(c.Session.UnfinishedBytes(), 2*c.Settings.MaxMessageSize)
}

// Drained implements [loop.Handler].
func (c *Client) Drained() {
	c.unreadBytes = 0
	if c.Conn.Resume(); c.Session != nil {
		c.Session.Drained()
	}
}

// Congested implements [shard.Client].
func (c *Client) Congested() bool { return c.Conn.Congested() }

// Resume implements [shard.Client].
func (c *Client) Resume() { c.Conn.Resume() }

// UserName implements [shard.Connection].
func (c *Client) UserName() string { return c.User.Name }

// Info returns the part of a description that does not depend on the protocol.
func (c *Client) Info(protocol string) shard.ConnectionInfo {
	if c.Conn.IsWebSocket() {
		protocol = "Web " + protocol
	}
	info := shard.ConnectionInfo{
		Protocol: protocol, User: c.User.Name, OpenedAt: c.openedAt, Local: c.Conn.Local().String(), Peer: c.Conn.Peer().String(),
		ReceivedBytes: c.Conn.Read(), SentBytes: c.Conn.Written(),
	}
	if state := c.Conn.TLS(); state != nil {
		info.TLS = &shard.TLSInfo{Version: tls.VersionName(state.Version), Cipher: tls.CipherSuiteName(state.CipherSuite)}
		if len(state.PeerCertificates) > 0 {
			info.TLS.Subject, info.TLS.Issuer = state.PeerCertificates[0].Subject.String(), state.PeerCertificates[0].Issuer.String()
		}
	}
	return info
}

// Warn logs what has happened to the connection, unless too much of that has lately. what is a constant.
func (c *Client) Warn(what string, cause error) {
	if !c.Conn.MayWarn(what) {
		return
	}
	// The cause may quote a value that fills a frame.
	attrs := []any{"peer", c.Conn.Peer().String(), "error", fmt.Sprintf("%.1000s", cause)}
	if c.User != nil {
		attrs = append(attrs, "user", c.User.Name)
	}
	c.Log.Warn(what, attrs...)
}

// Depart is a part of [shard.Traveller].
func (c *Client) Depart() bool { return !c.IsAsking() && !c.IsEnding() && c.Conn.Depart() }

// Arrive is a part of [shard.Traveller].
func (c *Client) Arrive(s *shard.Shard) {
	c.Shard = s
	c.Conn.Arrive(s)
}
