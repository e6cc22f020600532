package httpapi

import (
	"net"
	"runtime"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
)

func enabled(name, description string) object {
	return object{{"name", name}, {"description", description}, {"enabled", true}}
}

var exchangeTypes = []object{
	enabled("direct", "Routes to the bindings whose key is the message's"),
	enabled("fanout", "Routes to every binding"),
	enabled("headers", "Routes to the bindings whose arguments match the message's headers"),
	enabled("topic", "Routes to the bindings whose pattern matches the message's key"),
	enabled("x-consistent-hash", "Routes to one binding, chosen by a hash"),
	enabled("x-delayed-message", "Routes as another type does, after the delay in x-delay"),
}

func (r retention) ages() (seconds []int) {
	for _, tier := range r {
		seconds = append(seconds, int(tier.age.Seconds()))
	}
	return seconds
}

func (c *call) overview() (any, error) {
	vhosts := c.visibleVHosts()
	now, err := c.survey(vhosts, allNodes)
	if err != nil {
		return nil, err
	}
	sum, subjects, exchanges := now.total(), []any{}, 0
	for _, v := range vhosts {
		subjects, exchanges = append(subjects, v), exchanges+len(v.Exchanges())
	}
	connections := c.visibleConnections(&shard.Census{Connections: now.everyConnection()})
	o := object{
		{"management_version", meta.RabbitMQVersion}, {"rabbitmq_version", meta.RabbitMQVersion},
		{"product_name", "lepus"}, {"product_version", meta.RabbitMQVersion},
		{"erlang_version", ""}, {"erlang_full_version", ""}, {"go_version", runtime.Version()},
		{"cluster_name", c.clusterName()}, {"node", c.Settings.NodeName}, {"cluster_size", max(1, len(c.state.Members()))}, {"cluster_tags", object{}}, {"node_tags", object{}},
		{"rates_mode", "basic"}, {"disable_stats", false}, {"enable_queue_totals", false}, {"is_op_policy_updating_enabled", true},
		{"sample_retention_policies", object{{"global", globalRetention.ages()}, {"basic", basicRetention.ages()}, {"detailed", []int{}}}},
		{"exchange_types", exchangeTypes}, {"default_queue_type", c.Settings.DefaultQueueType}, {"max_message_size", c.Settings.MaxMessageSize},
		{"message_stats", c.rates.show(nil, readTraffic(&sum.Traffic), subjects...)},
		{"queue_totals", c.rates.show(nil, readLengths(sum.ready, sum.unacknowledged), subjects...)},
		{"object_totals", object{
			{"connections", len(connections)}, {"channels", len(channelsOf(connections))},
			{"consumers", sum.consumers}, {"exchanges", exchanges}, {"queues", sum.queues},
		}},
	}
	if !c.isMonitor() {
		return o, nil
	}
	return append(o, object{
		{"churn_rates", c.rates.show(nil, readChurn(&now.Census), nil)}, {"statistics_db_event_queue", 0},
		{"listeners", c.everyListener()}, {"contexts", c.contexts()},
	}...), nil
}

// hostAndPort returns a Unix socket's path, and no port.
func hostAndPort(addr net.Addr) (host string, port int) {
	tcp, ok := addr.(*net.TCPAddr)
	switch {
	case !ok:
		return addr.String(), 0
	case tcp.IP == nil:
		return "::", tcp.Port
	default:
		return tcp.IP.String(), tcp.Port
	}
}

func (s *Server) listeners() []object { return objectsOf(s.Host.Listeners(), s.showListener) }

func (s *Server) showListener(o object, l Listener) object {
	host, port := hostAndPort(l.Addr)
	return append(o, object{
		{"node", s.Settings.NodeName}, {"protocol", l.Protocol}, {"ip_address", host}, {"port", port}, {"socket_opts", object{}}, {"tls", l.TLS},
	}...)
}

func (c *call) contexts() []object {
	contexts := []object{}
	for _, l := range c.Host.Listeners() {
		if _, port := hostAndPort(l.Addr); l.Protocol == "http" || l.Protocol == "https" {
			contexts = append(contexts, object{
				{"node", c.Settings.NodeName}, {"description", "RabbitMQ Management"},
				{"path", c.Settings.Management.PathPrefix + "/"}, {"port", port}, {"ssl", l.TLS},
			})
		}
	}
	return contexts
}

func (c *call) getClusterName() (any, error) { return object{{"name", c.clusterName()}}, nil }

func (c *call) putClusterName() (any, error) {
	var body struct{ Name string }
	if err := c.decode(&body, "name"); err != nil {
		return nil, err
	}
	return noContent, c.setParameter(meta.Parameter{Name: meta.ClusterNameParameter, Value: quoted(body.Name)})
}
