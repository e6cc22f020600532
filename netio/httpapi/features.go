package httpapi

import (
	"net/http"
	"slices"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/tuning"
)

func (s *Server) enabledPlugins() []string {
	return append(tuning.BuiltInPlugins(), s.Host.Plugins()...)
}

// listPlugins shows those that lepus has, and those that were asked for in vain.
func (c *call) listPlugins() (any, error) {
	supported, enabled := append(tuning.BuiltInPlugins(), tuning.ProtocolPlugins()...), c.enabledPlugins()
	names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(supported, c.Settings.Plugins))))
	return list(c, names, func(o object, name string) object {
		has := slices.Contains(supported, name)
		return append(o, object{{"name", name}, {"enabled", !has || slices.Contains(enabled, name)}, {"supported", has}}...)
	})
}

func (c *call) setPlugin() (any, error) {
	if err := c.Host.SetPlugin(c.arg("name"), c.r.Method == http.MethodPut); err != nil {
		return nil, badRequest("%s", err)
	}
	return noContent, nil
}

// featureFlags are those of RabbitMQ's whose behaviour a client can see, and lepus always has.
var featureFlags = []string{
	"classic_queue_type_delivery_support", "detailed_queues_endpoint", "direct_exchange_routing_v2", "drop_unroutable_metric",
	"empty_basic_get_metric", "feature_flags_v2", "implicit_default_bindings", "message_containers", "message_containers_deaths_v2",
	"quorum_queue", "rabbitmq_4.0.0", "rabbitmq_4.1.0", "rabbitmq_4.2.0", "stream_filtering", "stream_queue",
	"user_limits", "virtual_host_metadata",
}

func (c *call) listFeatureFlags() (any, error) {
	return list(c, slices.Clone(featureFlags), func(o object, name string) object {
		return append(o, object{
			{"name", name}, {"desc", "Always enabled"}, {"doc_url", ""}, {"state", "enabled"}, {"stability", "required"}, {"provided_by", "rabbit"},
		}...)
	})
}

func (c *call) enableFeatureFlag() (any, error) {
	if !slices.Contains(featureFlags, c.arg("name")) {
		return nil, badRequest("unsupported")
	}
	return noContent, nil
}

// deprecatedFeatures are those that RabbitMQ is dropping and lepus keeps.
var deprecatedFeatures = []struct {
	name      string
	inQueue   func(*meta.Queue) bool
	inChannel func(*shard.ChannelInfo) bool
}{
	{name: "amqp_address_v1"},
	{name: "classic_queue_mirroring", inQueue: (*meta.Queue).Mirrored},
	{name: "global_qos", inChannel: func(ch *shard.ChannelInfo) bool { return ch.GlobalPrefetch > 0 }},
	{name: "queue_master_locator", inQueue: func(q *meta.Queue) bool { _, has := q.Args.Get("x-queue-master-locator"); return has }},
	{name: "transient_nonexcl_queues", inQueue: func(q *meta.Queue) bool { return !q.Durable && q.Owner == 0 }},
}

func (c *call) showDeprecated(name string) object {
	state := "permitted"
	if slices.Contains(c.Settings.Quotas.DeniedFeatures, name) {
		state = "denied"
	}
	return object{
		{"name", name}, {"desc", ""}, {"deprecation_phase", "permitted_by_default"}, {"state", state}, {"doc_url", ""}, {"provided_by", "rabbit"},
	}
}

func (c *call) listDeprecatedFeatures() (any, error) {
	var all []object
	for _, f := range deprecatedFeatures {
		all = append(all, c.showDeprecated(f.name))
	}
	return c.listObjects(all)
}

func (c *call) listUsedDeprecatedFeatures() (any, error) {
	now, err := c.survey(c.visibleVHosts(), allNodes)
	if err != nil {
		return nil, err
	}
	channels := channelsOf(c.visibleConnections(&now.Census))
	var used []object
	for _, f := range deprecatedFeatures {
		if f.inQueue != nil && slices.ContainsFunc(now.queues, func(q queueInfo) bool { return f.inQueue(q.Queue) }) ||
			f.inChannel != nil && slices.ContainsFunc(channels, func(ch channel) bool { return f.inChannel(ch.ChannelInfo) }) {
			used = append(used, c.showDeprecated(f.name))
		}
	}
	return c.listObjects(used)
}
