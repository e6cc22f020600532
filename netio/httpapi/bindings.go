package httpapi

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/percent"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/definitions"
)

// propertiesKey tells a binding from the others between the same two ends.
func propertiesKey(b meta.BindingSpec) string {
	key := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E")
	if len(b.Args) == 0 {
		return cmp.Or(key, "~")
	}
	hash := sha256.Sum256(b.Args)
	return key + "~" + base64.RawURLEncoding.EncodeToString(hash[:9])
}

func showBinding(o object, b meta.BindingSpec) object {
	kind := "queue"
	if b.ToExchange {
		kind = "exchange"
	}
	return append(o, object{
		{"source", b.Source}, {"vhost", b.VHost}, {"destination", b.Destination}, {"destination_type", kind},
		{"routing_key", b.Key}, {"arguments", table(b.Args)}, {"properties_key", propertiesKey(b)},
	}...)
}

// defaultBinding is the one that the default exchange acts as if it had.
func defaultBinding(q *meta.Queue) meta.BindingSpec {
	return meta.BindingSpec{VHost: q.VHost().Name, Destination: q.Name, Key: q.Name}
}

func sortBindings(bindings []meta.BindingSpec) []meta.BindingSpec {
	slices.SortStableFunc(bindings, func(a, b meta.BindingSpec) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Key, b.Key), strings.Compare(a.Destination, b.Destination))
	})
	return bindings
}

func (c *call) bindingsFrom(x *meta.Exchange) (bindings []meta.BindingSpec) {
	if x.Name != "" {
		return sortBindings(c.state.BindingsFrom(x))
	}
	for _, q := range x.VHost().Queues() {
		bindings = append(bindings, defaultBinding(q))
	}
	return bindings
}

func (c *call) bindingsToQueue(q *meta.Queue) []meta.BindingSpec {
	return sortBindings(append(c.state.BindingsToQueue(q), defaultBinding(q)))
}

func (c *call) listBindings() (any, error) {
	var bindings []meta.BindingSpec
	for _, v := range c.enteredVHosts() {
		for _, x := range v.Exchanges() {
			bindings = append(bindings, c.bindingsFrom(x)...)
		}
	}
	return list(c, bindings, showBinding)
}

func (c *call) listBindingsFrom(x *meta.Exchange) (any, error) {
	return list(c, c.bindingsFrom(x), showBinding)
}

func (c *call) listBindingsTo(x *meta.Exchange) (any, error) {
	return list(c, sortBindings(c.state.BindingsToExchange(x)), showBinding)
}

func (c *call) listQueueBindings(q *meta.Queue) (any, error) {
	return list(c, c.bindingsToQueue(q), showBinding)
}

// ends returns a binding between the two that the path names.
func (c *call) ends() (meta.BindingSpec, error) {
	b := meta.BindingSpec{VHost: c.vhost.Name, Source: exchangeName(c.arg("source")), Destination: c.arg("destination"), Asker: c.asker()}
	if b.ToExchange = c.arg("kind") == "e"; b.ToExchange {
		b.Destination = exchangeName(b.Destination)
	} else if c.arg("kind") != "q" {
		return b, errNotFound
	}
	return b, nil
}

func (c *call) bindingsBetween() (bindings []meta.BindingSpec, err error) {
	ends, err := c.ends()
	if err != nil {
		return nil, err
	}
	if x, ok := c.vhost.FindExchange(ends.Destination); ok && ends.ToExchange {
		bindings = sortBindings(c.state.BindingsToExchange(x))
	} else if q, ok := c.vhost.FindQueue(ends.Destination); ok && !ends.ToExchange {
		bindings = c.bindingsToQueue(q)
	}
	return slices.DeleteFunc(bindings, func(b meta.BindingSpec) bool { return b.Source != ends.Source }), nil
}

func (c *call) listBindingsBetween() (any, error) {
	bindings, err := c.bindingsBetween()
	if err != nil {
		return nil, err
	}
	return list(c, bindings, showBinding)
}

func (c *call) findBinding() (meta.BindingSpec, error) {
	bindings, _ := c.bindingsBetween() // if it fails, there are none
	for _, b := range bindings {
		if propertiesKey(b) == c.arg("key") {
			return b, nil
		}
	}
	return meta.BindingSpec{}, errNotFound
}

func (c *call) getBinding() (any, error) {
	b, err := c.findBinding()
	return showBinding(nil, b), err
}

func (c *call) bind() (any, error) {
	var body struct {
		RoutingKey string `json:"routing_key"`
		Arguments  definitions.Table
	}
	b, err := c.ends()
	if err = cmp.Or(err, c.decode(&body)); err != nil {
		return nil, err
	}
	b.Key, b.Args = body.RoutingKey, field.Table(body.Arguments)
	if err := definitions.CheckShort("the routing key", b.Key); err != nil {
		return nil, err
	}
	if err := c.change(meta.Bind{BindingSpec: b}); err != nil {
		return nil, err
	}
	c.w.Header().Set("Location", percent.Encode(c.arg("destination"))+"/"+percent.Encode(propertiesKey(b)))
	return created, nil
}

func (c *call) unbind() (any, error) {
	b, err := c.findBinding()
	if err != nil {
		return nil, err
	}
	b.Asker = c.asker()
	return noContent, c.change(meta.Unbind{BindingSpec: b})
}
