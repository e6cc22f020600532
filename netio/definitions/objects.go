package definitions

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

func need(key string, given bool) error {
	if !given {
		return faultf("%s is missing", key)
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

type vhostDefinition struct {
	Name string
	VHost
	Metadata erlangObject[VHost]
	Limits   erlangObject[meta.Limits]
	Tracing  Flag
}

func (p *plan) addVHost(d *vhostDefinition) error {
	spec := meta.VHostSpec{Name: d.Name}
	if v := p.stage.VHost(d.Name); v != nil {
		spec = *v.Spec()
	}
	d.ApplyTo(&spec)
	d.Metadata.value.ApplyTo(&spec)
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
	User
	Limits erlangObject[meta.Limits]
	// Administrator is from before there were tags.
	Administrator Flag
	Permissions   erlangObject[map[string]permissionDefinition] // by virtual host
}

func (p *plan) addUser(d *userDefinition) error {
	before, body, hashing := p.stage.User(d.Name), d.User, p.usualHashing
	if body.Limits = d.Limits.value; body.Tags == nil && d.Administrator {
		body.Tags = tagList{"administrator"}
	}
	if body.Password == nil {
		// As in RabbitMQ, a user who is given no password loses the one that they had.
		body.Hash, hashing = cmp.Or(body.Hash, new("")), p.hashing
	}
	user := *cmp.Or(before, &meta.User{Name: d.Name})
	if err := body.ApplyTo(&user, hashing); err != nil {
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
	return cmp.Or(need("value", d.Value != nil), CheckParameter(context.Background(), *d, nil), p.try(*d))
}

func (p *plan) addParameter(d *meta.Parameter) (err error) {
	d.VHost, err = p.home(d.VHost)
	if err = cmp.Or(err, need("value", d.Value != nil)); err != nil {
		return err
	}
	switch d.Component {
	case OperatorPolicyComponent:
		var policy policyDefinition
		err := unmarshal(d.Value, &policy)
		policy.VHost, policy.Name, policy.operator = d.VHost, d.Name, true
		return cmp.Or(err, p.addPolicy(&policy))
	case LimitsComponent:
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
		return cmp.Or(CheckParameter(context.Background(), *d, nil), p.try(*d))
	}
}

type policyDefinition struct {
	VHost, Name string
	Policy
	// Mirroring is the rest of the definition, as an export has it.
	Mirroring map[string]json.RawMessage
	operator  bool
}

func (p *plan) addPolicy(d *policyDefinition) error {
	vhost, err := p.home(d.VHost)
	policy, incomplete := d.Command(vhost, d.Name, d.operator)
	if err = cmp.Or(err, incomplete); err != nil {
		return err
	}
	maps.Copy(policy.Definition, d.Mirroring)
	return p.try(policy)
}

// A declaration is a queue or an exchange.
type declaration struct {
	VHost, Type string
	Name        *string
	Durable     *Flag
	AutoDelete  Flag `json:"auto_delete"`
	Internal    Flag
	Arguments   Table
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
	return cmp.Or(CheckShort("the name", *d.Name), need("type", d.Type != ""), p.try(meta.DeclareExchange{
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
	if err := cmp.Or(CheckShort("the name", *d.Name), p.try(meta.DeclareQueue{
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
	Arguments          Table
}

func (p *plan) addBinding(d *bindingDefinition) error {
	vhost, err := p.home(d.VHost)
	switch err = cmp.Or(err, need("source", d.Source != nil), CheckShort("the routing key", d.Key)); {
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
