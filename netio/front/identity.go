package front

import (
	"cmp"
	"runtime"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

// identity gives RabbitMQ's product and version, because clients choose
// behaviour by them: kombu, for one, its kind of prefetch.
var identity = field.Table{}.
	With("information", field.String("lepus, a broker compatible with RabbitMQ")).
	With("platform", field.String("lepus on "+runtime.Version())).
	With("product", field.String("RabbitMQ")).
	With("version", field.String(meta.RabbitMQVersion))

// AppendIdentity appends what the broker tells clients about itself.
func (c *Client) AppendIdentity(t field.Table) field.Table {
	cluster := c.Shard.State().ClusterName(cmp.Or(c.Settings.ClusterName, c.Settings.NodeName))
	return append(t, identity...).With("cluster_name", field.String(cluster))
}
