package ctl

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/lepusmq/lepus/netio/cli"
)

var connectionVerbs = []verb{{
	name: "list_connections", args: anyColumns,
	help:   "List the connections.",
	banner: "Listing connections ...",
	list: &listing{
		route: "GET /connections", shown: "user peer_host peer_port state",
		others: `pid name port host ssl ssl_protocol ssl_cipher peer_cert_subject peer_cert_issuer channels protocol
			auth_mechanism vhost timeout frame_max channel_max client_properties recv_oct send_oct connected_at`,
		derived: map[string]derived{"pid": pid("name"), "client_properties": as[fieldTable]("client_properties")},
	},
}, {
	name: "list_mqtt_connections", args: anyColumns,
	help:   "List the connections of MQTT.",
	banner: "Listing MQTT connections ...",
	list: &listing{
		route: "GET /connections", shown: "client_id conn_name",
		others: `pid protocol host port peer_host peer_port ssl ssl_protocol ssl_cipher vhost user user_property connection_state
			recv_oct send_oct clean_sess exchange prefetch messages_unconfirmed messages_unacknowledged`,
		derived: map[string]derived{
			"pid": pid("name"), "conn_name": field("name"), "connection_state": field("state"),
			"user_property": func(conn cli.Object) any {
				properties, _ := field("client_properties.user_property")(conn).(cli.Object)
				return fieldTable(properties)
			},
		},
		keep: func(_ *call, conn cli.Object) bool { return conn["client_id"] != nil },
	},
}, {
	name: "list_channels", args: anyColumns,
	help:   "List the channels.",
	banner: "Listing channels ...",
	list: &listing{
		route: "GET /channels", shown: "pid user consumer_count messages_unacknowledged",
		others: `connection name number vhost transactional confirm messages_uncommitted acks_uncommitted
			messages_unconfirmed prefetch_count`,
		derived: map[string]derived{"pid": pid("name"), "connection": pid("connection_details.name")},
	},
}, {
	name: "list_consumers", args: anyColumns, flags: "vhost",
	help:   "List the consumers.",
	banner: "Listing consumers in vhost {vhost} ...",
	list: &listing{
		route: "GET /consumers/{vhost}",
		shown: "queue_name channel_pid consumer_tag ack_required prefetch_count active arguments", others: "activity_status",
		derived: map[string]derived{
			"queue_name": field("queue.name"), "channel_pid": pid("channel_details.name"), "arguments": as[fieldTable]("arguments"),
		},
	},
}, {
	name: "close_connection", args: "connection explanation",
	help:   "Close the connection with this pid or name.",
	banner: "Closing connection {connection}, reason: {explanation}...",
	run: func(c *call) error {
		meant := c.get("connection")
		closed, err := c.closeConnections(func(conn cli.Object) bool { return conn["name"] == meant || pid("name")(conn) == meant })
		if err == nil && closed == 0 {
			c.warn("there is no connection %s", meant)
		}
		return err
	},
}, {
	name: "close_all_connections", args: "explanation", flags: "vhost global limit per-connection-delay", timeout: time.Hour,
	help: "Close the connections of a virtual host, or of the node.",
	run: func(c *call) error {
		switch {
		case c.number("limit") < 0:
			return badArgument("the limit cannot be negative")
		case c.on("global"):
			c.inform("Closing all connections to node {node} (across all vhosts), reason: {explanation}...")
		case c.number("limit") > 0:
			c.inform("Closing {limit} connections in vhost {vhost}, reason: {explanation}...")
		default:
			c.inform("Closing all connections in vhost {vhost}, reason: {explanation}...")
		}
		closed, err := c.closeConnections(func(conn cli.Object) bool {
			if c.on("global") {
				return conn["node"] == c.get("node")
			}
			return conn["vhost"] == c.get("vhost")
		})
		if err != nil {
			return err
		}
		return c.say(fmt.Sprintf("Closed %d connections", closed))
	},
}, {
	name: "close_all_user_connections", args: "username explanation",
	help:   "Close a user's connections.",
	banner: "Closing connections of user {username}, reason: {explanation}...",
	run: func(c *call) error {
		_, err := c.closeConnections(func(conn cli.Object) bool { return conn["user"] == c.get("username") })
		return err
	},
}}

func (c *call) closeConnections(match func(cli.Object) bool) (closed int, err error) {
	var connections []cli.Object
	if err := c.fetch("GET /connections", &connections); err != nil {
		return 0, err
	}
	connections = slices.DeleteFunc(connections, func(conn cli.Object) bool { return !match(conn) })
	if limit := c.number("limit"); limit > 0 {
		connections = connections[:min(limit, len(connections))]
	}
	reason := http.Header{"X-Reason": {cli.Printable(c.get("explanation"))}}
	for i, conn := range connections {
		if i > 0 {
			if err := c.pause(time.Duration(c.number("per-connection-delay")) * time.Millisecond); err != nil {
				return 0, err
			}
		}
		c.values["name"], _ = conn["name"].(string)
		// A client may have left since it was listed.
		if _, err := c.do(cli.Request{Route: "DELETE /connections/{name}", Header: reason}); err != nil && !cli.Refused(err, http.StatusNotFound) {
			return 0, err
		}
	}
	return len(connections), nil
}
