package httpapi

import (
	"cmp"

	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/definitions"
)

// exchangeName returns the exchange that a path means.
func exchangeName(inPath string) string {
	if inPath == "amq.default" {
		return ""
	}
	return inPath
}

// onExchange serves a route whose path names an exchange.
func onExchange(serve func(*call, *meta.Exchange) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if x, exists := c.vhost.FindExchange(exchangeName(c.arg("name"))); exists {
			return serve(c, x)
		}
		return nil, c.missing("exchange")
	}
}

func (c *call) showExchange(o object, x *meta.Exchange) object {
	o = defineExchange(o, x)
	if policy := x.Governance().Policy; policy != nil {
		o = append(o, member{"policy", policy.Name})
	}
	return c.rates.showTraffic(o, readExchangeTraffic(x), x)
}

func (c *call) listExchanges() (any, error) {
	var exchanges []*meta.Exchange
	for _, v := range c.enteredVHosts() {
		exchanges = append(exchanges, v.Exchanges()...)
	}
	return list(c, exchanges, c.showExchange)
}

func (c *call) getExchange(x *meta.Exchange) (any, error) {
	o := append(c.showExchange(nil, x), member{"incoming", []object{}}, member{"outgoing", []object{}})
	if x.Delay() == nil {
		return o, nil
	}
	delay, err := c.inspectQueues(x.Delay())
	if err != nil {
		return nil, err
	}
	return append(o, member{"messages_delayed", delay[0].stats.Ready}), nil
}

func (c *call) putExchange() (any, error) {
	var body struct {
		Type              string
		Durable, Internal definitions.Flag
		AutoDelete        definitions.Flag `json:"auto_delete"`
		Arguments         definitions.Table
	}
	name, err := c.declaredName()
	if err = cmp.Or(err, c.decode(&body)); err != nil {
		return nil, err
	}
	declare := meta.DeclareExchange{VHost: c.vhost.Name, Near: meta.Anywhere, ExchangeSpec: meta.ExchangeSpec{
		Name: exchangeName(name), Kind: cmp.Or(body.Type, "direct"), Args: field.Table(body.Arguments),
		Durable: bool(body.Durable), AutoDelete: bool(body.AutoDelete), Internal: bool(body.Internal),
	}}
	_, existed := c.vhost.FindExchange(declare.Name)
	return putStatus(existed), c.change(declare)
}

func (c *call) deleteExchange(x *meta.Exchange) (any, error) {
	return noContent, c.change(meta.DeleteExchange{VHost: c.vhost.Name, Name: x.Name, IfUnused: c.isSet("if-unused")})
}

func defineExchange(o object, x *meta.Exchange) object {
	return append(o, object{
		{"name", x.Name}, {"vhost", x.VHost().Name}, {"type", x.Kind}, {"durable", x.Durable},
		{"auto_delete", x.AutoDelete}, {"internal", x.Internal}, {"arguments", table(x.Args)},
	}...)
}
