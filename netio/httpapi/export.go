package httpapi

import (
	"cmp"
	"encoding/json"
	"mime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/definitions"
)

// An export is what a file will hold. It has only what an import can make again.
type export struct {
	permissions      []*meta.Permission
	topicPermissions []*meta.TopicPermission
	parameters       []*meta.Parameter
	policies         []*meta.Policy
	queues           []*meta.Queue
	exchanges        []*meta.Exchange
	bindings         []meta.BindingSpec
	// unwritable counts those with a name or a key that JSON cannot hold.
	unwritable int
}

func (e *export) canWrite(text string) bool {
	valid := utf8.ValidString(text)
	if !valid {
		e.unwritable++
	}
	return valid
}

func (e *export) add(state *meta.State, v *meta.VHost) {
	e.permissions = append(e.permissions, v.Permissions()...)
	e.topicPermissions = append(e.topicPermissions, v.TopicPermissions()...)
	e.parameters = append(e.parameters, parametersOf(v)...)
	for _, p := range v.Policies() {
		if p.Operator {
			value := quoted(without(definePolicy(nil, p), "vhost", "name", "mirroring"))
			e.parameters = append(e.parameters, &meta.Parameter{VHost: v.Name, Component: definitions.OperatorPolicyComponent, Name: p.Name, Value: value})
		} else {
			e.policies = append(e.policies, p)
		}
	}

	// Clients go on declaring meanwhile, so a binding counts only if both its ends were seen.
	type end struct {
		name       string
		isExchange bool
	}
	seen := map[end]bool{}
	for _, q := range v.Queues() {
		if q.Owner == 0 && !meta.IsReserved(q.Name) && e.canWrite(q.Name) {
			e.queues, seen[end{q.Name, false}] = append(e.queues, q), true
		}
	}
	sources := slices.DeleteFunc(v.Exchanges(), func(x *meta.Exchange) bool { return x.Name == "" || !e.canWrite(x.Name) })
	for _, x := range sources {
		if seen[end{x.Name, true}] = true; !meta.IsReserved(x.Name) {
			e.exchanges = append(e.exchanges, x)
		}
	}
	for _, x := range sources {
		for _, b := range state.BindingsFrom(x) {
			if seen[end{b.Destination, b.ToExchange}] && e.canWrite(b.Key) {
				e.bindings = append(e.bindings, b)
			}
		}
	}
}

func without(o object, keys ...string) object {
	return slices.DeleteFunc(o, func(m member) bool { return slices.Contains(keys, m.key) })
}

// sectionOf shows items without some of their keys.
func sectionOf[T any](items []T, show func(object, T) object, omitted ...string) stream {
	return func(yield func(object) bool) {
		var o object
		for _, item := range items {
			if o = show(o[:0], item); !yield(without(o, omitted...)) {
				return
			}
		}
	}
}

func (s *Server) defineMetadata(spec *meta.VHostSpec) object {
	o := object{
		{"description", spec.Description}, {"tags", orEmpty(spec.Tags)},
		{"default_queue_type", cmp.Or(spec.DefaultQueueType, s.Settings.DefaultQueueType)},
	}
	if spec.Protected {
		o = append(o, member{"protected_from_deletion", true})
	}
	return o
}

func (s *Server) defineVHost(o object, v *meta.VHost) object {
	spec := v.Spec()
	return append(o, object{{"name", v.Name}, {"description", spec.Description}, {"tags", orEmpty(spec.Tags)}, {"metadata", s.defineMetadata(spec)}}...)
}

// definePolicy moves the ha-* keys, which RabbitMQ 4 refuses, to where it does not look. What stands
// in for them changes no queue, and likewise keeps the policy to classic ones and from being empty.
func definePolicy(o object, p *meta.Policy) object {
	portable, mirroring := *p, map[string]json.RawMessage{}
	portable.Definition = map[string]json.RawMessage{"queue-version": quoted(2)}
	for key, value := range p.Definition {
		if strings.HasPrefix(key, "ha-") {
			mirroring[key] = value
		} else {
			portable.Definition[key] = value
		}
	}
	if len(mirroring) == 0 {
		return showPolicy(o, p)
	}
	return append(showPolicy(o, &portable), member{"mirroring", mirroring})
}

func defineQueue(o object, q *meta.Queue) object {
	return append(o, object{{"name", q.Name}, {"vhost", q.VHost().Name}, {"durable", q.Durable}, {"auto_delete", q.AutoDelete}, {"arguments", table(q.Args)}}...)
}

func (c *call) exportDefinitions() (any, error) {
	var e export
	// A user who is deleted takes their permissions along, so none of those is left without its user.
	c.edits.Lock()
	vhosts, users := c.scope(), c.state.Users()
	for _, v := range vhosts {
		e.add(c.state, v)
	}
	c.edits.Unlock()
	if e.unwritable > 0 {
		c.Log.Warn("an export leaves out objects whose names or keys are not UTF-8", "objects", e.unwritable)
	}
	if name := c.query.Get("download"); name != "" {
		c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
	}

	o := object{{"rabbit_version", meta.RabbitMQVersion}, {"rabbitmq_version", meta.RabbitMQVersion}, {"product_name", "lepus"}, {"product_version", meta.RabbitMQVersion}}
	omitted := []string{"properties_key"}
	if c.vhost != nil {
		spec := c.vhost.Spec()
		omitted, o = append(omitted, "vhost"), append(o, object{
			{"rabbitmq_definition_format", "single_virtual_host"}, {"original_vhost_name", spec.Name},
			{"metadata", c.defineMetadata(spec)}, {"description", spec.Description},
		}...)
	} else {
		// The internal ones identify a cluster, so another must not get them.
		global := slices.DeleteFunc(c.state.GlobalParameters(), func(p *meta.Parameter) bool { return strings.HasPrefix(p.Name, "internal") })
		o = append(o, object{
			{"rabbitmq_definition_format", "cluster"}, {"original_cluster_name", c.clusterName()},
			{"users", sectionOf(users, showUser)},
			{"vhosts", sectionOf(vhosts, c.defineVHost)},
			{"permissions", sectionOf(e.permissions, showPermission)},
			{"topic_permissions", sectionOf(e.topicPermissions, showTopicPermission)},
			{"global_parameters", sectionOf(global, showParameter)},
		}...)
	}
	return append(o, object{
		{"parameters", sectionOf(e.parameters, showParameter, omitted...)},
		{"policies", sectionOf(e.policies, definePolicy, omitted...)},
		{"queues", sectionOf(e.queues, defineQueue, omitted...)},
		{"exchanges", sectionOf(e.exchanges, defineExchange, omitted...)},
		{"bindings", sectionOf(e.bindings, showBinding, omitted...)},
	}...), nil
}
