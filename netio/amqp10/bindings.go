package amqp10

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/percent"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/netio/access"
)

// ends completes a binding whose destination is one of a queue and an exchange.
func (c *call) ends(b *meta.BindingSpec, queue, exchange string) error {
	b.VHost, b.Asker, b.Destination, b.ToExchange = c.VHost(), c.Session.Owner(), cmp.Or(queue, exchange), queue == ""
	switch {
	case queue != "" && exchange != "":
		return refusef(http.StatusBadRequest, "a binding has one destination")
	case len(b.Key) > mostKeyBytes:
		return refusef(http.StatusBadRequest, "a binding key has at most %d bytes", mostKeyBytes)
	default:
		return checkNames(b.Source, b.Destination)
	}
}

func (c *call) bind() error {
	var b meta.BindingSpec
	var queue, exchange string
	err := c.read("binding", map[string]any{
		"source": &b.Source, "destination_queue": &queue, "destination_exchange": &exchange, "binding_key": &b.Key, "arguments": &b.Args,
	})
	if err := cmp.Or(err, c.ends(&b, queue, exchange)); err != nil {
		return err
	}
	return c.Change(meta.Bind{BindingSpec: b}, c.bound)
}

// bound responds to a change of a binding, for which RabbitMQ takes an end that is missing as a bad request.
func (c *call) bound(err error) {
	if meta.Refused(err, meta.NotFound) || meta.Refused(err, meta.PreconditionFailed) {
		err = refusef(http.StatusBadRequest, "%s", err)
	}
	c.done(err)
}

// queried returns the binding that a query names, but for its arguments.
func (c *call) queried(query url.Values) (b meta.BindingSpec, err error) {
	b.Source, b.Key = query.Get("src"), query.Get("key")
	if !query.Has("src") || !query.Has("key") || query.Has("dstq") == query.Has("dste") {
		return b, refusef(http.StatusBadRequest, "a binding is named by src, key, and dstq or dste")
	}
	err = c.ends(&b, query.Get("dstq"), query.Get("dste"))
	return b, err
}

// find gives then the bindings that differ from b at most in their arguments. It looks
// off the loop, since a destination may have any number.
func (c *call) find(b meta.BindingSpec, then func([]meta.BindingSpec)) {
	var found []meta.BindingSpec
	state, vhost := c.Shard.State(), c.Session.VHost()
	c.AskElsewhere(func(context.Context) {
		if x, ok := vhost.FindExchange(b.Destination); ok && b.ToExchange {
			found = state.BindingsToExchange(x)
		} else if q, ok := vhost.FindQueue(b.Destination); ok && !b.ToExchange {
			found = state.BindingsToQueue(q)
		}
		found = slices.DeleteFunc(found, func(other meta.BindingSpec) bool { return other.Source != b.Source || other.Key != b.Key })
	}, func() { then(found) })
}

func hashOf(args field.Table) string {
	if len(args) == 0 {
		return ""
	}
	hash := sha256.Sum256(args)
	return base64.RawURLEncoding.EncodeToString(hash[:12])
}

func (c *call) listBindings() error {
	b, err := c.queried(c.query)
	if err == nil {
		c.find(b, func(found []meta.BindingSpec) {
			c.respond(http.StatusOK, func(w *wire10.Writer) { writeBindings(w, found) })
		})
	}
	return err
}

func writeBindings(w *wire10.Writer, bindings []meta.BindingSpec) {
	quoted := func(name string) []byte { return percent.AppendEncoded(nil, []byte(name)) }
	list := w.Open(wire10.List)
	for _, b := range bindings {
		kind := "queue"
		if b.ToExchange {
			kind = "exchange"
		}
		binding := w.Open(wire10.Map)
		w.String("source").String(b.Source).String("destination_" + kind).String(b.Destination).String("binding_key").String(b.Key)
		w.String("location").String(fmt.Sprintf("/bindings/src=%s;dst%c=%s;key=%s;args=%s",
			quoted(b.Source), kind[0], quoted(b.Destination), quoted(b.Key), hashOf(b.Args)))
		convert.WriteTable(w.String("arguments"), b.Args, wire10.String)
		w.Close(binding)
	}
	w.Close(list)
}

func (c *call) unbind() error {
	query, err := url.ParseQuery(strings.ReplaceAll(c.name, ";", "&"))
	if err != nil {
		return refusef(http.StatusBadRequest, "bad binding path segment '%.255s'", c.name)
	}
	b, err := c.queried(query)
	if err == nil {
		err = c.Permit(access.ToBind(b)...)
	}
	if err != nil {
		return err
	}
	c.find(b, func(found []meta.BindingSpec) {
		if i := slices.IndexFunc(found, func(other meta.BindingSpec) bool { return hashOf(other.Args) == query.Get("args") }); i < 0 {
			c.done(nil)
		} else {
			b.Args = found[i].Args
			c.Session.Change(meta.Unbind{BindingSpec: b}, c.bound)
		}
	})
	return nil
}
