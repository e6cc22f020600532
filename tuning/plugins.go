package tuning

import "slices"

// builtIn lists the plugins whose features are part of lepus, enabled or not.
var builtIn = []string{
	"rabbitmq_auth_backend_cache", "rabbitmq_auth_backend_http", "rabbitmq_auth_mechanism_ssl",
	"rabbitmq_consistent_hash_exchange", "rabbitmq_delayed_message_exchange",
	"rabbitmq_federation", "rabbitmq_federation_common", "rabbitmq_federation_management", "rabbitmq_federation_prometheus",
	"rabbitmq_exchange_federation", "rabbitmq_queue_federation", "rabbitmq_shovel", "rabbitmq_shovel_management", "rabbitmq_shovel_prometheus",
	"rabbitmq_management", "rabbitmq_management_agent", "rabbitmq_prometheus", "rabbitmq_web_dispatch",
}

// BuiltInPlugins returns the names of RabbitMQ's plugins whose features lepus always has.
func BuiltInPlugins() []string { return slices.Clone(builtIn) }

// ProtocolPlugins returns the names of those that are a [Service], and so may be on or off.
func ProtocolPlugins() (names []string) {
	for _, p := range newPlugs() {
		names = append(names, p.Plugin)
	}
	return names
}

// WithDependencies returns plugins, and those that RabbitMQ enables along with them, in order.
func WithDependencies(plugins []string) []string {
	all := slices.Clone(plugins)
	for _, p := range newPlugs() {
		if slices.Contains(plugins, p.Plugin) {
			all = append(all, "rabbitmq_"+p.Protocol)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (d *draft) finishPlugins() {
	for _, name := range d.Plugins {
		if !slices.Contains(builtIn, name) && !slices.Contains(ProtocolPlugins(), name) {
			d.warn(d.origins["enabled_plugins"], "enabled_plugins."+name, "lepus does not have this plugin's features")
		}
	}
}

func (d *draft) staticShovel() form {
	return form{"an Erlang term", func(name, value string) error {
		if d.StaticShovels == nil {
			d.StaticShovels = map[string]string{}
		}
		d.StaticShovels[name] = value
		return nil
	}}
}
