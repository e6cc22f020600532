package amqp10

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strings"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
)

func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > math.MaxUint8 || strings.ContainsAny(name, "\r\n") {
			return refusef(statusBad, "Bad name '%.255s': a name has at most 255 bytes, and no line feed or carriage return", name)
		}
	}
	return nil
}

// named returns the name in the request's path.
func (c *call) named() (string, error) {
	name, err := url.PathUnescape(c.name)
	if err != nil {
		return "", refusef(statusBad, "'%.255s' is not percent-encoded", c.name)
	}
	return name, checkNames(name)
}

// read gives each entry of the request's body to the *bool, *string or *field.Table of its name.
func (c *call) read(what string, into map[string]any) error {
	if c.body.Type() != wire10.Map {
		return refusef(statusBad, "the %s is not described by a map", what)
	}
	for key, value := range c.body.Entries() {
		ok := false
		switch to := into[string(key.Data)].(type) {
		case *bool:
			*to, ok = value.IsTrue(), value.Type() == wire10.Boolean
		case *string:
			*to, ok = string(value.Data), value.IsText()
		case *field.Table:
			*to = convert.AppendTable(nil, value)
			ok = value.Type() == wire10.Null || value.Type() == wire10.Map && count(to.All()) == count(value.Entries())
		}
		if !ok {
			return refusef(statusBad, "bad %s property '%.255s'", what, key.Data)
		}
	}
	return nil
}

func count[K, V any](entries func(func(K, V) bool)) (n int) {
	for range entries {
		n++
	}
	return n
}

func (c *call) getQueue() error {
	name, err := c.named()
	if err != nil {
		return err
	}
	if c.Session.VHost().CheckReplyQueue(name) == nil {
		reply := meta.QueueSpec{Name: name, AutoDelete: true, Owner: meta.Operator}
		c.respond(statusOK, func(w *wire10.Writer) { c.writeQueue(w, reply, "rabbit_volatile_queue", shard.Status{Consumers: 1}) })
	} else {
		c.Session.InspectQueue(name, c.showQueue(name, statusOK))
	}
	return nil
}

func (c *call) showQueue(name string, status int) func(shard.Status, error) {
	return func(size shard.Status, err error) {
		q, exists := c.Session.VHost().FindQueue(name)
		if !exists && (err == nil || meta.Refused(err, meta.NotFound)) {
			err = refusef(statusNotFound, "queue '%s' in vhost '%s' not found", name, c.VHost())
		}
		if err != nil {
			c.done(err)
			return
		}
		c.respond(status, func(w *wire10.Writer) { c.writeQueue(w, q.QueueSpec, q.Type(), size) })
	}
}

func (c *call) writeQueue(w *wire10.Writer, q meta.QueueSpec, kind string, size shard.Status) {
	queue := w.Open(wire10.Map)
	w.String("name").String(q.Name).String("vhost").String(c.VHost()).String("type").String(kind)
	w.String("durable").Bool(q.Durable).String("auto_delete").Bool(q.AutoDelete).String("exclusive").Bool(q.Owner != 0)
	w.String("message_count").Number(wire10.Ulong, int64(size.Messages)).String("consumer_count").Uint(uint32(size.Consumers))
	replicas := w.String("leader").String(c.Settings.NodeName).String("replicas").Open(wire10.List)
	w.String(c.Settings.NodeName).CloseArray(replicas, wire10.String)
	convert.WriteTable(w.String("arguments"), q.Args, wire10.String)
	w.Close(queue)
}

func (c *call) declareQueue() error {
	name, err := c.named()
	spec, exclusive := meta.QueueSpec{Name: name, Durable: true}, false
	if err := cmp.Or(err, c.read("queue", map[string]any{
		"durable": &spec.Durable, "auto_delete": &spec.AutoDelete, "exclusive": &exclusive, "arguments": &spec.Args,
	})); err != nil {
		return err
	}
	if name == "" {
		return refusef(statusBad, "declare queue with empty name not allowed")
	}
	if exclusive {
		spec.Owner = c.Session.Owner()
	}
	if err := c.Permit(c.ToDeclare(spec)...); err != nil {
		return err
	}
	status := statusCreated
	if _, exists := c.Session.VHost().FindQueue(name); exists {
		status = statusOK
	}
	c.Session.DeclareQueue(spec, false, c.showQueue(name, status))
	return nil
}

func (c *call) deleteQueue() error {
	return c.empty(meta.Configure, func(name string, then func(shard.Status, error)) { c.Session.DeleteQueue(name, false, false, then) })
}

func (c *call) purgeQueue() error { return c.empty(meta.Read, c.Session.PurgeQueue) }

func (c *call) empty(right meta.Right, do func(string, func(shard.Status, error))) error {
	name, err := c.named()
	if err == nil {
		err = c.Permit(access.OnQueue(c.VHost(), name, right))
	}
	if err != nil {
		return err
	}
	do(name, func(before shard.Status, err error) {
		if err != nil {
			c.done(err)
			return
		}
		c.respond(statusOK, func(w *wire10.Writer) {
			result := w.Open(wire10.Map)
			w.String("message_count").Number(wire10.Ulong, int64(before.Messages)).Close(result)
		})
	})
	return nil
}

func (c *call) declareExchange() error {
	name, err := c.named()
	spec := meta.ExchangeSpec{Name: name, Kind: "direct", Durable: true}
	if err := cmp.Or(err, c.read("exchange", map[string]any{
		"type": &spec.Kind, "durable": &spec.Durable, "auto_delete": &spec.AutoDelete, "internal": &spec.Internal, "arguments": &spec.Args,
	})); err != nil {
		return err
	}
	command := meta.DeclareExchange{VHost: c.VHost(), Near: c.Shard.ID(), ExchangeSpec: spec}
	return c.Change(command, func(err error) {
		if _, exists := c.Session.VHost().FindExchange(name); !exists && meta.Refused(err, meta.PreconditionFailed) {
			err = refusef(statusBad, "%s", err) // there is nothing that it conflicts with
		}
		c.done(err)
	})
}

func (c *call) deleteExchange() error {
	name, err := c.named()
	if err != nil {
		return err
	}
	return c.Change(meta.DeleteExchange{VHost: c.VHost(), Name: name}, c.done)
}

// ends completes a binding whose destination is one of a queue and an exchange.
func (c *call) ends(b *meta.BindingSpec, queue, exchange string) error {
	b.VHost, b.Asker, b.Destination, b.ToExchange = c.VHost(), c.Session.Owner(), cmp.Or(queue, exchange), queue == ""
	switch {
	case queue != "" && exchange != "":
		return refusef(statusBad, "a binding has one destination")
	case len(b.Key) > mostKeyBytes:
		return refusef(statusBad, "a binding key has at most %d bytes", mostKeyBytes)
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
		err = refusef(statusBad, "%s", err)
	}
	c.done(err)
}

// queried returns the binding that a query names, but for its arguments.
func (c *call) queried(query url.Values) (b meta.BindingSpec, err error) {
	b.Source, b.Key = query.Get("src"), query.Get("key")
	if !query.Has("src") || !query.Has("key") || query.Has("dstq") == query.Has("dste") {
		return b, refusef(statusBad, "a binding is named by src, key, and dstq or dste")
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
			c.respond(statusOK, func(w *wire10.Writer) { writeBindings(w, found) })
		})
	}
	return err
}

func writeBindings(w *wire10.Writer, bindings []meta.BindingSpec) {
	quoted := func(name string) []byte { return wire10.AppendQuoted(nil, []byte(name)) }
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
		return refusef(statusBad, "bad binding path segment '%.255s'", c.name)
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
