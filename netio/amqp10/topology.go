package amqp10

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/lepusmq/lepus/codec/convert"
	"github.com/lepusmq/lepus/codec/field"
	"github.com/lepusmq/lepus/codec/wire10"
	nodes "github.com/lepusmq/lepus/engine/link"
	"github.com/lepusmq/lepus/engine/meta"
	"github.com/lepusmq/lepus/engine/shard"
	"github.com/lepusmq/lepus/netio/access"
)

func checkNames(names ...string) error {
	for _, name := range names {
		if len(name) > math.MaxUint8 || strings.ContainsAny(name, "\r\n") {
			return refusef(http.StatusBadRequest, "Bad name '%.255s': a name has at most 255 bytes, and no line feed or carriage return", name)
		}
	}
	return nil
}

// named returns the name in the request's path.
func (c *call) named() (string, error) {
	name, err := url.PathUnescape(c.name)
	if err != nil {
		return "", refusef(http.StatusBadRequest, "'%.255s' is not percent-encoded", c.name)
	}
	return name, checkNames(name)
}

// read gives each entry of the request's body to the *bool, *string or *field.Table of its name.
func (c *call) read(what string, into map[string]any) error {
	if c.body.Type() != wire10.Map {
		return refusef(http.StatusBadRequest, "the %s is not described by a map", what)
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
			return refusef(http.StatusBadRequest, "bad %s property '%.255s'", what, key.Data)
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
		reply, self := meta.QueueSpec{Name: name, AutoDelete: true, Owner: meta.Operator}, c.Shard.State().Self
		c.respond(http.StatusOK, func(w *wire10.Writer) {
			c.writeQueue(w, reply, "rabbit_volatile_queue", shard.Status{Consumers: 1}, self, self)
		})
	} else {
		c.Session.InspectQueue(name, c.showQueue(name, http.StatusOK))
	}
	return nil
}

func (c *call) showQueue(name string, status int) func(shard.Status, error) {
	return func(size shard.Status, err error) {
		q, exists := c.Session.VHost().FindQueue(name)
		if !exists && (err == nil || meta.Refused(err, meta.NotFound)) {
			err = refusef(http.StatusNotFound, "queue '%s' in vhost '%s' not found", name, c.VHost())
		}
		if err != nil {
			c.done(err)
			return
		}
		// Only a member hears of elections. Another node names the first leader.
		p := q.Placement()
		c.respond(status, func(w *wire10.Writer) {
			c.writeQueue(w, q.QueueSpec, q.Type(), size, cmp.Or(q.Leader(), p.Home()), p.Members...)
		})
	}
}

func (c *call) writeQueue(w *wire10.Writer, q meta.QueueSpec, kind string, size shard.Status, leader nodes.NodeID, members ...nodes.NodeID) {
	queue := w.Open(wire10.Map)
	w.String("name").String(q.Name).String("vhost").String(c.VHost()).String("type").String(kind)
	w.String("durable").Bool(q.Durable).String("auto_delete").Bool(q.AutoDelete).String("exclusive").Bool(q.Owner != 0)
	w.String("message_count").Number(wire10.Ulong, int64(size.Messages)).String("consumer_count").Uint(uint32(size.Consumers))
	replicas := w.String("leader").String(c.nodeName(leader)).String("replicas").Open(wire10.List)
	for _, node := range members {
		w.String(c.nodeName(node))
	}
	w.CloseArray(replicas, wire10.String)
	convert.WriteTable(w.String("arguments"), q.Args, wire10.String)
	w.Close(queue)
}

func (c *call) nodeName(id nodes.NodeID) string {
	if m := c.Shard.State().Member(id); m != nil {
		return m.Name
	}
	return c.Settings.NodeName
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
		return refusef(http.StatusBadRequest, "declare queue with empty name not allowed")
	}
	if exclusive {
		spec.Owner = c.Session.Owner()
	}
	if err := c.Permit(c.ToDeclare(spec)...); err != nil {
		return err
	}
	status := http.StatusCreated
	if _, exists := c.Session.VHost().FindQueue(name); exists {
		status = http.StatusOK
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
		c.respond(http.StatusOK, func(w *wire10.Writer) {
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
			err = refusef(http.StatusBadRequest, "%s", err) // there is nothing that it conflicts with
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
