package httpapi

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/bridge"
)

type connection struct {
	*shard.ConnectionInfo
	name        string
	local, peer endpoint
}

// An endpoint of a Unix socket has its path as its host.
type endpoint struct {
	host string
	port int
}

func endpointOf(address string) endpoint {
	if a, err := netip.ParseAddrPort(address); err == nil {
		return endpoint{a.Addr().String(), int(a.Port())}
	}
	return endpoint{host: address}
}

// connectionsOf returns all, in order of name.
func connectionsOf(census *shard.Census) []connection {
	connections := make([]connection, len(census.Connections))
	for i := range connections {
		info := &census.Connections[i]
		conn := connection{info, info.Peer + " -> " + info.Local, endpointOf(info.Local), endpointOf(info.Peer)}
		if conn.peer.port == 0 && info.Local != bridge.DirectAddress { // the peers of a Unix socket have no address to tell them apart
			conn.name = fmt.Sprintf("unix:%d -> %s", info.ID, info.Local)
		}
		connections[i] = conn
	}
	sort.Slice(connections, func(i, j int) bool { return connections[i].name < connections[j].name })
	return connections
}

// visibleConnections returns the user's own or, for a monitor, everyone's: all, or those of the path's virtual host.
func (c *call) visibleConnections(census *shard.Census) []connection {
	monitor := c.isMonitor()
	return slices.DeleteFunc(connectionsOf(census), func(conn connection) bool {
		return !monitor && conn.User != c.user.Name || c.vhost != nil && conn.VHost != c.vhost.Name
	})
}

func (c *call) connections() ([]connection, error) {
	census, err := c.census()
	return c.visibleConnections(&census), err
}

func (conn connection) brief() object {
	return object{{"name", conn.name}, {"peer_host", conn.peer.host}, {"peer_port", conn.peer.port}}
}

func (c *call) showConnection(o object, conn connection) object {
	secure := cmp.Or(conn.TLS, &shard.TLSInfo{})
	o = append(append(o, conn.brief()...), object{
		{"host", conn.local.host}, {"port", conn.local.port}, {"vhost", conn.VHost}, {"user", conn.User}, {"user_who_performed_action", conn.User},
		{"node", c.nodeName(conn.ID.Node())}, {"core", conn.Shard}, {"type", "network"}, {"state", conn.State}, {"protocol", conn.Protocol},
		{"auth_mechanism", conn.Mechanism}, {"channels", conn.ChannelCount()}, {"channel_max", conn.ChannelMax}, {"frame_max", conn.FrameMax},
		{"timeout", int(conn.Heartbeat.Seconds())}, {"connected_at", time.Unix(0, conn.OpenedAt).UnixMilli()},
		{"client_properties", table(conn.ClientProperties)}, {"ssl", conn.TLS != nil},
		{"ssl_protocol", orNull(strings.Replace(secure.Version, "TLS ", "tlsv", 1))}, {"ssl_cipher", orNull(secure.Cipher)},
		{"peer_cert_subject", orNull(secure.Subject)}, {"peer_cert_issuer", orNull(secure.Issuer)},
	}...)
	if conn.ContainerID != "" {
		o = append(o, member{"container_id", conn.ContainerID})
	}
	if name, given := conn.ClientProperties.Get("connection_name"); given {
		o = append(o, member{"user_provided_name", asText(name.Data)})
	}
	for name, value := range conn.Details.All() {
		o = append(o, member{string(name), fromField(value)})
	}
	return c.rates.show(o, readOctets(conn.ConnectionInfo), conn.ID)
}

func (c *call) listConnections() (any, error) {
	connections, err := c.connections()
	if err != nil {
		return nil, err
	}
	return list(c, connections, c.showConnection)
}

// findConnection returns the one of that name, if it is the user's or they are privileged.
func (c *call) findConnection(name string, privileged bool) (connection, error) {
	census, err := c.census()
	if err != nil {
		return connection{}, err
	}
	for _, conn := range connectionsOf(&census) {
		if conn.name == name {
			return conn, require(privileged || conn.User == c.user.Name, notTheirs)
		}
	}
	return connection{}, errNotFound
}

// onConnection serves a route whose path names a connection.
func onConnection(isPrivileged func(*call) bool, serve func(*call, connection) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		conn, err := c.findConnection(c.arg("name"), isPrivileged(c))
		if err != nil {
			return nil, err
		}
		return serve(c, conn)
	}
}

func (c *call) getConnection(conn connection) (any, error)   { return c.showConnection(nil, conn), nil }
func (c *call) closeConnection(conn connection) (any, error) { return c.dismiss(conn) }

func (c *call) dismiss(connections ...connection) (any, error) {
	var ids []meta.Owner
	for _, conn := range connections {
		ids = append(ids, conn.ID)
	}
	return noContent, c.Engine.DismissAnywhere(cmp.Or(c.r.Header.Get("X-Reason"), "Closed via management plugin"), ids...)
}

func (c *call) userConnections(privileged bool) ([]connection, error) {
	if err := require(privileged || c.arg("user") == c.user.Name, notTheirs); err != nil {
		return nil, err
	}
	connections, err := c.connections()
	return slices.DeleteFunc(connections, func(conn connection) bool { return conn.User != c.arg("user") }), err
}

func (c *call) listUserConnections() (any, error) {
	connections, err := c.userConnections(c.isMonitor())
	if err != nil {
		return nil, err
	}
	return list(c, connections, c.showConnection)
}

func (c *call) closeUserConnections() (any, error) {
	connections, err := c.userConnections(c.isAdministrator())
	if err != nil {
		return nil, err
	}
	return c.dismiss(connections...)
}
