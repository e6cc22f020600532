package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
)

// operatorPolicyComponent is that of the parameters as which a file has operator policies.
const operatorPolicyComponent = "operator_policy"

// An erlangObject may be written as [] when it is empty.
type erlangObject[T any] struct{ value T }

// UnmarshalJSON implements [json.Unmarshaler].
func (o *erlangObject[T]) UnmarshalJSON(text []byte) error {
	if list := []any(nil); json.Unmarshal(text, &list) == nil && len(list) == 0 {
		return nil
	}
	return json.Unmarshal(text, &o.value)
}

func need(key string, given bool) error {
	if !given {
		return fmt.Errorf("%s is missing", key)
	}
	return nil
}

// home returns the name of the virtual host that an object goes into.
func (p *plan) home(own string) (string, error) {
	if p.vhost == "" && own == "" {
		return "", errors.New("vhost is missing; import the export of one virtual host at /api/definitions/{vhost}")
	}
	return cmp.Or(p.vhost, own), nil
}

type vhostMetadata struct {
	Description *string
	Tags        tagList
	QueueType   *string `json:"default_queue_type"`
	Protected   *flag   `json:"protected_from_deletion"`
}

func (m *vhostMetadata) applyTo(spec *meta.VHostSpec) {
	spec.Description = *cmp.Or(m.Description, &spec.Description)
	spec.Protected = bool(*cmp.Or(m.Protected, new(flag(spec.Protected))))
	if spec.DefaultQueueType = *cmp.Or(m.QueueType, &spec.DefaultQueueType); spec.DefaultQueueType == "undefined" {
		spec.DefaultQueueType = ""
	}
	if m.Tags != nil {
		spec.Tags = m.Tags
	}
}

type vhostDefinition struct {
	Name string
	vhostMetadata
	Metadata erlangObject[vhostMetadata]
	Limits   erlangObject[meta.Limits]
	Tracing  flag
}

func (p *plan) addVHost(d *vhostDefinition) error {
	spec := meta.VHostSpec{Name: d.Name}
	if v := p.stage.VHost(d.Name); v != nil {
		spec = *v.Spec()
	}
	d.applyTo(&spec)
	d.Metadata.value.applyTo(&spec)
	if len(d.Limits.value) > 0 {
		spec.Limits = d.Limits.value
	}
	if d.Tracing {
		p.remark("tracing is not supported")
	}
	return p.try(spec)
}

type userDefinition struct {
	Name string
	userBody
	Limits erlangObject[meta.Limits]
	// Administrator is from before there were tags.
	Administrator flag
	Permissions   erlangObject[map[string]permissionDefinition] // by virtual host
}

func (p *plan) addUser(d *userDefinition) error {
	before, body, hashing := p.stage.User(d.Name), d.userBody, p.usualHashing
	if body.Limits = d.Limits.value; body.Tags == nil && d.Administrator {
		body.Tags = tagList{"administrator"}
	}
	if body.Password == nil {
		// As in RabbitMQ, a user who is given no password loses the one that they had.
		body.Hash, hashing = cmp.Or(body.Hash, new("")), p.hashing
	}
	user := *cmp.Or(before, &meta.User{Name: d.Name})
	if err := body.applyTo(&user, hashing); err != nil {
		return err
	}
	err := p.try(meta.PutUser{User: user})
	for _, vhost := range slices.Sorted(maps.Keys(d.Permissions.value)) {
		if permission := d.Permissions.value[vhost]; err == nil && before == nil {
			permission.User, permission.VHost = d.Name, vhost
			err = p.addPermission(&permission)
		}
	}
	return err
}

type permissionDefinition struct {
	User, VHost, Exchange  string
	Configure, Write, Read *string
}

func (p *plan) addPermission(d *permissionDefinition) error {
	if err := cmp.Or(need("configure", d.Configure != nil), need("write", d.Write != nil), need("read", d.Read != nil)); err != nil {
		return err
	}
	return p.try(meta.Permission{VHost: d.VHost, User: d.User, Configure: *d.Configure, Write: *d.Write, Read: *d.Read})
}

func (p *plan) addTopicPermission(d *permissionDefinition) error {
	if err := cmp.Or(need("write", d.Write != nil), need("read", d.Read != nil)); err != nil {
		return err
	}
	return p.try(meta.TopicPermission{VHost: d.VHost, User: d.User, Exchange: d.Exchange, Write: *d.Write, Read: *d.Read})
}

func (p *plan) addGlobalParameter(d *meta.Parameter) error {
	d.VHost, d.Component = "", ""
	return cmp.Or(need("value", d.Value != nil), checkParameter(context.Background(), *d, nil), p.try(*d))
}

func (p *plan) addParameter(d *meta.Parameter) (err error) {
	d.VHost, err = p.home(d.VHost)
	if err = cmp.Or(err, need("value", d.Value != nil)); err != nil {
		return err
	}
	switch d.Component {
	case operatorPolicyComponent:
		var policy policyDefinition
		err := unmarshal(d.Value, &policy)
		policy.VHost, policy.Name, policy.operator = d.VHost, d.Name, true
		return cmp.Or(err, p.addPolicy(&policy))
	case limitsComponent:
		v := p.stage.VHost(d.VHost)
		if v == nil {
			return fmt.Errorf("no vhost '%s'", d.VHost)
		}
		var limits erlangObject[meta.Limits]
		spec, err := *v.Spec(), unmarshal(d.Value, &limits)
		spec.Limits = limits.value
		return cmp.Or(err, p.try(spec))
	default:
		d.By = meta.Declarer{} // only an administrator imports, who can set any permission in the same file
		return cmp.Or(checkParameter(context.Background(), *d, nil), p.try(*d))
	}
}

type policyDefinition struct {
	VHost, Name string
	Pattern     *string
	ApplyTo     string `json:"apply-to"`
	Priority    integer
	Definition  map[string]json.RawMessage
	// Mirroring is the rest of the definition, as [definePolicy] writes it.
	Mirroring map[string]json.RawMessage
	operator  bool
}

func (p *plan) addPolicy(d *policyDefinition) error {
	vhost, err := p.home(d.VHost)
	if err = cmp.Or(err, need("pattern", d.Pattern != nil), need("definition", d.Definition != nil)); err != nil {
		return err
	}
	maps.Copy(d.Definition, d.Mirroring)
	return p.try(meta.Policy{
		VHost: vhost, Name: d.Name, Operator: d.operator,
		Pattern: *d.Pattern, ApplyTo: d.ApplyTo, Priority: int64(d.Priority), Definition: d.Definition,
	})
}

// A declaration is a queue or an exchange.
type declaration struct {
	VHost, Type string
	Name        *string
	Durable     *flag
	AutoDelete  flag `json:"auto_delete"`
	Internal    flag
	Arguments   table
}

func (d *declaration) isDurable() bool { return d.Durable == nil || bool(*d.Durable) }

func (p *plan) addExchange(d *declaration) error {
	vhost, err := p.home(d.VHost)
	switch err = cmp.Or(err, need("name", d.Name != nil)); {
	case err != nil:
		return err
	case *d.Name == "" || meta.IsReserved(*d.Name):
		p.remark("exchanges with reserved names are skipped")
		return nil
	}
	return cmp.Or(checkShort("the name", *d.Name), need("type", d.Type != ""), p.try(meta.DeclareExchange{
		VHost: vhost, Near: meta.Anywhere, IfAbsent: true, ExchangeSpec: meta.ExchangeSpec{
			Name: *d.Name, Kind: d.Type, Durable: d.isDurable(), AutoDelete: bool(d.AutoDelete), Internal: bool(d.Internal), Args: field.Table(d.Arguments),
		},
	}))
}

const reservedQueueRemark = "queues with reserved names are skipped, and so are their bindings"

func (p *plan) addQueue(d *declaration) error {
	vhost, err := p.home(d.VHost)
	switch err = cmp.Or(err, need("name", d.Name != nil && *d.Name != "")); {
	case err != nil:
		return err
	case meta.IsReserved(*d.Name):
		p.remark(reservedQueueRemark)
		return nil
	}
	if err := cmp.Or(checkShort("the name", *d.Name), p.try(meta.DeclareQueue{
		VHost: vhost, Near: meta.Anywhere, IfAbsent: true,
		QueueSpec: meta.QueueSpec{Name: *d.Name, Durable: d.isDurable(), AutoDelete: bool(d.AutoDelete), Args: field.Table(d.Arguments)},
	})); err != nil {
		return err
	}
	if q, ok := p.stage.VHost(vhost).FindQueue(*d.Name); ok && d.Type != "" && !strings.Contains(d.Type, q.Type()) {
		p.remark("the type of a queue is not what its key 'type' says: as in RabbitMQ, x-queue-type decides, and only for a new queue")
	}
	return nil
}

type bindingDefinition struct {
	VHost, Destination string
	Source             *string
	Kind               string `json:"destination_type"`
	Key                string `json:"routing_key"`
	Arguments          mostlyEmpty
}

// A mostlyEmpty table spares each of many bindings a decoder of its own.
type mostlyEmpty table

// UnmarshalJSON implements [json.Unmarshaler].
func (t *mostlyEmpty) UnmarshalJSON(text []byte) error {
	if string(text) == "{}" {
		return nil
	}
	return (*table)(t).UnmarshalJSON(text)
}

func (p *plan) addBinding(d *bindingDefinition) error {
	vhost, err := p.home(d.VHost)
	switch err = cmp.Or(err, need("source", d.Source != nil), checkShort("the routing key", d.Key)); {
	case err != nil:
		return err
	case d.Kind != "queue" && d.Kind != "exchange":
		return errors.New("destination_type must be queue or exchange")
	case d.Kind == "queue" && *d.Source == "" && d.Key == d.Destination: // the default exchange acts as if it had it
		return nil
	case d.Kind == "queue" && meta.IsReserved(d.Destination):
		p.remark(reservedQueueRemark)
		return nil
	}
	return p.try(meta.Bind{BindingSpec: meta.BindingSpec{
		VHost: vhost, Source: *d.Source, Destination: d.Destination, ToExchange: d.Kind == "exchange",
		Key: d.Key, Args: field.Table(d.Arguments), Asker: meta.Operator,
	}})
}
